package io.github.idraft;

import java.util.ArrayDeque;
import java.util.ArrayList;
import java.util.Deque;
import java.util.List;

/** IDs in the order in which the cluster granted them. */
final class BatchQueue {
  private final Deque<Batch> batches = new ArrayDeque<>();
  private long count;

  /** Returns the number of IDs. */
  long count() {
    return count;
  }

  int batches() {
    return batches.size();
  }

  void add(Batch batch) {
    batches.addLast(batch);
    count += batch.count();
  }

  /** Returns up to {@code limit} of the first IDs, all from one batch. The queue must not be empty. */
  Batch peek(long limit) {
    Batch head = batches.getFirst();
    return head.slice(0, Math.min(limit, head.count()));
  }

  /** Removes and returns the first IDs. The queue must hold that many. */
  List<Batch> remove(long wanted) {
    List<Batch> removed = new ArrayList<>(1);
    for (long missing = wanted; missing > 0;) {
      Batch head = batches.removeFirst();
      long taken = Math.min(missing, head.count());
      removed.add(head.slice(0, taken));
      if (taken < head.count()) {
        batches.addFirst(head.slice(taken, head.count() - taken));
      }
      missing -= taken;
    }
    count -= wanted;
    return removed;
  }

  /** Drops the IDs that are too old for a call that began at that time. */
  void dropExpiredAt(long began) {
    if (batches.removeIf(batch -> batch.isExpiredAt(began))) {
      count = batches.stream().mapToLong(Batch::count).sum();
    }
  }

  void clear() {
    batches.clear();
    count = 0;
  }
}
