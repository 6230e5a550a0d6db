"""A long fit in the background."""

import threading
import time
from collections.abc import Callable
from concurrent.futures import CancelledError
from typing import Generic, TypeVar

Result = TypeVar("Result")
Progress = Callable[[float], None]


class Job(Generic[Result]):
    """`work` reports its share done to the function that it is given, which is also where it stops if cancelled."""

    def __init__(self, work: Callable[[Progress], Result]) -> None:
        self.share, self.cancelled, self.started = 0.0, False, time.monotonic()
        self.result: Result | None = None
        self.error: Exception | None = None
        self._thread = threading.Thread(target=self._run, args=[work], daemon=True)
        self._thread.start()

    @property
    def running(self) -> bool:
        return self._thread.is_alive()

    def cancel(self) -> None:
        self.cancelled = True

    def _run(self, work: Callable[[Progress], Result]) -> None:
        try:
            self.result = work(self._report)
        except CancelledError:
            pass
        except Exception as error:  # the screen that started the job raises it
            self.error = error

    def _report(self, share: float) -> None:
        if self.cancelled:
            raise CancelledError
        self.share = share
