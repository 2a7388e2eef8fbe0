"""Requests for one series, and the alarm for a cluster that has gone backwards."""

import datetime
import threading
from typing import NamedTuple

from ._connection import Wait
from ._draw import Reply, Request, SeriesName, decode, encode
from ._errors import BackwardsError, InvalidError, text_only_error
from ._failover import Failover
from ._http import Node
from ._locks import synchronized


class Seen(NamedTuple):
    """How many values a series had issued in a period, as far as this client knows."""

    period: datetime.date | None = None
    position: int = 0


# The two periods that were used last, the latest first. Two cover the turn of a period.
SeenPeriods = tuple[Seen, Seen]
NOTHING_SEEN = (Seen(), Seen())


class Series:
    def __init__(self, name: SeriesName, failover: Failover, seen: SeenPeriods) -> None:
        self.name = name
        self.failover = failover
        # It is replaced as a whole, so it can be read without the lock, also after a fork.
        self.seen = seen
        self._lock = threading.Lock()

    def draw(self, request: Request, deadline: float) -> Reply:
        def attempt(node: Node, attempt_deadline: float, wait: Wait) -> Reply:
            # Only what was seen before the request left is sure to lie below its IDs.
            seen = self.seen
            target = encode(self.name, request, seen[0].position, seen[0].period)
            reply = decode(request, *node.post(target, attempt_deadline, wait))
            if reply.ids.size:
                self._check(reply, seen)
                self._record(reply)
            return reply

        try:
            return self.failover.call(
                attempt, self.name.sequence, deadline, own_key=request.key_optional
            )
        except InvalidError as error:
            # The node cannot name this client's method.
            if str(error).endswith(": ask for text"):
                raise text_only_error(self.name.sequence) from None
            raise

    def _check(self, reply: Reply, seen: SeenPeriods) -> None:
        known = _position(seen, reply.ids.period)
        before = reply.seen - reply.ids.size
        # A repeated key rightly gets its old IDs.
        if known and before < known and reply.mode != "gapless":
            raise BackwardsError(
                f"the cluster has gone backwards: it counts {before} IDs of sequence "
                f"{self.name.sequence!r} before these, but this client has seen {known}"
            )

    @synchronized
    def _record(self, reply: Reply) -> None:
        period = reply.ids.period
        latest, other = self.seen
        seen = Seen(period, max(reply.seen, _position(self.seen, period)))
        if period == latest.period:
            self.seen = (seen, other)
        elif reply.mode == "gapless" and period and latest.period and period < latest.period:
            self.seen = (latest, seen)  # a repeated key from a period that has ended
        else:
            self.seen = (seen, latest)


def _position(seen: SeenPeriods, period: datetime.date | None) -> int:
    return next((each.position for each in seen if each.period == period), 0)
