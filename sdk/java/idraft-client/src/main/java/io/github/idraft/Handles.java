package io.github.idraft;

import java.lang.ref.Reference;
import java.lang.ref.ReferenceQueue;
import java.lang.ref.WeakReference;
import java.util.ArrayDeque;
import java.util.Deque;
import java.util.Map;
import java.util.concurrent.ConcurrentHashMap;
import java.util.concurrent.locks.ReentrantLock;

/**
 * Makes sure that a name has at most one live handle. Two would have two runways, and a client's IDs would not rise.
 *
 * <p>A weak reference finds a handle for as long as anyone else refers to it. A bounded number are also retained, so
 * that their runways survive between lookups. Only a reply of the cluster retains a handle, so names that it refuses
 * evict nothing.
 */
final class Handles {
  static final int MAX_RETAINED = 1 << 17;

  private final int maxRetained;
  private final Settings settings;
  private final Failover failover;
  private final Scheduler scheduler;

  /** The key is a {@link Series.Name}, or the sequence's own name if that is all: its lookup allocates nothing. */
  private final Map<Object, Entry> entries = new ConcurrentHashMap<>();
  private final ReferenceQueue<Sequence> collected = new ReferenceQueue<>();
  private final ReentrantLock lock = new ReentrantLock();
  /** Oldest first. */
  private final Deque<Sequence> retained = new ArrayDeque<>();

  Handles(int maxRetained, Settings settings, Failover failover, Scheduler scheduler) {
    this.maxRetained = maxRetained;
    this.settings = settings;
    this.failover = failover;
    this.scheduler = scheduler;
  }

  Sequence get(String sequence) {
    Sequence found = sequence == null ? null : find(sequence);
    return found != null ? found : add(sequence, new Series.Name(Arguments.text("sequence", sequence), null, null));
  }

  /** Returns the handle on a series, which has a scope or a date. */
  Sequence get(Series.Name name) {
    Sequence found = find(name);
    return found != null ? found : add(name, name);
  }

  private Sequence find(Object key) {
    Entry entry = entries.get(key);
    return entry == null ? null : entry.get();
  }

  private Sequence add(Object key, Series.Name name) {
    lock.lock();
    try {
      for (Reference<?> dead = collected.poll(); dead != null; dead = collected.poll()) {
        entries.remove(((Entry) dead).key, dead);
      }
      Sequence handle = find(key);
      if (handle == null) {
        handle = new Sequence(name, this, settings, failover, scheduler);
        entries.put(key, new Entry(key, handle, collected));
      }
      return handle;
    } finally {
      lock.unlock();
    }
  }

  /** Keeps a handle from being collected, at the cost of the oldest one if there are too many. */
  void retain(Sequence handle) {
    if (handle.retained) {
      return;
    }
    lock.lock();
    try {
      if (!handle.retained) {
        handle.retained = true;
        retained.addLast(handle);
        if (retained.size() > maxRetained) {
          retained.removeFirst().retained = false;
        }
      }
    } finally {
      lock.unlock();
    }
  }

  void dropRunways() {
    for (Entry entry : entries.values()) {
      Sequence handle = entry.get();
      if (handle != null) {
        handle.dropRunway();
      }
    }
  }

  private static final class Entry extends WeakReference<Sequence> {
    private final Object key;

    Entry(Object key, Sequence handle, ReferenceQueue<Sequence> collected) {
      super(handle, collected);
      this.key = key;
    }
  }
}
