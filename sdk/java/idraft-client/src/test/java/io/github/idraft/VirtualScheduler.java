package io.github.idraft;

import java.time.Duration;
import java.util.Queue;
import java.util.concurrent.ConcurrentLinkedQueue;
import java.util.concurrent.atomic.AtomicLong;

/** A clock that moves only when told to, and background tasks that run only when told to. */
final class VirtualScheduler implements Scheduler {
  // Close to the wrap, which the system's clock may pass too.
  private static final long START = Long.MAX_VALUE - 1_500_000_000L;

  private final AtomicLong now = new AtomicLong(START);
  private final Queue<Runnable> tasks = new ConcurrentLinkedQueue<>();

  @Override
  public long nanoTime() {
    return now.get();
  }

  @Override
  public void sleep(long nanos) {
    now.addAndGet(nanos);
  }

  @Override
  public void execute(Runnable task) {
    tasks.add(task);
  }

  @Override
  public void close() {
    tasks.clear();
  }

  void pass(Duration time) {
    sleep(time.toNanos());
  }

  Duration elapsed() {
    return Duration.ofNanos(now.get() - START);
  }

  /** Runs the background tasks, and those that they start. */
  void settle() {
    for (Runnable task = tasks.poll(); task != null; task = tasks.poll()) {
      task.run();
    }
  }
}
