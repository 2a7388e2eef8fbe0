package io.github.idraft;

import io.github.idraft.v1.DrawRequest;
import java.util.UUID;

/** The arguments of {@link Sequence#issue}. A request is immutable. */
public final class Request {
  private static final int MAX_COUNT = 100_000;

  private final int count;
  private final String key;
  private final String note;
  private final long shardKey;

  private Request(int count, String key, String note, long shardKey) {
    this.count = count;
    this.key = key;
    this.note = note;
    this.shardKey = shardKey;
  }

  /** Asks for that many IDs, from 1 to 100,000. A call gets them all or none. */
  public static Request of(int count) {
    if (count < 1 || count > MAX_COUNT) {
      throw new InvalidException("the count must be from 1 to " + MAX_COUNT + ", not " + count);
    }
    return new Request(count, null, null, Batch.NO_SHARD_KEY);
  }

  /** Names the request, on a gapless sequence. While the cluster keeps the key, repeating it returns the same IDs. */
  public Request withKey(String key) {
    return new Request(count, Arguments.text("key", key), note, shardKey);
  }

  /** Adds a note for the sequence's ledger. */
  public Request withNote(String note) {
    return new Request(count, key, Arguments.text("note", note), shardKey);
  }

  /** Asks for IDs that equal this key, which is 0 or more, modulo the sequence's number of shards. */
  public Request withShardKey(long shardKey) {
    return new Request(count, key, note, Arguments.shardKey(shardKey));
  }

  int count() {
    return count;
  }

  long shardKey() {
    return shardKey;
  }

  /** Tells whether the request has something that the cluster must record. */
  boolean needsCluster() {
    return key != null || note != null;
  }

  /** Returns the message of a direct call. Without the caller's key it has a random one, so retries leave no gap. */
  DrawRequest.Builder toDraw() {
    DrawRequest.Builder draw = DrawRequest.newBuilder().setCount(count);
    if (key != null) {
      draw.setKey(key);
    } else {
      draw.setKey(UUID.randomUUID().toString()).setKeyOptional(true);
    }
    if (note != null) {
      draw.setNote(note);
    }
    if (shardKey != Batch.NO_SHARD_KEY) {
      draw.setShardKey(shardKey);
    }
    return draw;
  }
}
