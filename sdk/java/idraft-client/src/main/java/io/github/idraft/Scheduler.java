package io.github.idraft;

import java.util.concurrent.LinkedBlockingQueue;
import java.util.concurrent.ThreadPoolExecutor;
import java.util.concurrent.TimeUnit;

/** The client's clock and background threads. Tests supply virtual ones. */
interface Scheduler {
  /** Reads the monotonic clock. */
  long nanoTime();

  void sleep(long nanos) throws InterruptedException;

  /** Runs the task in the background, unless the scheduler is closed. */
  void execute(Runnable task);

  void close();

  /** The system's clock, and a few daemon threads that end when idle. */
  final class Real implements Scheduler {
    private static final int THREADS = 8;

    // A handle queues one refill at a time, which bounds the queue.
    private final ThreadPoolExecutor pool = new ThreadPoolExecutor(THREADS, THREADS, 1, TimeUnit.MINUTES,
        new LinkedBlockingQueue<>(), Real::newThread, new ThreadPoolExecutor.DiscardPolicy());

    Real() {
      pool.allowCoreThreadTimeOut(true);
    }

    private static Thread newThread(Runnable task) {
      Thread thread = new Thread(task, "idraft-refill");
      thread.setDaemon(true);
      return thread;
    }

    @Override
    public long nanoTime() {
      return System.nanoTime();
    }

    @Override
    public void sleep(long nanos) throws InterruptedException {
      TimeUnit.NANOSECONDS.sleep(nanos);
    }

    @Override
    public void execute(Runnable task) {
      pool.execute(task);
    }

    @Override
    public void close() {
      pool.shutdownNow();
    }
  }
}
