package io.github.idraft;

import io.github.idraft.v1.DrawRequest;
import io.github.idraft.v1.RunwayLimits;
import java.util.List;
import java.util.Objects;
import java.util.concurrent.locks.Condition;
import java.util.concurrent.locks.ReentrantLock;

/**
 * The IDs that the cluster has granted to one handle, and that no caller has taken yet. They are all of one period.
 * They leave in the order in which they came, because the open block is sealed before any ID behind it is handed out.
 *
 * <p>There is one refill at a time. A caller that is short of IDs makes it, within its own deadline, or waits for the
 * one under way. A background refill tops the runway up once it has fallen a block below its target.
 */
final class Runway {
  /** At the end of each block a caller takes the lock, records the demand and starts a refill if one is due. */
  private static final int BLOCKS_PER_TARGET = 8;
  /** The leader may shorten refills. Beyond this many batches, only callers that are short of IDs make more. */
  private static final int MAX_BATCHES = 256;

  private final Series series;
  private final Settings settings;
  private final Failover failover;
  private final Scheduler scheduler;

  /** The block from which callers claim IDs, or null. It changes only under the lock, as do the fields below. */
  private volatile Block open;

  private final ReentrantLock lock = new ReentrantLock();
  private final Condition refillEnded = lock.newCondition();
  /** The IDs claimed from the open block stay in the queue until that block is sealed. */
  private final BatchQueue queue = new BatchQueue();
  private final Demand demand = new Demand();
  /** The last refill, which says what the IDs are like and how many to hold. It is null before the first. */
  private Batch latest;
  private boolean refilling;
  /** A background refill is queued or running. Callers do not wait for one that is only queued. */
  private boolean scheduled;
  private long cooldownEnd;
  /** What a background refill found, until a caller has been told. Otherwise nobody might ever hear of it. */
  private BackwardsException unreported;

  Runway(Series series, Settings settings, Failover failover, Scheduler scheduler) {
    this.series = series;
    this.settings = settings;
    this.failover = failover;
    this.scheduler = scheduler;
    cooldownEnd = scheduler.nanoTime();
  }

  /** Returns an ID from the open block, or {@link Block#NONE}. */
  long claimNumber(long shardKey) {
    Block block = open;
    return block == null ? Block.NONE : block.claimNumber(shardKey, scheduler);
  }

  /** Takes IDs, and refills if it must. Returns null, and takes none, if only a direct call can serve the caller. */
  List<Batch> take(int count, boolean numeric, long shardKey, long began) {
    List<Batch> taken = claim(count, numeric, shardKey, began);
    if (taken != null || !series.mayBeUnique()) {
      return taken;
    }
    long deadline = began + settings.timeout();
    lock.lock();
    try {
      while (serves(numeric, shardKey)) {
        taken = tryTake(count, numeric, shardKey, began);
        if (taken != null) {
          return taken;
        }
        if (refilling) {
          awaitRefill(deadline);
        } else {
          // The lock is held from the end of this refill to the next tryTake, so IDs that expire at once still serve.
          refill(count - queue.count(), latest == null ? 0 : fullSize(), numeric, deadline);
        }
      }
      return null;
    } finally {
      lock.unlock();
    }
  }

  private List<Batch> claim(int count, boolean numeric, long shardKey, long began) {
    Block block = open;
    Batch claimed = block == null ? null : block.claim(count, numeric, shardKey, began);
    return claimed == null ? null : List.of(claimed);
  }

  /** Tells whether the runway can serve such a call, as far as is known, and throws if the call must fail. */
  private boolean serves(boolean numeric, long shardKey) {
    failover.checkOpen();
    if (unreported != null) {
      BackwardsException found = unreported;
      unreported = null;
      throw new BackwardsException(found.getMessage());
    }
    if (latest != null && numeric && !latest.hasNumbers()) {
      throw new InvalidException("the IDs of \"" + series.name().sequence() + "\" are not numbers; use nextText");
    }
    return series.mayBeUnique() && (latest == null || shardKey == Batch.NO_SHARD_KEY || latest.takesShardKey());
  }

  /** Takes IDs if there are enough, and then opens the next block. Otherwise it returns null, with no block open. */
  private List<Batch> tryTake(int count, boolean numeric, long shardKey, long began) {
    // Another caller may have opened a block while this one waited for the lock.
    List<Batch> taken = claim(count, numeric, shardKey, began);
    if (taken != null || latest == null) {
      return taken;
    }
    long used = seal();
    queue.dropExpiredAt(began);
    boolean enough = queue.count() >= count;
    demand.record(scheduler.nanoTime(), enough ? used + count : used, horizon());
    if (!enough) {
      return null;
    }
    taken = queue.remove(count);
    long target = target();
    long blockSize = target / BLOCKS_PER_TARGET;
    if (queue.count() > 0) {
      open = new Block(queue.peek(Math.max(blockSize, 1)));
    }
    if (!scheduled && wantsRefillTo(target - blockSize)) {
      scheduler.execute(this::topUp);
      scheduled = true;
    }
    return taken;
  }

  /** Closes the open block, removes the IDs claimed from it from the queue, and returns their number. */
  private long seal() {
    Block block = open;
    if (block == null) {
      return 0;
    }
    open = null;
    long used = block.seal();
    queue.remove(used);
    return used;
  }

  /** Returns for how long the runway should last. IDs that carry their time must be used well before they are stale. */
  private long horizon() {
    return latest.expires() && latest.period() == null
        ? Math.min(latest.maxAge() / 2, settings.runway())
        : settings.runway();
  }

  /** Returns how many IDs the runway should hold. */
  private long target() {
    RunwayLimits limits = latest.reply().getRunway();
    return Math.max(limits.getLeast(), Math.min(demand.forecast(), limits.getMost()));
  }

  /** Returns how many IDs a refill should leave: enough above the target that the next one is some blocks away. */
  private long fullSize() {
    return (long) (1.25 * target());
  }

  private boolean wantsRefillTo(long size) {
    return queue.count() < size && queue.batches() < MAX_BATCHES && !refilling && series.mayBeUnique()
        && scheduler.nanoTime() - cooldownEnd >= 0;
  }

  private void awaitRefill(long deadline) {
    failover.checkMayWait(deadline);
    try {
      refillEnded.awaitNanos(deadline - scheduler.nanoTime());
    } catch (InterruptedException e) {
      Thread.currentThread().interrupt();
    }
  }

  /** Makes one background refill, and queues another if that has left the runway short of its target. */
  private void topUp() {
    lock.lock();
    boolean again = false;
    try {
      if (wantsRefillTo(target())) {
        refill(0, fullSize() - queue.count(), false, scheduler.nanoTime() + settings.timeout());
        again = wantsRefillTo(target());
      }
    } catch (BackwardsException e) {
      unreported = e;
    } catch (IdraftException | IllegalStateException ignored) {
      // If the cause lasts until the runway is used up, a caller meets it in a refill of its own.
    } finally {
      scheduled = again;
      lock.unlock();
    }
    if (again) {
      scheduler.execute(this::topUp);
    }
  }

  /** Adds one reply to the queue. The caller holds the lock, which is released during the call to the cluster. */
  private void refill(long count, long ahead, boolean numeric, long deadline) {
    DrawRequest.Builder request =
        DrawRequest.newBuilder().setRefill(true).setCount(count).setAhead(ahead).setNumeric(numeric);
    Batch batch;
    try {
      batch = drawUnlocked(request, deadline);
    } catch (IdraftException e) {
      cooldownEnd = scheduler.nanoTime() + Timeouts.REFILL_COOLDOWN;
      if (e instanceof BackwardsException) {
        // The cluster has forgotten these IDs, and may grant them to another client.
        drop();
      }
      throw e;
    }
    if (batch.count() > 0) {
      if (latest != null && !Objects.equals(batch.period(), latest.period())) {
        drop();
      }
      queue.add(batch);
      latest = batch;
    }
  }

  private Batch drawUnlocked(DrawRequest.Builder request, long deadline) {
    refilling = true;
    lock.unlock();
    try {
      return series.draw(request, deadline);
    } finally {
      lock.lock();
      refilling = false;
      refillEnded.signalAll();
    }
  }

  /** Drops every ID that is held. */
  void drop() {
    lock.lock();
    try {
      seal();
      queue.clear();
    } finally {
      lock.unlock();
    }
  }
}
