"""Everything that a client holds in one process, and its replacement after a fork."""

import secrets
import threading
import weakref
from collections import OrderedDict
from collections.abc import Callable
from concurrent.futures import Future
from typing import NamedTuple

from ._draw import Request, SeriesName
from ._errors import closed_error
from ._failover import Failover
from ._fork import ForkGuard, abandon
from ._http import Node
from ._ids import Ids
from ._locks import not_reentrant, synchronized
from ._runway import Call, Runway
from ._scheduler import Scheduler
from ._series import NOTHING_SEEN, SeenPeriods, Series
from ._threads import ThreadPool

_MAX_RETAINED_RUNWAYS = 1 << 15


class Settings(NamedTuple):
    new_nodes: Callable[[ForkGuard], list[Node]]
    new_scheduler: Callable[[], Scheduler]
    timeout: float
    horizon: float


class Process:
    """The runways, connections, locks and threads of one client in one process."""

    def __init__(self, settings: Settings, parent: "Process | None") -> None:
        self.guard = ForkGuard()
        self.scheduler = settings.new_scheduler()
        self.failover = Failover(settings.new_nodes(self.guard), self.scheduler)
        self._async_threads = ThreadPool("idraft-call", queue_if_busy=True)
        self._settings = settings
        self._parent = parent

        self._lock = threading.Lock()
        # A series has one runway for as long as any handle refers to it, so that its IDs rise.
        self._runways = weakref.WeakValueDictionary[SeriesName, Runway]()
        # Those that have served a call lately outlive their handles. Names that the cluster
        # refuses never get here, and so evict nothing.
        self._retained = OrderedDict[SeriesName, Runway]()

    @not_reentrant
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

    @not_reentrant
    def take_held(self, runway: Runway, call: Call) -> list[Ids] | None:
        """Returns the call's IDs if the runway has them."""
        parts = runway.take_held(call)
        return parts and self._hand_out(runway, parts)

    @not_reentrant
    def obtain(self, runway: Runway, call: Call) -> list[Ids]:
        """Returns the call's IDs from the runway or, if that cannot serve it, from the cluster."""
        return self._obtain(runway, call)

    @not_reentrant
    def submit(self, runway: Runway, call: Call) -> Future[list[Ids]]:
        """As `obtain`, but on another thread if there can be one."""
        future = Future[list[Ids]]()

        def run() -> None:
            if future.set_running_or_notify_cancel():
                try:
                    future.set_result(self._obtain(runway, call))
                except Exception as error:
                    future.set_exception(error)

        if not self._async_threads.submit(run):
            run()
        return future

    def close(self) -> None:
        """Takes no lock, since a signal handler may have interrupted its holder."""
        self.failover.close()
        for reference in self._runways.valuerefs():
            if runway := reference():
                runway.close()

    def _obtain(self, runway: Runway, call: Call) -> list[Ids]:
        parts = runway.take(call) or [runway.series.draw(_direct(call), call.deadline).ids]
        return self._hand_out(runway, parts)

    def _hand_out(self, runway: Runway, parts: list[Ids]) -> list[Ids]:
        self._retain(runway)
        # If the process has forked since the IDs were taken, the parent returns them.
        self.guard.check()
        return parts

    @synchronized
    def _retain(self, runway: Runway) -> None:
        name = runway.series.name
        self._retained[name] = runway
        self._retained.move_to_end(name)
        while len(self._retained) > _MAX_RETAINED_RUNWAYS:
            self._retained.popitem(last=False)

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
            abandon(process)
            # An inherited lock may be held forever, so threads that notice the fork together
            # agree on the successor through setdefault, which is atomic.
            process = self._successors.setdefault(process, Process(self._settings, process))
            self._process = process
        return process


def _direct(call: Call) -> Request:
    # The sequence may be gapless, and then only a key keeps a retry from leaving a gap. It comes
    # from the system's generator, whose state a fork does not copy.
    return Request(
        call.count,
        key=call.key or secrets.token_urlsafe(16),
        key_optional=call.key is None,
        note=call.note,
        shard_key=call.shard_key,
        numeric=call.numeric,
    )
