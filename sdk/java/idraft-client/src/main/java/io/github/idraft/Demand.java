package io.github.idraft;

/** The rate at which IDs are used: an exponentially weighted average, whose time constant is half the horizon. */
final class Demand {
  /** A forecast is at most this multiple of the IDs really used, so that a burst is not taken for a steady rate. */
  private static final int MAX_EXTRAPOLATION = 16;

  private boolean started;
  private long last;
  // A number of IDs, and the time in which they were used, in horizons. Both decay at the same rate.
  private double used;
  private double span;

  /** Adds IDs that were used at an even rate since the last record. Times are in nanoseconds. */
  void record(long now, long ids, long horizon) {
    double weight = 1;
    if (started && now - last > 0) {
      double age = 2.0 * (now - last) / Math.max(horizon, 1);
      double faded = -Math.expm1(-age);
      used *= 1 - faded;
      span = span * (1 - faded) + faded / 2;
      weight = faded / age;
    }
    used += weight * ids;
    last = now;
    started = true;
  }

  /** Returns how many IDs will be used in one horizon at the recent rate. */
  long forecast() {
    return (long) (used / Math.max(span, 1.0 / MAX_EXTRAPOLATION));
  }
}
