"""Tells a silent node from a slow one, long before an attempt times out.

Giving up an attempt may skip IDs and adds load, so lateness alone never does. It takes evidence:
the node has left a ping unanswered, and another node has answered a later one. A ping needs a
leader and a quorum round. So while the leader is slow no node answers first, and if it is silent,
the others answer as soon as they have elected its successor.

All of this runs on the thread of a call that is waiting for its reply.
"""

import math
import threading
from http import HTTPStatus
from typing import NamedTuple

from . import _timeouts
from ._connection import Ready, Wait, until_ready
from ._draw import encode_ping
from ._errors import AttemptError, SilentNodeError
from ._http import Node
from ._locks import holding
from ._scheduler import Scheduler

# A node makes these refusals by itself.
_OWN_REFUSALS = HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN, HTTPStatus.TOO_MANY_REQUESTS


class _Attempt(NamedTuple):
    node: int
    sequence: str
    began: float
    deadline: float


class _Verdict(NamedTuple):
    silent: int
    serving: int
    at: float


class Detector:
    """Late attempts take turns to check their node, and share the verdict.

    So the number of pings does not grow with the number of callers. Nodes go by their indexes.
    """

    def __init__(self, nodes: list[Node], scheduler: Scheduler) -> None:
        self._nodes = nodes
        self._scheduler = scheduler
        self._checking = threading.Lock()
        self._verdict: _Verdict | None = None
        # The smoothed duration of recent attempts, once there has been a reply.
        self._latency: float | None = None

    def observe(self, took: float) -> None:
        """Records how long an answered attempt took.

        The estimate falls faster than it rises, so that a handshake or election is soon forgotten.
        """
        usual = took if self._latency is None else self._latency
        self._latency = usual + (took - usual) / (2 if took < usual else 8)

    def watch(self, node: int, sequence: str, deadline: float) -> Wait:
        """Returns the way to wait for an attempt that begins now. It may raise SilentNodeError."""
        # Until a reply has come, nothing is known of the network.
        if self._latency is None or len(self._nodes) == 1:
            return until_ready
        attempt = _Attempt(node, sequence, self._scheduler.now(), deadline)

        def wait(replied: Ready) -> None:
            pause = self._patience()
            while not replied(pause):
                self._heed_verdict(attempt)
                holding(self._checking, lambda: self._check(attempt, replied), timeout=0)
                pause = _timeouts.LATE_POLL

        return wait

    def _patience(self) -> float:
        return max(_timeouts.MIN_PATIENCE, _timeouts.PATIENCE_FACTOR * (self._latency or 0))

    def _heed_verdict(self, attempt: _Attempt) -> None:
        verdict = self._verdict
        if verdict and verdict.silent == attempt.node and verdict.at > attempt.began:
            raise SilentNodeError(verdict.serving)

    def _check(self, attempt: _Attempt, replied: Ready) -> None:
        """Pings the attempt's node. If that is not found silent, it pauses before the next turn."""
        try:
            self._nodes[attempt.node].get(
                encode_ping(attempt.sequence),
                attempt.deadline,
                lambda answered: self._ping_others(attempt, replied, answered),
            )
        except SilentNodeError as error:
            self._verdict = _Verdict(attempt.node, error.serving, self._scheduler.now())
            # The patience doubles, in case a slow link holds up the pings on every node in turn.
            self._latency = 2 * self._patience() / _timeouts.PATIENCE_FACTOR
            raise
        except AttemptError:
            pass  # a ping that has failed proves nothing
        replied(self._scheduler.now() - attempt.began)  # so each pause is twice the last

    def _ping_others(self, attempt: _Attempt, replied: Ready, answered: Ready) -> None:
        """Waits for the ping of the attempt's node. If it is late too, pings the others in turn."""
        patience, count = self._patience(), len(self._nodes)
        if self._await_ping(answered, replied, patience):
            return
        for turn in range(_timeouts.OTHER_PINGS):
            # The other node may be silent too, or it may be holding the ping through an election.
            other = (attempt.node + 1 + turn % (count - 1)) % count
            timeout = _timeouts.PATIENCE_FACTOR * patience * 2**turn
            served = self._serves(other, attempt, timeout, replied)
            grace = _timeouts.MIN_GRACE + (self._latency or 0) if served else 0
            if self._await_ping(answered, replied, grace):
                return
            if served:
                raise SilentNodeError(other)
        # The others may be overloaded, so they get no second round while this ping lasts.
        self._await_ping(answered, replied, math.inf)

    def _await_ping(self, answered: Ready, replied: Ready, seconds: float) -> bool:
        """Reports whether a ping is answered in that time. It raises once the reply has come."""
        end = self._scheduler.now() + seconds
        while not answered(min(seconds, _timeouts.LATE_POLL)):
            if replied(0):
                raise AttemptError("the ping is no longer of use")
            if (seconds := end - self._scheduler.now()) <= 0:
                return False
        return True

    def _serves(self, node: int, attempt: _Attempt, timeout: float, replied: Ready) -> bool:
        """Reports whether the leader answers a ping through a node in time."""

        def until_reply(answered: Ready) -> None:
            self._await_ping(answered, replied, math.inf)

        deadline = min(self._scheduler.now() + timeout, attempt.deadline)
        try:
            status, _ = self._nodes[node].get(encode_ping(attempt.sequence), deadline, until_reply)
        except AttemptError:
            return False
        return status < HTTPStatus.INTERNAL_SERVER_ERROR and status not in _OWN_REFUSALS
