package io.github.idraft;

import io.github.idraft.v1.DrawRequestOrBuilder;
import io.github.idraft.v1.DrawResponse;
import io.github.idraft.v1.Mode;
import io.github.idraft.v1.Range;
import java.time.Duration;
import java.time.LocalDate;
import java.time.format.DateTimeParseException;
import java.util.concurrent.TimeUnit;

/**
 * The IDs of one reply, or a run of them: {@code count} IDs from position {@code offset} on.
 *
 * @param period the first day of the IDs' period, or null
 * @param arrival when the reply arrived, by the monotonic clock
 * @param maxAge for how many nanoseconds after that a call may begin and still get these IDs
 */
record Batch(DrawResponse reply, long offset, long count, LocalDate period, long arrival, long maxAge) {
  static final long NO_SHARD_KEY = -1;

  private static final long FOREVER = Long.MAX_VALUE;
  private static final int MAX_WIDTH = 19;

  /** Returns all the IDs of a reply, or throws if it is not an answer to the request. */
  static Batch of(DrawRequestOrBuilder request, DrawResponse reply, long arrival) {
    check(reply.getMode() != Mode.MODE_UNSPECIFIED, "it has no mode");
    long count = reply.hasRange() ? rangeCount(reply) : listCount(reply);
    if (!request.getRefill()) {
      check(count == request.getCount(), "it has " + count + " IDs instead of " + request.getCount());
    } else if (reply.getMode() == Mode.MODE_UNIQUE) {
      check(count >= Math.max(request.getCount(), 1), "it has only " + count + " IDs");
    } else {
      check(count == 0, "it fills a runway for a mode that has none");
    }
    Batch batch = new Batch(reply, 0, count, periodOf(reply), arrival, maxAgeOf(reply));
    check(count == 0 || batch.hasNumbers() || !request.getNumeric(), "it has no numbers");
    return batch;
  }

  private static long rangeCount(DrawResponse reply) {
    Range range = reply.getRange();
    long shards = reply.getShards();
    check(range.getFirst() >= 0 && range.getCount() >= 1 && range.getIncrement() >= 1, "its range is impossible");
    check(shards >= 0 && (range.getCount() == 1 || shards <= range.getIncrement()), "its shards overlap");
    long room = Long.MAX_VALUE - range.getFirst() - Math.max(shards - 1, 0);
    check(room >= 0 && range.getCount() - 1 <= room / range.getIncrement(), "its range passes 63 bits");
    check(reply.getWidth() <= MAX_WIDTH, "its width is impossible");
    return range.getCount();
  }

  private static long listCount(DrawResponse reply) {
    int ids = reply.getIdsCount();
    int texts = reply.getTextsCount();
    check(ids == texts || ids == 0 || texts == 0, "its numbers and texts differ in count");
    for (int i = 0; i < ids; i++) {
      check(reply.getIds(i) >= 0, "it has a negative ID");
    }
    return Math.max(ids, texts);
  }

  private static LocalDate periodOf(DrawResponse reply) {
    try {
      return reply.hasPeriod() ? LocalDate.parse(reply.getPeriod().getFirstDay()) : null;
    } catch (DateTimeParseException e) {
      throw malformed("its period is not a date");
    }
  }

  private static long maxAgeOf(DrawResponse reply) {
    if (!reply.getRunway().hasMaxAge()) {
      return FOREVER;
    }
    var maxAge = reply.getRunway().getMaxAge();
    return Math.max(TimeUnit.NANOSECONDS.convert(Duration.ofSeconds(maxAge.getSeconds(), maxAge.getNanos())), 0);
  }

  private static void check(boolean holds, String otherwise) {
    if (!holds) {
      throw malformed(otherwise);
    }
  }

  private static IdraftException malformed(String why) {
    return new IdraftException("the cluster's reply is malformed: " + why);
  }

  /** Returns the run of {@code length} IDs that begins {@code from} IDs into this one. */
  Batch slice(long from, long length) {
    return new Batch(reply, offset + from, length, period, arrival, maxAge);
  }

  boolean expires() {
    return maxAge != FOREVER;
  }

  /** Tells whether these IDs are too old for a call that began at that time. */
  boolean isExpiredAt(long began) {
    return began - arrival > maxAge;
  }

  boolean hasNumbers() {
    return reply.hasRange() || reply.getIdsCount() > 0;
  }

  /** Tells whether {@link #number} applies a shard key. If not, the node must do so. */
  boolean takesShardKey() {
    return reply.hasRange() && reply.getShards() > 0;
  }

  /** Tells whether the IDs are the values of a range as they stand, and stay good at any time. */
  boolean isBare() {
    return reply.hasRange() && !takesShardKey() && !expires();
  }

  long increment() {
    return reply.getRange().getIncrement();
  }

  long number(long index, long shardKey) {
    if (!reply.hasRange()) {
      return reply.getIds((int) (offset + index));
    }
    long value = reply.getRange().getFirst() + (offset + index) * increment();
    long shards = reply.getShards();
    return shards == 0 ? value : value + (shardKey == NO_SHARD_KEY ? value / shards : shardKey) % shards;
  }

  String text(long index, long shardKey) {
    if (!reply.hasRange() && reply.getTextsCount() > 0) {
      return reply.getTexts((int) (offset + index));
    }
    String digits = Long.toString(number(index, shardKey));
    return reply.getPrefix() + "0".repeat(Math.max(reply.getWidth(), digits.length()) - digits.length()) + digits;
  }
}
