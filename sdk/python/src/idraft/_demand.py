"""The forecast by which a runway is sized."""

import math

# A forecast is at most this multiple of the IDs really used, so that a short burst is not
# mistaken for a steady rate.
_MAX_EXTRAPOLATION = 16


class Demand:
    """The rate at which IDs are used, weighted exponentially over half the horizon."""

    __slots__ = ("_last", "_span", "_used")

    def __init__(self) -> None:
        self._last: float | None = None
        # A number of IDs, and the time in which they were used as a multiple of the horizon.
        # Both fade at the same rate.
        self._used = 0.0
        self._span = 0.0

    def record(self, now: float, count: int, horizon: float) -> None:
        """Adds IDs, which it assumes were used at an even rate since the last record."""
        weight = 1.0
        if self._last is not None and now > self._last:
            age = 2 * (now - self._last) / horizon if horizon else math.inf
            faded = -math.expm1(-age)
            self._used *= 1 - faded
            self._span = self._span * (1 - faded) + faded / 2
            weight = faded / age
        self._used += weight * count
        self._last = now

    def forecast(self) -> int:
        """Returns how many IDs will be used within the horizon at the recent rate."""
        return int(self._used / max(self._span, 1 / _MAX_EXTRAPOLATION))
