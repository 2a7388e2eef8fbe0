package io.github.idraft;

import java.lang.invoke.MethodHandles;
import java.lang.invoke.VarHandle;

/** The front of a runway, from which callers claim IDs without a lock. */
final class Block {
  /** What a claim returns if it got nothing. Neither an ID nor an index is ever negative. */
  static final long NONE = -1;

  private static final VarHandle TAKEN;

  static {
    try {
      TAKEN = MethodHandles.lookup().findVarHandle(Block.class, "taken", long.class);
    } catch (ReflectiveOperationException e) {
      throw new ExceptionInInitializerError(e);
    }
  }

  // HotSpot keeps fields of one size in this order. The unused ones give the contended counter a cache line of its
  // own, so that reading the other fields does not take that line away from a thread that is adding to it.
  private long pad0, pad1, pad2, pad3, pad4, pad5, pad6;
  /**
   * Counts the IDs claimed. A claim adds before it compares, so this can exceed count, but by little: a caller that
   * finds the block used up goes on to seal it. So it cannot overflow.
   */
  private volatile long taken;
  private long pad7, pad8, pad9, pad10, pad11, pad12, pad13;
  private final long count;
  /** The first ID of a bare batch, and otherwise {@link #NONE}. */
  private final long first;
  private final long increment;
  private final Batch batch;

  Block(Batch batch) {
    this.batch = batch;
    count = batch.count();
    first = batch.isBare() ? batch.number(0, Batch.NO_SHARD_KEY) : NONE;
    increment = batch.increment();
  }

  Batch batch() {
    return batch;
  }

  /** Claims one ID and returns its number, or {@link #NONE}. This is the hot path, and allocates nothing. */
  long claimNumber(long shardKey, Scheduler scheduler) {
    if (first != NONE && shardKey == Batch.NO_SHARD_KEY) {
      long index = (long) TAKEN.getAndAdd(this, 1L);
      return index < count ? first + index * increment : NONE;
    }
    if (!suits(true, shardKey) || batch.expires() && batch.isExpiredAt(scheduler.nanoTime())) {
      return NONE;
    }
    long index = (long) TAKEN.getAndAdd(this, 1L);
    return index < count ? batch.number(index, shardKey) : NONE;
  }

  /** Claims that many IDs for a call that began at that time. Returns null, and claims none, if it cannot. */
  Batch claim(int wanted, boolean numeric, long shardKey, long began) {
    if (!suits(numeric, shardKey) || batch.isExpiredAt(began)) {
      return null;
    }
    for (long from = taken; from <= count - wanted; from = taken) {
      if (TAKEN.compareAndSet(this, from, from + wanted)) {
        return batch.slice(from, wanted);
      }
    }
    return null;
  }

  private boolean suits(boolean numeric, long shardKey) {
    return (!numeric || batch.hasNumbers()) && (shardKey == Batch.NO_SHARD_KEY || batch.takesShardKey());
  }

  /**
   * Closes the block and returns how many IDs were claimed.
   *
   * <p>A caller may have loaded the block and not yet made its claim. Using the block up, in the same atomic step that
   * reads the counter, makes that claim fail. So the rest can be handed out again without a duplicate.
   */
  long seal() {
    return Math.min((long) TAKEN.getAndSet(this, count), count);
  }
}
