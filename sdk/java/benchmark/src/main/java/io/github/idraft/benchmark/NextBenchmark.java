package io.github.idraft.benchmark;

import io.github.idraft.IdraftClient;
import io.github.idraft.Sequence;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.atomic.AtomicLong;
import me.ahoo.cosid.segment.IdSegmentDistributor;
import me.ahoo.cosid.segment.SegmentChainId;
import org.openjdk.jmh.annotations.Benchmark;
import org.openjdk.jmh.annotations.Fork;
import org.openjdk.jmh.annotations.Measurement;
import org.openjdk.jmh.annotations.OutputTimeUnit;
import org.openjdk.jmh.annotations.Param;
import org.openjdk.jmh.annotations.Scope;
import org.openjdk.jmh.annotations.Setup;
import org.openjdk.jmh.annotations.State;
import org.openjdk.jmh.annotations.TearDown;
import org.openjdk.jmh.annotations.Threads;
import org.openjdk.jmh.annotations.Warmup;

/** Takes one ID at a time from a generator that all threads share. {@link Comparison} runs it. */
@Fork(2)
@Warmup(iterations = 3, time = 1)
@Measurement(iterations = 4, time = 1)
@OutputTimeUnit(TimeUnit.MICROSECONDS)
public class NextBenchmark {
  /** A client with the default settings, which refills from a real cluster while it is measured. */
  @State(Scope.Benchmark)
  public static class Idraft {
    @Param("")
    public String endpoints;

    private IdraftClient client;
    private Sequence orders;

    @Setup
    public void connect() {
      client = IdraftClient.builder().endpoints(endpoints.split(",")).build();
      orders = client.sequence("orders");
      orders.next();
    }

    @TearDown
    public void close() {
      client.close();
    }
  }

  /** CosId at its best: the default chain, whose segments are large, never expire and come from memory at no cost. */
  @State(Scope.Benchmark)
  public static class CosId {
    private SegmentChainId chain;

    @Setup
    public void start() {
      chain = new SegmentChainId(new MemoryDistributor());
      chain.generate();
    }

    @TearDown
    public void close() {
      chain.close();
    }
  }

  private static final class MemoryDistributor implements IdSegmentDistributor {
    private final AtomicLong max = new AtomicLong();

    @Override
    public String getNamespace() {
      return "benchmark";
    }

    @Override
    public String getName() {
      return "orders";
    }

    @Override
    public long getStep() {
      return 100_000_000;
    }

    @Override
    public long nextMaxId(long step) {
      return max.addAndGet(step);
    }
  }

  @Benchmark
  public long oneThreadIdraft(Idraft idraft) {
    return idraft.orders.next();
  }

  @Benchmark
  public long oneThreadIdraftByName(Idraft idraft) {
    return idraft.client.sequence("orders").next();
  }

  @Benchmark
  public long oneThreadCosId(CosId cosId) {
    return cosId.chain.generate();
  }

  @Benchmark
  @Threads(2)
  public long twoThreadsIdraft(Idraft idraft) {
    return idraft.orders.next();
  }

  @Benchmark
  @Threads(2)
  public long twoThreadsCosId(CosId cosId) {
    return cosId.chain.generate();
  }
}
