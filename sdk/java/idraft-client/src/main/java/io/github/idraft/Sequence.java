package io.github.idraft;

import java.time.LocalDate;
import java.util.List;

/**
 * A handle on a sequence, or on one of its series. It is safe for concurrent use.
 *
 * <p>The IDs of a unique sequence come from a runway, which is refilled in the background and lasts through an outage.
 * For an ordered or gapless sequence each call asks the cluster. A call that fails throws an {@link IdraftException},
 * or an {@link IllegalStateException} if the client is closed.
 */
public final class Sequence {
  private static final Request ONE = Request.of(1);

  private final Handles handles;
  private final Settings settings;
  private final Scheduler scheduler;
  private final Series series;
  private final Runway runway;

  /** Whether {@link Handles} has a strong reference to this handle. It changes under that object's lock. */
  volatile boolean retained;

  Sequence(Series.Name name, Handles handles, Settings settings, Failover failover, Scheduler scheduler) {
    this.handles = handles;
    this.settings = settings;
    this.scheduler = scheduler;
    series = new Series(name, failover, scheduler, () -> handles.retain(this));
    runway = new Runway(series, settings, failover, scheduler);
  }

  /** Returns the handle on one scope of a scoped sequence, such as a tenant. */
  public Sequence scope(String scope) {
    Series.Name name = series.name();
    return handles.get(new Series.Name(name.sequence(), Arguments.text("scope", scope), name.date()));
  }

  /** Returns the handle on the period that holds this day, in a sequence that resets. */
  public Sequence on(LocalDate date) {
    if (date == null) {
      throw new InvalidException("the date must not be null");
    }
    Series.Name name = series.name();
    return handles.get(new Series.Name(name.sequence(), name.scope(), date));
  }

  /** Returns the next ID. If the sequence's IDs are not numbers, it throws {@link InvalidException} and takes none. */
  public long next() {
    long id = runway.claimNumber(Batch.NO_SHARD_KEY);
    return id != Block.NONE ? id : draw(ONE, true).firstNumber();
  }

  /** Returns the ID of a gapless sequence for this request key; see {@link Request#withKey}. */
  public long next(String key) {
    return draw(ONE.withKey(key), true).firstNumber();
  }

  /** Returns that many IDs, from 1 to 100,000. */
  public long[] nextN(int count) {
    return draw(Request.of(count), true).numbers();
  }

  /** Returns an ID that equals this key, which is 0 or more, modulo the sequence's number of shards. */
  public long nextSharded(long shardKey) {
    long id = runway.claimNumber(Arguments.shardKey(shardKey));
    return id != Block.NONE ? id : draw(ONE.withShardKey(shardKey), true).firstNumber();
  }

  /** Returns the next ID as text: a UUID, or a number with the sequence's prefix, width or format. */
  public String nextText() {
    return draw(ONE, false).firstText();
  }

  /** Is {@link #next(String)}, as text. */
  public String nextText(String key) {
    return draw(ONE.withKey(key), false).firstText();
  }

  /** Takes every option, and also returns the period. */
  public Issued issue(Request request) {
    return draw(request, false);
  }

  private Issued draw(Request request, boolean numeric) {
    long began = scheduler.nanoTime();
    List<Batch> batches = null;
    if (settings.runway() > 0 && !request.needsCluster()) {
      batches = runway.take(request.count(), numeric, request.shardKey(), began);
    }
    if (batches == null) {
      batches = List.of(series.draw(request.toDraw().setNumeric(numeric), began + settings.timeout()));
    }
    return new Issued(batches, request.shardKey());
  }

  void dropRunway() {
    runway.drop();
  }
}
