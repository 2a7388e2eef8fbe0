package io.github.idraft;

import io.github.idraft.v1.DrawRequest;
import io.github.idraft.v1.DrawResponse;
import io.github.idraft.v1.Mode;
import io.github.idraft.v1.SeriesChoice;
import java.time.LocalDate;
import java.util.Map;
import java.util.NavigableMap;
import java.util.TreeMap;
import java.util.concurrent.atomic.AtomicReference;

/**
 * One handle's calls to the cluster, and what their replies have taught it. Each request says how far the handle has
 * seen the series go, so that a cluster which has lost its state refuses instead of repeating IDs.
 */
final class Series {
  /** Names a handle. The scope and the date are null unless the caller chose them. */
  record Name(String sequence, String scope, LocalDate date) {}

  /** Around the turn of a period, replies of the old and of the new one arrive in any order. */
  private static final int PERIODS_KEPT = 2;

  private final Name name;
  private final Failover failover;
  private final Scheduler scheduler;
  private final Runnable onReply;
  /**
   * The highest {@code seen}, which is unsigned, by the first day of its period, or by "" if there is none. A map is
   * never changed once it is here.
   */
  private final AtomicReference<NavigableMap<String, Long>> seen = new AtomicReference<>(new TreeMap<>());
  private volatile boolean mayBeUnique = true;

  Series(Name name, Failover failover, Scheduler scheduler, Runnable onReply) {
    this.name = name;
    this.failover = failover;
    this.scheduler = scheduler;
    this.onReply = onReply;
  }

  Name name() {
    return name;
  }

  /** Is true until a reply has named a mode that has no runway. */
  boolean mayBeUnique() {
    return mayBeUnique;
  }

  /** Completes the request, sends it, and returns the reply once it has passed every check. */
  Batch draw(DrawRequest.Builder request, long deadline) {
    request.setSequence(name.sequence()).setSeries(choice());
    Attempts attempts = new Attempts(request);
    DrawResponse reply = failover.call(attempts::next, deadline);
    Batch batch = Batch.of(request, reply, scheduler.nanoTime());
    if (batch.count() > 0) {
      String period = reply.getPeriod().getFirstDay();
      checkAhead(reply, batch.count(), attempts.seenWhenSent.getOrDefault(period, 0L));
      seen.updateAndGet(known -> raised(known, period, reply.getSeen()));
    }
    mayBeUnique = reply.getMode() == Mode.MODE_UNIQUE;
    onReply.run();
    return batch;
  }

  private SeriesChoice.Builder choice() {
    SeriesChoice.Builder choice = SeriesChoice.newBuilder();
    if (name.scope() != null) {
      choice.setScope(name.scope());
    }
    if (name.date() != null) {
      choice.setDate(name.date().toString());
    }
    return choice;
  }

  /** New IDs lie above all that the handle had when it asked for them. A repeated key gets old ones by design. */
  private void checkAhead(DrawResponse reply, long count, long known) {
    if (known != 0 && reply.getMode() != Mode.MODE_GAPLESS
        && Long.compareUnsigned(reply.getSeen(), known + count) < 0) {
      throw new BackwardsException("the cluster has gone backwards: this client had seen "
          + Long.toUnsignedString(known) + " values of \"" + name.sequence() + "\", and " + count + " more end at "
          + Long.toUnsignedString(reply.getSeen()));
    }
  }

  private static NavigableMap<String, Long> raised(NavigableMap<String, Long> known, String period, long value) {
    if (Long.compareUnsigned(value, known.getOrDefault(period, 0L)) <= 0) {
      return known;
    }
    NavigableMap<String, Long> raised = new TreeMap<>(known);
    raised.put(period, value);
    if (raised.size() > PERIODS_KEPT) {
      raised.pollFirstEntry();
    }
    return raised;
  }

  /** The attempts of one call. Each says what the handle has seen at the moment when it is sent. */
  private final class Attempts {
    private final DrawRequest.Builder request;
    private NavigableMap<String, Long> seenWhenSent;

    Attempts(DrawRequest.Builder request) {
      this.request = request;
    }

    DrawRequest next() {
      seenWhenSent = seen.get();
      // A repeated key can bring a period that lies after the handle's date.
      Map.Entry<String, Long> latest =
          name.date() == null ? seenWhenSent.lastEntry() : seenWhenSent.floorEntry(name.date().toString());
      if (latest != null) {
        request.setSeenPeriod(latest.getKey()).setSeen(latest.getValue());
      }
      return request.build();
    }
  }
}
