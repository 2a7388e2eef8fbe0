package io.github.idraft;

import io.github.idraft.Node.Call;
import io.github.idraft.Node.NoAnswer;
import java.util.List;
import java.util.Optional;
import java.util.concurrent.locks.Lock;
import java.util.concurrent.locks.ReentrantLock;

/**
 * Tells a silent node from a slow one, long before an attempt times out.
 *
 * <p>Giving up an attempt may skip IDs and adds load, so lateness alone never does. It takes evidence: the node has
 * left a ping unanswered, and another node has answered a later one. A ping needs a leader and a quorum round. So while
 * the leader is slow no node answers first, and if it is silent, the others answer as soon as they have elected its
 * successor.
 *
 * <p>Late attempts take turns to check their node, and share the verdict. So the number of pings does not grow with the
 * number of callers.
 */
final class Detector {
  /** An attempt under way. Its times are the scheduler's. */
  record Attempt(Node node, Call<?> call, String sequence, long began, long deadline) {}

  private record Verdict(Node silent, Node serving, long at) {}

  private final List<Node> nodes;
  private final Scheduler scheduler;
  private final Lock checking = new ReentrantLock();
  private volatile Verdict verdict;
  /** The smoothed duration of recent attempts, and 0 before the first reply. */
  private volatile long latency;

  Detector(List<Node> nodes, Scheduler scheduler) {
    this.nodes = nodes;
    this.scheduler = scheduler;
  }

  /**
   * Records how long an answered attempt took. The estimate falls faster than it rises, so that one handshake or
   * election is soon forgotten. Of concurrent samples, some may be lost.
   */
  void observe(long took) {
    long usual = latency == 0 ? took : latency;
    latency = Math.max(usual + (took - usual) / (took < usual ? 2 : 8), 1);
  }

  /** Returns the node that serves, once the attempt's own is found silent. Otherwise only its result is left to get. */
  Optional<Node> watch(Attempt attempt) {
    // Until a reply has come, nothing is known of the network.
    if (latency == 0 || nodes.size() == 1) {
      return Optional.empty();
    }
    for (long pause = patience(); !attempt.call().await(pause); pause = Timeouts.LATE_POLL) {
      if (verdictOn(attempt).isEmpty() && checking.tryLock()) {
        try {
          takeTurn(attempt);
        } finally {
          checking.unlock();
        }
      }
      Optional<Node> serving = verdictOn(attempt);
      if (serving.isPresent()) {
        return serving;
      }
    }
    return Optional.empty();
  }

  private long patience() {
    return Math.max(Timeouts.LEAST_PATIENCE, Timeouts.PATIENCE_FACTOR * latency);
  }

  private Optional<Node> verdictOn(Attempt attempt) {
    return Optional.ofNullable(verdict)
        .filter(last -> last.silent() == attempt.node() && last.at() - attempt.began() > 0)
        .map(Verdict::serving);
  }

  /** Checks the attempt's node. If that is not found silent, it pauses for as long as the attempt has taken. */
  private void takeTurn(Attempt attempt) {
    check(attempt).ifPresentOrElse(serving -> {
      verdict = new Verdict(attempt.node(), serving, scheduler.nanoTime());
      // The patience doubles, in case a slow link holds up the pings on every node in turn.
      latency = 2 * patience() / Timeouts.PATIENCE_FACTOR;
    }, () -> attempt.call().await(scheduler.nanoTime() - attempt.began()));
  }

  /** Pings the attempt's node and, if that is late too, the others in turn. Returns the one that answers first. */
  private Optional<Node> check(Attempt attempt) {
    long patience = patience();
    int own = nodes.indexOf(attempt.node());
    try (Call<?> ping = attempt.node().ping(attempt.sequence(), attempt.deadline() - scheduler.nanoTime())) {
      if (eitherEnds(ping, attempt, patience)) {
        return Optional.empty();
      }
      for (int turn = 0; turn < Timeouts.OTHER_PINGS; turn++) {
        // The other node may be silent too, or it may be holding the ping through an election.
        Node other = nodes.get((own + 1 + turn % (nodes.size() - 1)) % nodes.size());
        boolean served = serves(other, attempt, Timeouts.PATIENCE_FACTOR * patience << turn);
        if (eitherEnds(ping, attempt, served ? Timeouts.LEAST_GRACE + latency : 0)) {
          return Optional.empty();
        }
        if (served) {
          return Optional.of(other);
        }
      }
      // The others may be overloaded, so they get no second round while this ping lasts.
      eitherEnds(ping, attempt, attempt.deadline() - scheduler.nanoTime());
      return Optional.empty();
    }
  }

  /** Waits up to that long, and tells whether the ping or the attempt has ended. */
  private boolean eitherEnds(Call<?> ping, Attempt attempt, long nanos) {
    long end = scheduler.nanoTime() + nanos;
    long left = Math.max(nanos, 0);
    do {
      if (ping.await(Math.min(left, Timeouts.LATE_POLL)) || attempt.call().await(0)) {
        return true;
      }
      left = end - scheduler.nanoTime();
    } while (left > 0);
    return false;
  }

  /** Tells whether the leader answers a ping through the node in time. */
  private boolean serves(Node node, Attempt attempt, long timeout) {
    try (Call<?> ping = node.ping(attempt.sequence(), Math.min(timeout, attempt.deadline() - scheduler.nanoTime()))) {
      if (!eitherEnds(ping, attempt, timeout) || !ping.await(0)) {
        return false;
      }
      ping.result();
      return true;
    } catch (NoAnswer | LimitException | UnauthenticatedException | DeniedException e) {
      return false; // a node makes these refusals by itself
    } catch (IdraftException refusal) {
      return true;
    }
  }
}
