"""The IDs that a process holds of one series, and their refills.

The runway is a queue of batches, one for each reply. A batch's cursor passes IDs, under the lock,
before anyone can get them. An exception such as KeyboardInterrupt can therefore lose IDs, but
never repeat one.

The lowest IDs are moved into the open block, from which `next_number` takes one with no lock and
no bookkeeping. Every other call closes the block, records the demand, opens the next block, and
starts a background refill if one is due.
"""

import threading
from collections import deque
from dataclasses import dataclass

from ._demand import Demand
from ._draw import Limits, Reply, Request
from ._errors import BackwardsError, IdraftError, closed_error, text_only_error
from ._fork import ForkGuard
from ._ids import Ids
from ._locks import holding, synchronized
from ._scheduler import Scheduler
from ._series import Series
from ._timeouts import REFILL_PAUSE, REFILL_POLL

_BLOCKS_PER_RUNWAY = 8
_MAX_BLOCK = 4096
# With this many batches, the runway is refilled only for callers that wait.
_MAX_BATCHES = 256
# After this many refills a caller asks for its whole count, since others keep taking the rest.
_PARTIAL_REFILLS = 2


@dataclass(slots=True)
class Call:
    """What a caller asks for, and when."""

    count: int
    numeric: bool
    key: str | None
    note: str | None
    shard_key: int | None
    began: float
    deadline: float


class _Batch:
    __slots__ = ("expires", "ids", "size", "taken")

    def __init__(self, ids: Ids, expires: float | None) -> None:
        self.ids = ids
        self.size = ids.size
        self.expires = expires
        self.taken = 0

    def serves(self, began: float) -> bool:
        return self.taken < self.size and (self.expires is None or began <= self.expires)

    def take(self, most: int) -> Ids:
        start = self.taken
        self.taken = min(start + most, self.size)
        return self.ids.cut(start, self.taken)


class _Block:
    """The last numbers taken from a batch. A deque's pops are thread-safe, also without the GIL."""

    __slots__ = ("batch", "expires", "numbers", "size")

    def __init__(self, batch: _Batch, most: int) -> None:
        self.batch = batch
        self.expires = batch.expires
        self.numbers = deque(batch.take(most).as_numbers(None))
        self.size = len(self.numbers)

    def close(self) -> int:
        """Gives the unused numbers back to the batch, and returns how many were used.

        Callers may still be popping from the left, so those popped from the right are a suffix
        that no caller can have.
        """
        unused = 0
        try:
            while True:
                self.numbers.pop()
                unused += 1
        except IndexError:
            self.batch.taken -= unused
        return self.size - unused


_NO_BLOCK = _Block(_Batch(Ids(), None), 0)


class Runway:
    def __init__(
        self, series: Series, guard: ForkGuard, scheduler: Scheduler, timeout: float, horizon: float
    ) -> None:
        self.series = series
        self.guard = guard
        self._scheduler = scheduler
        self._timeout = timeout
        self._max_horizon = horizon
        # Whoever has a refill under way holds this, so batches are queued in their IDs' order.
        self._turn = threading.Lock()

        # The lock guards what follows, and is never held across a request.
        self._lock = threading.Lock()
        self._batches: list[_Batch] = []
        self._block = _NO_BLOCK
        self._demand = Demand()
        self._horizon = horizon
        self._buffered = horizon > 0
        # The last refill's limits and shards, or None before the first.
        self._limits: Limits | None = None
        self._shards: int | None = None
        self._no_background_until = float("-inf")
        # What a background refill has found, for the next caller.
        self._backwards: BackwardsError | None = None

    def next_number(self) -> int | None:
        """Returns an ID of the open block, or None. This is the hot path."""
        block = self._block
        if self.guard.is_current() and (
            block.expires is None or self._scheduler.now() <= block.expires
        ):
            try:
                return block.numbers.popleft()
            except IndexError:
                pass
        return None

    def take_held(self, call: Call) -> list[Ids] | None:
        """Returns the call's IDs if the runway has them. It never waits for the cluster."""
        parts, due = self._take_and_claim_refill(call)
        if due and not self._scheduler.spawn(self._refill_in_background):
            self._pause_background(REFILL_PAUSE)
        return parts

    def take(self, call: Call) -> list[Ids] | None:
        """Returns the call's IDs, after a refill if need be, or None if they cannot be buffered."""
        while self._can_serve(call):
            if parts := self.take_held(call):
                return parts
            left = call.deadline - self._scheduler.now()
            if left <= 0:
                raise self.series.failover.gave_up()
            if parts := holding(self._turn, lambda: self._refill_for(call), min(left, REFILL_POLL)):
                return parts
        return None

    def close(self) -> None:
        """Ends the hot path, once the failover is closed. It takes no lock."""
        self._block = _NO_BLOCK

    def _can_serve(self, call: Call) -> bool:
        return (
            self._buffered
            and call.key is None
            and call.note is None
            and (call.shard_key is None or self._shards != 0)
        )

    def _refill_for(self, call: Call) -> list[Ids] | None:
        """Refills until the call has its IDs or proves to be unbuffered. It needs the turn."""
        reply = None
        refills = 0
        while isinstance(step := self._take_or_request(call, reply, refills), Request):
            try:
                reply = self.series.draw(step, call.deadline)
            except BackwardsError:
                self._discard_all()
                raise
            refills += 1
        return step

    def _refill_in_background(self) -> None:
        pause = REFILL_PAUSE
        try:
            while holding(self._turn, self._top_up):
                pass
            pause = 0
        except (IdraftError, RuntimeError):
            pass  # a caller that finds too few IDs makes its own refill, and learns the cause
        finally:
            self._pause_background(pause)

    def _top_up(self) -> bool:
        """Makes a refill if one is wanted, and reports whether to go on. It needs the turn."""
        request = self._request_ahead()
        if request is None:
            return False
        try:
            reply = self.series.draw(request, self._scheduler.now() + self._timeout)
        except BackwardsError as error:
            self._went_backwards(error)
            raise
        self._add_ahead(reply)
        # The leader may have shortened the refill. IDs that expire at once are not worth more.
        return reply.limits.max_age != 0

    @synchronized
    def _take_and_claim_refill(self, call: Call) -> tuple[list[Ids] | None, bool]:
        parts = self._take(call)
        return parts, parts is not None and self._claim_background_refill()

    @synchronized
    def _take_or_request(
        self, call: Call, reply: Reply | None, refills: int
    ) -> list[Ids] | Request | None:
        """Adds the call's last refill and takes its IDs in one step, before others can."""
        if reply:
            self._add(reply)
        parts = self._take(call)
        if parts or not self._can_serve(call):
            return parts
        count = call.count - self._held() if refills < _PARTIAL_REFILLS else call.count
        return Request(count, refill=True, ahead=self._ahead(0), numeric=call.numeric)

    @synchronized
    def _request_ahead(self) -> Request | None:
        held = self._held()
        if held >= self._target() or not self._may_refill_ahead():
            return None
        return Request(0, refill=True, ahead=self._ahead(held))

    @synchronized
    def _add_ahead(self, reply: Reply) -> None:
        self._add(reply)

    @synchronized
    def _discard_all(self) -> None:
        self._drop()

    @synchronized
    def _went_backwards(self, error: BackwardsError) -> None:
        self._drop()
        self._backwards = error

    @synchronized
    def _pause_background(self, seconds: float) -> None:
        self._no_background_until = self._scheduler.now() + seconds

    # The callers of the methods below hold the lock.

    def _take(self, call: Call) -> list[Ids] | None:
        self.guard.check()
        if self.series.failover.closed:
            raise closed_error()
        if self._backwards:
            error, self._backwards = self._backwards, None
            raise error
        if not self._can_serve(call):
            return None
        used = self._close_block()
        self._batches = [batch for batch in self._batches if batch.serves(call.began)]
        if call.numeric and self._batches and not self._batches[0].ids.values:
            raise text_only_error(self.series.name.sequence)
        if self._held() < call.count:
            return None

        parts = []
        missing = call.count
        for batch in self._batches:
            parts.append(batch.take(missing))
            missing -= parts[-1].size
            if not missing:
                break
        self._record_demand(call.count)
        # Closing a block costs time for each unused number, so only a block that is used grows.
        self._open_block(batch, most=min(2 * used + 1, _MAX_BLOCK))
        return parts

    def _open_block(self, batch: _Batch, most: int) -> None:
        if batch.ids.values:
            share = min(self._target(), self._held()) // _BLOCKS_PER_RUNWAY
            self._block = _Block(batch, min(most, share))
            if self.series.failover.closed:  # during this call
                self.close()

    def _close_block(self) -> int:
        """Returns how many of the block's numbers were used."""
        block, self._block = self._block, _NO_BLOCK
        used = block.close() if block.size else 0
        if used:
            self._record_demand(used)
        return used

    def _record_demand(self, count: int) -> None:
        self._demand.record(self._scheduler.now(), count, self._horizon)

    def _add(self, reply: Reply) -> None:
        ids, max_age = reply.ids, reply.limits.max_age
        if reply.mode != "unique":
            self._drop()
            self._buffered = False
            return
        if self._batches and self._batches[-1].ids.period != ids.period:
            self._drop()
        self._limits, self._shards = reply.limits, ids.shards
        if max_age is not None and ids.period is None:
            # These IDs carry the time, so they must be used well before they are stale.
            self._horizon = min(self._max_horizon, max_age / 2)
        expires = None if max_age is None else self._scheduler.now() + max_age
        self._batches.append(_Batch(ids, expires))

    def _drop(self) -> None:
        self._close_block()
        self._batches = []

    def _held(self) -> int:
        return len(self._block.numbers) + sum([batch.size - batch.taken for batch in self._batches])

    def _target(self) -> int:
        if self._limits is None:
            return 0
        return max(self._limits.least, min(self._demand.forecast(), self._limits.most))

    def _ahead(self, held: int) -> int:
        """Returns how many IDs would bring the runway to its target and a quarter."""
        target = self._target()
        return target + target // 4 - held

    def _may_refill_ahead(self) -> bool:
        return self._buffered and self._backwards is None and len(self._batches) < _MAX_BATCHES

    def _claim_background_refill(self) -> bool:
        """Reports whether a background refill is due, which the caller must then start."""
        now, target = self._scheduler.now(), self._target()
        low = target - target // _BLOCKS_PER_RUNWAY
        if now < self._no_background_until or self._held() >= low or not self._may_refill_ahead():
            return False
        # The refill resets this when it ends. If an interrupt keeps it from starting, time does.
        self._no_background_until = now + self._timeout + REFILL_PAUSE
        return True
