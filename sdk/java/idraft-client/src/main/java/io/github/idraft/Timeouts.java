package io.github.idraft;

import static java.util.concurrent.TimeUnit.MILLISECONDS;
import static java.util.concurrent.TimeUnit.SECONDS;

/** The client's timeouts, in nanoseconds. An instance times the attempts of one call, and the pauses between them. */
final class Timeouts {
  /** A reply is late after PATIENCE_FACTOR times the usual latency, and at least this. */
  static final long LEAST_PATIENCE = MILLISECONDS.toNanos(50);
  static final int PATIENCE_FACTOR = 4;
  /** By how much another node's answer must come first. When a stalled leader resumes, all answer at about one time. */
  static final long LEAST_GRACE = MILLISECONDS.toNanos(10);
  /** How many pings one check sends to other nodes: enough for a cluster of five. */
  static final int OTHER_PINGS = 4;
  /** How often a late attempt that waits for one thing looks at the others: its reply and the verdict. */
  static final long LATE_POLL = MILLISECONDS.toNanos(5);

  /** The timeout ends the attempts about which the detector finds nothing. It grows in case the cluster is slow. */
  static final long FIRST_ATTEMPT = SECONDS.toNanos(1);
  static final long LONGEST_ATTEMPT = SECONDS.toNanos(8);
  /** A call gets past two paused nodes, a minority of five, at the short timeout. */
  static final int TIMEOUTS_TO_GROW = 3;

  static final long SHORTEST_PAUSE = MILLISECONDS.toNanos(5);
  static final long LONGEST_PAUSE = MILLISECONDS.toNanos(50);

  /** How long hints to a node that has failed are ignored. Followers may reach a leader that this client cannot. */
  static final long HINT_COOLDOWN = SECONDS.toNanos(30);
  /** How long a failure is reported in preference to newer ones that say less. */
  static final long FAILURE_TTL = SECONDS.toNanos(15);
  /** How long background refills pause after a refill has failed. */
  static final long REFILL_COOLDOWN = SECONDS.toNanos(1);
  static final long RECONNECT = SECONDS.toNanos(1);
  static final long KEEPALIVE = SECONDS.toNanos(10);

  private final int nodes;
  private long attempt = FIRST_ATTEMPT;
  private long pause = SHORTEST_PAUSE;
  private int timeouts;
  private int quickFailures;

  Timeouts(int nodes) {
    this.nodes = nodes;
  }

  /** Returns how long the next attempt may take. */
  long attempt() {
    return attempt;
  }

  /** Records a failed attempt and returns the pause before the next: none until every node has failed quickly. */
  long failedAfter(long took) {
    // A node that finds no leader says so shortly before the timeout.
    if (took >= attempt / 2) {
      quickFailures = 0;
      if (++timeouts >= Math.min(nodes, TIMEOUTS_TO_GROW)) {
        timeouts = 0;
        attempt = Math.min(2 * attempt, LONGEST_ATTEMPT);
      }
      return 0;
    }
    if (++quickFailures < nodes) {
      return 0;
    }
    quickFailures = 0;
    long due = pause;
    pause = Math.min(2 * pause, LONGEST_PAUSE);
    return due;
  }
}
