"""Time and background threads, in one object that tests replace."""

import contextlib
import threading
import time
from collections.abc import Callable

from ._locks import synchronized

# In an outage, a client with many scopes would otherwise start a thread for each.
_MAX_THREADS = 32


class Scheduler:
    def __init__(self) -> None:
        self.now: Callable[[], float] = time.monotonic
        self.sleep: Callable[[float], None] = time.sleep
        self._lock = threading.Lock()
        self._threads: list[threading.Thread] = []

    @synchronized
    def spawn(self, task: Callable[[], None]) -> bool:
        """Runs task in the background, and reports whether there was a thread for it.

        The thread ends with the task, since a fork without hooks can hang if another exists.
        """
        self._threads = [thread for thread in self._threads if thread.is_alive()]
        if len(self._threads) < _MAX_THREADS:
            thread = threading.Thread(target=task, name="idraft-refill", daemon=True)
            # The system may be out of threads, or the interpreter shutting down.
            with contextlib.suppress(RuntimeError):
                thread.start()
                self._threads.append(thread)
                return True
        return False
