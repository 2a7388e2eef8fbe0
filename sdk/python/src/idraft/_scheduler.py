"""Time and background threads, in one object that tests replace."""

import time
from collections.abc import Callable

from ._threads import ThreadPool


class Scheduler:
    def __init__(self) -> None:
        self.now: Callable[[], float] = time.monotonic
        self.sleep: Callable[[float], None] = time.sleep
        # In an outage, a client with many scopes would pile up refills in a queue.
        self.spawn = ThreadPool("idraft-refill", queue_if_busy=False).submit
