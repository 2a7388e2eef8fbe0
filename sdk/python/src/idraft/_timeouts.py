"""How long the client waits, in seconds."""

# A reply is late after PATIENCE_FACTOR times the usual latency, and at least MIN_PATIENCE.
MIN_PATIENCE = 0.05
PATIENCE_FACTOR = 4
# The least time by which another node's answer to a ping must come first. When a stalled leader
# resumes, all nodes answer at about the same moment.
MIN_GRACE = 0.01
# How many pings one check sends to other nodes: enough for a cluster of five.
OTHER_PINGS = 4
# How often a late attempt that waits for one thing looks at the others: its reply and the verdict.
LATE_POLL = 0.005

# The timeout of an attempt ends those about which the detector finds nothing. It grows in case
# the cluster is only slow.
FIRST_ATTEMPT_TIMEOUT = 1.0
MAX_ATTEMPT_TIMEOUT = 8.0
# It doubles after this many timeouts, or one on each node if there are fewer. The client thus
# gets past two paused nodes, a minority of five, at the short timeout.
TIMEOUTS_TO_GROW = 3

# The bounds of the pause after a round of quick failures.
MIN_BACKOFF = 0.005
MAX_BACKOFF = 0.05

# The pause between a background refill that failed or was refused and the next.
REFILL_PAUSE = 1.0
# How often a caller that waits for others' refills looks whether the runway has enough for it.
REFILL_POLL = 0.02


class RetryPolicy:
    """Sets the timeout of each attempt of one call, and the pauses between them."""

    def __init__(self, nodes: int) -> None:
        self.attempt_timeout = FIRST_ATTEMPT_TIMEOUT
        self._nodes = nodes
        self._timeouts = 0
        self._quick_failures = 0
        self._backoff = MIN_BACKOFF

    def failed(self, took: float) -> float:
        """Records a failed attempt, and returns how long to pause before the next."""
        # A node that finds no leader takes a while to say so, which counts as a timeout.
        if took >= self.attempt_timeout / 2:
            self._quick_failures = 0
            self._timeouts += 1
            if self._timeouts >= min(self._nodes, TIMEOUTS_TO_GROW):
                self._timeouts = 0
                self.attempt_timeout = min(2 * self.attempt_timeout, MAX_ATTEMPT_TIMEOUT)
            return 0
        self._quick_failures += 1
        if self._quick_failures < self._nodes:
            return 0
        pause = self._backoff
        self._quick_failures, self._backoff = 0, min(2 * pause, MAX_BACKOFF)
        return pause
