"""Tries node after node until one replies, one refuses or the deadline passes.

No retry can repeat an ID. A failed attempt may have been granted IDs, but they are never used.
On a gapless sequence all attempts carry one key, so the retry gets those same IDs.
"""

from collections.abc import Callable

from ._connection import Wait
from ._detector import Detector
from ._draw import Reply
from ._errors import (
    AttemptError,
    ConflictError,
    ForkedError,
    LimitError,
    MalformedReplyError,
    OldNodeError,
    SilentNodeError,
    StaleConnectionError,
    UnavailableError,
    closed_error,
)
from ._http import Node
from ._scheduler import Scheduler
from ._timeouts import RetryPolicy


class Failover:
    """All calls go to one current node. Any node will do, since followers forward."""

    def __init__(self, nodes: list[Node], scheduler: Scheduler) -> None:
        self.closed = False
        self._nodes = nodes
        self._scheduler = scheduler
        self._detector = Detector(nodes, scheduler)
        self._current = 0
        # How each node has failed since the last answer from any.
        self._causes: list[str | None] = [None] * len(nodes)

    def call(
        self,
        attempt: Callable[[Node, float, Wait], Reply],
        sequence: str,
        deadline: float,
        *,
        own_key: bool,
    ) -> Reply:
        """Calls attempt with a node, a deadline and a way to wait, until a reply or a refusal.

        own_key says that the request's key was made up, and is lost when this call ends.
        """
        policy = RetryPolicy(len(self._nodes))
        old_nodes: set[int] = set()
        maybe_granted = False
        while (began := self._scheduler.now()) < deadline:
            if self.closed:
                raise closed_error()
            index = self._current
            end = min(began + policy.attempt_timeout, deadline)
            try:
                reply = attempt(self._nodes[index], end, self._detector.watch(index, sequence, end))
            except ForkedError:
                raise
            except StaleConnectionError:
                maybe_granted = True
                continue  # on the same node, with a new connection
            except OldNodeError as error:
                old_nodes.add(index)
                if len(old_nodes) == len(self._nodes):
                    raise ConflictError(str(error)) from None
                self._move_on(index, error)
            except MalformedReplyError as error:
                # Each further attempt would use up IDs in the same way.
                self._move_on(index, error)
                raise UnavailableError(f"{self._nodes[index].url}: {error}") from None
            except (AttemptError, UnavailableError) as error:
                maybe_granted = True
                self._move_on(index, error)
            except LimitError as error:
                # Only this call's key can recover a number that an earlier attempt was granted.
                if not (own_key and maybe_granted):
                    raise
                self._move_on(index, error)
            else:
                self._detector.observe(self._scheduler.now() - began)
                self._causes = [None] * len(self._nodes)
                return reply
            now = self._scheduler.now()
            if (pause := min(policy.failed(now - began), deadline - now)) > 0:
                self._scheduler.sleep(pause)
        raise self.gave_up()

    def gave_up(self) -> UnavailableError:
        """Returns the error of a call whose deadline has passed, with each node's last failure."""
        failures = zip(self._nodes, self._causes, strict=True)
        causes = "; ".join(f"{node.url}: {cause}" for node, cause in failures if cause)
        return UnavailableError("no node answered in time" + (causes and f": {causes}"))

    def close(self) -> None:
        self.closed = True
        for node in self._nodes:
            node.close()

    def _move_on(self, index: int, error: Exception) -> None:
        self._causes[index] = str(error)
        # Calls that fail on one node together move on by one node, not by one each.
        if self._current == index:
            following = (index + 1) % len(self._nodes)
            self._current = error.serving if isinstance(error, SilentNodeError) else following
