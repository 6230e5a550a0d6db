"""Worker processes of one thread each, which suit many small jobs better than threads inside each job."""

import os
import signal
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, ProcessPoolExecutor
from contextlib import contextmanager
from multiprocessing import active_children, get_context, parent_process
from typing import Any
from unittest.mock import patch

from cardiotwin.errors import InputError

ONE_THREAD = dict.fromkeys(["OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NUMBA_NUM_THREADS"], "1")


@contextmanager
def local_workers(
    count: int | None, initializer: Callable[..., None] | None = None, arguments: tuple[Any, ...] = ()
) -> Iterator[Executor]:
    """`count` defaults to one per core. Jobs not yet started are dropped on leaving."""
    with patch.dict(os.environ, ONE_THREAD):
        others = set(active_children())
        pool = ProcessPoolExecutor(count, get_context("spawn"), _start, (initializer, arguments))
        try:
            yield pool
        except BaseException:  # a job may take minutes, and nobody is waiting for it
            for worker in set(active_children()) - others:
                worker.terminate()
            raise
        finally:
            pool.shutdown(cancel_futures=True)


@contextmanager
def open_workers(workers: int | None, scheduler: str | None) -> Iterator[Executor]:
    """Local processes, or the workers of the Dask scheduler at that address."""
    if scheduler is None:
        with local_workers(workers) as pool:
            yield pool
        return
    try:
        from distributed import Client
    except ImportError as error:
        raise InputError('--scheduler needs Dask. In the checkout, run: pip install ".[dask]"') from error
    try:
        client = Client(scheduler, timeout=10)
    except (OSError, ValueError) as error:
        raise InputError(f"{scheduler}: no Dask scheduler answers ({error}). Check the address.") from error
    with client:
        yield client.get_executor(pure=False)


def _start(initializer: Callable[..., None] | None, arguments: tuple[Any, ...]) -> None:
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # the parent reports the interruption, once
    threading.Thread(target=_exit_with_parent, daemon=True).start()
    if initializer:
        initializer(*arguments)


def _exit_with_parent() -> None:
    """A pool whose parent was killed would otherwise wait for ever."""
    if parent := parent_process():
        parent.join()
        os._exit(1)
