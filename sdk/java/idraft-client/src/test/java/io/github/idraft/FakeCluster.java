package io.github.idraft;

import io.github.idraft.Node.NoAnswer;
import io.github.idraft.v1.DrawRequest;
import io.github.idraft.v1.DrawResponse;
import io.github.idraft.v1.Mode;
import io.github.idraft.v1.Range;
import io.github.idraft.v1.RunwayLimits;
import java.time.Duration;
import java.util.List;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.function.Consumer;
import java.util.stream.LongStream;

/** Three nodes, named a, b and c, that serve one counter under any name. It never checks a request's seen. */
final class FakeCluster {
  /** What a node does with an attempt. */
  interface Behaviour {
    DrawResponse draw(DrawRequest request, long timeout) throws NoAnswer;
  }

  record Attempt(String node, DrawRequest request, Duration timeout) {}

  final VirtualScheduler time = new VirtualScheduler();
  final List<Attempt> attempts = new CopyOnWriteArrayList<>();
  final FakeNode a = new FakeNode("a");
  final FakeNode b = new FakeNode("b");
  final FakeNode c = new FakeNode("c");

  Mode mode = Mode.MODE_UNIQUE;
  RunwayLimits.Builder limits = RunwayLimits.newBuilder().setLeast(80).setMost(1_000_000);
  long longestRefill = Long.MAX_VALUE;
  /** The last ID granted. */
  long mark;
  /** Changes each reply before it is sent. */
  Consumer<DrawResponse.Builder> edit = reply -> {};

  IdraftClient client() {
    return client(Duration.ofSeconds(10), Duration.ofMinutes(1));
  }

  IdraftClient client(Duration timeout, Duration runway) {
    return client(new Settings(timeout.toNanos(), runway.toNanos()), time, Handles.MAX_RETAINED);
  }

  IdraftClient client(Settings settings, Scheduler scheduler, int maxHandles) {
    return new IdraftClient(List.of(a, b, c), settings, scheduler, maxHandles);
  }

  void all(Behaviour behaviour) {
    List.of(a, b, c).forEach(node -> node.behaviour = behaviour);
  }

  DrawRequest lastRequest() {
    return attempts.get(attempts.size() - 1).request();
  }

  /** Returns the nodes of all attempts so far, as in "abca". */
  String path() {
    return String.join("", attempts.stream().map(Attempt::node).toList());
  }

  synchronized DrawResponse healthy(DrawRequest request, long timeout) {
    DrawResponse.Builder reply = DrawResponse.newBuilder().setMode(mode);
    if (!request.getRefill()) {
      LongStream.rangeClosed(mark + 1, mark + request.getCount()).forEach(reply::addIds);
      mark += request.getCount();
      reply.setSeen(mark);
    } else if (mode == Mode.MODE_UNIQUE) {
      long wanted = request.getAhead() == 0 ? limits.getLeast() : request.getCount() + request.getAhead();
      long count = Math.max(Math.max(request.getCount(), 1), Math.min(wanted, longestRefill));
      reply.setRange(Range.newBuilder().setFirst(mark + 1).setCount(count).setIncrement(1)).setRunway(limits);
      mark += count;
      reply.setSeen(mark);
    }
    edit.accept(reply);
    return reply.build();
  }

  DrawResponse dead(DrawRequest request, long timeout) throws NoAnswer {
    throw new NoAnswer(NoAnswer.Kind.CONNECTION, "node", "connection refused", null);
  }

  DrawResponse paused(DrawRequest request, long timeout) throws NoAnswer {
    time.sleep(timeout);
    throw new NoAnswer(NoAnswer.Kind.TIMEOUT, "node", "no reply in time", null);
  }

  static Behaviour refusing(IdraftException refusal) {
    return (request, timeout) -> {
      throw refusal;
    };
  }

  static Behaviour failing(NoAnswer.Kind kind, String message) {
    return (request, timeout) -> {
      throw new NoAnswer(kind, "node", message, null);
    };
  }

  /** A call that takes some time before its behaviour decides the result. */
  private final class FakeCall implements Node.Call<DrawResponse> {
    private final long end;
    private final Behaviour behaviour;
    private final DrawRequest request;
    private final long timeout;

    FakeCall(long takes, Behaviour behaviour, DrawRequest request, long timeout) {
      end = time.nanoTime() + Math.min(takes, timeout);
      this.behaviour = takes > timeout ? failing(NoAnswer.Kind.TIMEOUT, "no reply in time") : behaviour;
      this.request = request;
      this.timeout = timeout;
    }

    @Override
    public boolean await(long nanos) {
      time.sleep(Math.max(Math.min(nanos, end - time.nanoTime()), 0));
      return time.nanoTime() - end >= 0;
    }

    @Override
    public DrawResponse result() throws NoAnswer {
      await(timeout);
      return behaviour.draw(request, timeout);
    }

    @Override
    public void close() {}
  }

  final class FakeNode implements Node {
    volatile Behaviour behaviour = FakeCluster.this::healthy;
    /** The node answers nothing until this much time has elapsed, and then takes {@link #delay} over a draw. */
    Duration resumes = Duration.ZERO;
    Duration delay = Duration.ZERO;
    Duration pingDelay = Duration.ZERO;
    IdraftException pingRefusal = new InvalidException("no counter");
    int pings;
    private final String name;

    FakeNode(String name) {
      this.name = name;
    }

    @Override
    public String endpoint() {
      return name;
    }

    @Override
    public Call<DrawResponse> draw(DrawRequest request, long timeoutNanos) {
      attempts.add(new Attempt(name, request, Duration.ofNanos(timeoutNanos)));
      return new FakeCall(Math.max(untilResumed(), delay.toNanos()), behaviour, request, timeoutNanos);
    }

    @Override
    public Call<?> ping(String sequence, long timeoutNanos) {
      pings++;
      return new FakeCall(Math.max(untilResumed(), pingDelay.toNanos()), refusing(pingRefusal), null, timeoutNanos);
    }

    private long untilResumed() {
      return Math.max(resumes.minus(time.elapsed()).toNanos(), 0);
    }

    @Override
    public void close() {
      behaviour = FakeCluster.this::dead;
    }
  }
}
