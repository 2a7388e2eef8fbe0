package io.github.idraft;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import com.sun.management.ThreadMXBean;
import java.lang.management.ManagementFactory;
import java.time.Duration;
import java.util.Collections;
import java.util.concurrent.Callable;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.stream.LongStream;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.Test;

/** The runway on real threads. */
class ConcurrencyTest {
  private final FakeCluster cluster = new FakeCluster();
  private final ExecutorService threads = Executors.newCachedThreadPool();

  @AfterEach
  void stopThreads() {
    threads.shutdownNow();
  }

  private IdraftClient realTimeClient(Duration timeout) {
    Settings settings = new Settings(timeout.toNanos(), Duration.ofMinutes(1).toNanos());
    return cluster.client(settings, new Scheduler.Real(), Handles.MAX_RETAINED);
  }

  @Test
  void everyIdIsHandedOutOnceAndEachThreadsIdsRise() throws Exception {
    // Small blocks, and calls that do not fit them, so that many blocks are sealed while others claim from them.
    cluster.limits.setMost(400);
    LongStream.Builder all = LongStream.builder();
    try (IdraftClient client = realTimeClient(Duration.ofMinutes(1))) {
      Callable<long[]> caller = () -> LongStream.range(0, 50_000)
          .flatMap(i -> i % 20 == 0
              ? LongStream.of(client.sequence("orders").nextN(21))
              : LongStream.of(client.sequence("orders").next()))
          .toArray();
      for (Future<long[]> ids : threads.invokeAll(Collections.nCopies(6, caller))) {
        assertThat(ids.get()).isSorted();
        LongStream.of(ids.get()).forEach(all);
      }
    }
    long[] sorted = all.build().sorted().toArray();
    assertThat(LongStream.range(0, 600_000).filter(i -> sorted[(int) i] != i + 1).findFirst()).isEmpty();
  }

  @Test
  void aCallerWaitsForTheRefillUnderWayOnlyUntilItsDeadlineOrAnInterrupt() throws Exception {
    CompletableFuture<Void> arrived = new CompletableFuture<>();
    CompletableFuture<Void> released = new CompletableFuture<>();
    cluster.all((request, timeout) -> {
      arrived.complete(null);
      released.join();
      return cluster.healthy(request, timeout);
    });
    Sequence orders = cluster.client(Duration.ofMillis(20), Duration.ofMinutes(1)).sequence("orders");
    Future<Long> first = threads.submit(() -> orders.next());
    arrived.join();

    Thread.currentThread().interrupt();
    assertThatThrownBy(orders::next).isInstanceOf(UnavailableException.class).hasMessageContaining("interrupted");
    assertThat(Thread.interrupted()).isTrue();

    Future<Long> second = threads.submit(() -> orders.next());
    while (!second.isDone()) {
      cluster.time.pass(Duration.ofMillis(1));
      Thread.sleep(1);
    }
    assertThatThrownBy(second::get).hasCauseInstanceOf(UnavailableException.class);

    released.complete(null);
    assertThat(first.get()).isEqualTo(1);
    assertThat(cluster.attempts).hasSize(1);
  }

  @Test
  void aBufferedNextAllocatesNothing() {
    cluster.limits.setLeast(10_000_000);
    IdraftClient client = cluster.client();
    client.sequence("orders").next();
    client.sequence("orders").next();

    ThreadMXBean jvm = (ThreadMXBean) ManagementFactory.getThreadMXBean();
    long before = jvm.getCurrentThreadAllocatedBytes();
    for (int i = 0; i < 1_000_000; i++) {
      client.sequence("orders").next();
    }
    // The smallest object for each call would be 16 MB.
    assertThat(jvm.getCurrentThreadAllocatedBytes() - before).isLessThan(100_000);
  }
}
