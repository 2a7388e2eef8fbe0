"""Everything that a client holds in one process, and its replacement after a fork."""

import threading
import weakref
from collections import OrderedDict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from ._draw import SeriesName
from ._errors import closed_error
from ._failover import Failover
from ._fork import ForkGuard
from ._http import Node
from ._locks import synchronized
from ._runway import Runway
from ._scheduler import Scheduler
from ._series import NOTHING_SEEN, SeenPeriods, Series

_MAX_RETAINED_RUNWAYS = 1 << 15
_MAX_ASYNC_THREADS = 32

# What this process has inherited. Garbage collection would close its sockets, whose numbers may
# by now belong to other files.
_inherited: list["Process"] = []


class Settings(NamedTuple):
    new_nodes: Callable[[], list[Node]]
    new_scheduler: Callable[[], Scheduler]
    timeout: float
    horizon: float


class Process:
    """The runways, connections, locks and threads of one client in one process."""

    def __init__(self, settings: Settings, parent: "Process | None") -> None:
        self.guard = ForkGuard()
        self.scheduler = settings.new_scheduler()
        self.failover = Failover(settings.new_nodes(), self.scheduler)
        # It starts no thread until an AsyncClient submits a call.
        self.executor = ThreadPoolExecutor(_MAX_ASYNC_THREADS, thread_name_prefix="idraft-call")
        self._settings = settings
        self._parent = parent

        self._lock = threading.Lock()
        # A series has one runway for as long as any handle refers to it, so that its IDs rise.
        self._runways = weakref.WeakValueDictionary[SeriesName, Runway]()
        # Those that have served a call lately outlive their handles. Names that the cluster
        # refuses never get here, and so evict nothing.
        self._retained = OrderedDict[SeriesName, Runway]()

    @synchronized
    def runway(self, name: SeriesName) -> Runway:
        runway = self._runways.get(name)
        if runway is None:
            series = Series(name, self.failover, self._inherited_seen(name))
            runway = self._runways[name] = Runway(
                series,
                self.guard,
                self.scheduler,
                self._settings.timeout,
                self._settings.horizon,
            )
        return runway

    @synchronized
    def retain(self, runway: Runway) -> None:
        name = runway.series.name
        self._retained[name] = runway
        self._retained.move_to_end(name)
        while len(self._retained) > _MAX_RETAINED_RUNWAYS:
            self._retained.popitem(last=False)

    @synchronized
    def close(self) -> None:
        self.failover.close()
        self.executor.shutdown(wait=False)
        for runway in list(self._runways.values()):
            runway.drop()
        self._retained.clear()

    def _inherited_seen(self, name: SeriesName) -> SeenPeriods:
        """Returns what the nearest ancestor had seen. It takes no lock: one may be held forever."""
        ancestor = self._parent
        while ancestor:
            if runway := ancestor._runways.get(name):
                return runway.series.seen
            ancestor = ancestor._parent
        return NOTHING_SEEN


class ProcessLocal:
    """Gives each process its own `Process`."""

    def __init__(self, settings: Settings) -> None:
        self.timeout = settings.timeout
        self._settings = settings
        self._process = Process(settings, None)
        self._successors: dict[Process, Process] = {}
        self._closed = False

    def get(self) -> Process:
        if self._closed:
            raise closed_error()
        return self._current()

    def close(self) -> None:
        self._closed = True
        self._current().close()

    def _current(self) -> Process:
        process = self._process
        while not process.guard.is_current():
            _inherited.append(process)
            # An inherited lock may be held forever, so threads that notice the fork together
            # agree on the successor through setdefault, which is atomic.
            process = self._successors.setdefault(process, Process(self._settings, process))
            self._process = process
        return process
