"""Worker processes of one thread each, which suit many small jobs better than threads inside each job."""

import os
from collections.abc import Callable, Iterator
from concurrent.futures import Executor, ProcessPoolExecutor
from contextlib import contextmanager
from multiprocessing import get_context
from typing import Any
from unittest.mock import patch

ONE_THREAD = dict.fromkeys(["OMP_NUM_THREADS", "MKL_NUM_THREADS", "OPENBLAS_NUM_THREADS", "NUMBA_NUM_THREADS"], "1")


@contextmanager
def local_workers(
    count: int | None, initializer: Callable[..., None] | None = None, arguments: tuple[Any, ...] = ()
) -> Iterator[Executor]:
    """`count` defaults to one per core. Jobs not yet started are dropped on leaving."""
    with patch.dict(os.environ, ONE_THREAD):
        pool = ProcessPoolExecutor(count, get_context("spawn"), initializer, arguments)
        try:
            yield pool
        finally:
            pool.shutdown(cancel_futures=True)
