"""The client's own threads.

They are daemons and end as soon as they have nothing to do. After a fork without Python's hooks,
a child can hang if another thread was running, and would wait at its exit for any but a daemon.
"""

import sys
import threading
from collections import deque
from collections.abc import Callable

from ._locks import synchronized

_MAX_THREADS = 32


class ThreadPool:
    def __init__(self, name: str, *, queue_if_busy: bool) -> None:
        self._name = name
        self._queue_if_busy = queue_if_busy
        self._lock = threading.Lock()
        self._threads: set[threading.Thread] = set()
        self._tasks = deque[Callable[[], None]]()

    @synchronized
    def submit(self, task: Callable[[], None]) -> bool:
        """Runs task on another thread, and reports whether there was one for it."""
        if not (self._start_thread() or (self._queue_if_busy and self._threads)):
            return False
        self._tasks.append(task)
        return True

    def _start_thread(self) -> bool:
        self._threads = {thread for thread in self._threads if thread.is_alive()}
        if len(self._threads) >= _MAX_THREADS or _is_uwsgi_master():
            return False
        thread = threading.Thread(target=lambda: self._work(thread), name=self._name, daemon=True)
        try:
            thread.start()
        except RuntimeError:  # the system is out of threads, or the interpreter is shutting down
            return False
        self._threads.add(thread)
        return True

    def _work(self, thread: threading.Thread) -> None:
        while task := self._next_task(thread):
            task()

    @synchronized
    def _next_task(self, thread: threading.Thread) -> Callable[[], None] | None:
        if self._tasks:
            return self._tasks.popleft()
        self._threads.discard(thread)
        return None


def _is_uwsgi_master() -> bool:
    """Reports whether uWSGI may yet fork this process, which it does without Python's hooks.

    With no master, the first process loads the application and forks before it becomes worker 1.
    """
    worker_id = getattr(sys.modules.get("uwsgi"), "worker_id", None)
    return worker_id is not None and worker_id() == 0
