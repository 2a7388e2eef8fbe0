package io.github.idraft;

import io.github.idraft.Node.Call;
import io.github.idraft.Node.NoAnswer;
import io.github.idraft.v1.DrawRequest;
import io.github.idraft.v1.DrawResponse;
import java.util.HashSet;
import java.util.List;
import java.util.Map;
import java.util.Optional;
import java.util.Set;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.atomic.AtomicReference;
import java.util.function.Supplier;

/**
 * Sends calls to the current node, and after each failure to the next one of the ring. Any node will do, since
 * followers forward to the leader; going where a reply says the leader is only saves a hop.
 */
final class Failover {
  private record Failure(NoAnswer cause, long at) {}

  private final List<Node> nodes;
  private final Scheduler scheduler;
  private final Detector detector;
  private final AtomicReference<Node> current;
  private final Map<Node, Long> failedAt = new ConcurrentHashMap<>();
  /** The most telling failure since the last reply, or null. It also serves callers that only wait for a refill. */
  private volatile Failure failure;
  private volatile boolean closed;

  Failover(List<Node> nodes, Scheduler scheduler) {
    this.nodes = List.copyOf(nodes);
    this.scheduler = scheduler;
    detector = new Detector(this.nodes, scheduler);
    current = new AtomicReference<>(nodes.get(0));
  }

  /** Makes attempts, each with a fresh request, until one gets a reply or a refusal, or the deadline passes. */
  DrawResponse call(Supplier<DrawRequest> requests, long deadline) {
    Timeouts timeouts = new Timeouts(nodes.size());
    Set<Node> tooOld = new HashSet<>();
    boolean outcomeUnknown = false;
    while (true) {
      checkMayWait(deadline);
      Node node = current.get();
      DrawRequest request = requests.get();
      long began = scheduler.nanoTime();
      NoAnswer cause;
      try {
        DrawResponse reply = attempt(node, request, Math.min(timeouts.attempt(), deadline - began));
        answered(node, reply.getRoute().getLeader());
        return reply;
      } catch (NoAnswer e) {
        cause = e;
      } catch (LimitException e) {
        // An earlier attempt may have been granted a gapless number, which only this call's key can recover.
        if (!outcomeUnknown || !request.getKeyOptional()) {
          throw e;
        }
        cause = new NoAnswer(NoAnswer.Kind.SERVER, node.endpoint(), e.getMessage(), e);
      }
      checkNotCancelled();
      failed(node, cause);
      if (cause.kind() != NoAnswer.Kind.TOO_OLD) {
        outcomeUnknown = true;
      } else if (tooOld.add(node) && tooOld.size() == nodes.size()) {
        throw new ConflictException(cause.getMessage() + "; upgrade the cluster, which is too old for this client");
      }
      long now = scheduler.nanoTime();
      pause(Math.min(timeouts.failedAfter(now - began), deadline - now));
    }
  }

  /** Gives up before the timeout if the node is found silent, and then moves to the one that serves. */
  private DrawResponse attempt(Node node, DrawRequest request, long timeout) throws NoAnswer {
    long began = scheduler.nanoTime();
    try (Call<DrawResponse> call = node.draw(request, timeout)) {
      Optional<Node> serving =
          detector.watch(new Detector.Attempt(node, call, request.getSequence(), began, began + timeout));
      if (serving.isPresent()) {
        current.compareAndSet(node, serving.get());
        throw new NoAnswer(NoAnswer.Kind.TIMEOUT, node.endpoint(), "no reply in time", null);
      }
      DrawResponse reply = call.result();
      detector.observe(scheduler.nanoTime() - began);
      return reply;
    }
  }

  /** Throws unless a call with this deadline may go on waiting for the cluster. */
  void checkMayWait(long deadline) {
    checkNotCancelled();
    if (deadline - scheduler.nanoTime() <= 0) {
      Failure last = failure;
      throw last == null
          ? new UnavailableException("no node replied in time")
          : new UnavailableException("gave up on the cluster: " + last.cause().getMessage(), last.cause().getCause());
    }
  }

  private void checkNotCancelled() {
    checkOpen();
    if (Thread.currentThread().isInterrupted()) {
      throw new UnavailableException("interrupted while waiting for the cluster");
    }
  }

  void checkOpen() {
    if (closed) {
      throw new IllegalStateException("the idraft client is closed");
    }
  }

  private void pause(long nanos) {
    try {
      if (nanos > 0) {
        scheduler.sleep(nanos);
      }
    } catch (InterruptedException e) {
      Thread.currentThread().interrupt();
    }
  }

  /** Follows the reply's hint, if it names a listed node that has not failed of late. */
  private void answered(Node node, String leader) {
    failure = null;
    for (Node listed : nodes) {
      if (listed.endpoint().equals(leader)) {
        Long failed = failedAt.get(listed);
        if (failed == null || scheduler.nanoTime() - failed >= Timeouts.HINT_COOLDOWN) {
          current.compareAndSet(node, listed);
        }
      }
    }
  }

  /** Moves on only if the node is still current, so that many calls which fail at once skip no other. */
  private void failed(Node node, NoAnswer cause) {
    long now = scheduler.nanoTime();
    failedAt.put(node, now);
    current.compareAndSet(node, nodes.get((nodes.indexOf(node) + 1) % nodes.size()));
    // One node's "no leader" must not be hidden by the next node's refused connection.
    Failure last = failure;
    if (last == null || cause.kind().compareTo(last.cause().kind()) >= 0 || now - last.at() >= Timeouts.FAILURE_TTL) {
      failure = new Failure(cause, now);
    }
  }

  void close() {
    closed = true;
    nodes.forEach(Node::close);
  }
}
