package io.github.idraft;

import static java.time.Duration.ofMillis;
import static org.assertj.core.api.Assertions.assertThat;

import java.time.Duration;
import java.util.List;
import java.util.stream.IntStream;
import org.junit.jupiter.api.BeforeEach;
import org.junit.jupiter.api.Test;

class DetectorTest {
  private static final Duration NEVER = Duration.ofDays(1);

  private final FakeCluster cluster = new FakeCluster();
  private final Sequence direct = cluster.client(Duration.ofSeconds(10), Duration.ZERO).sequence("orders");

  @BeforeEach
  void getAFirstReply() {
    direct.next();
    cluster.attempts.clear();
  }

  @Test
  void leavesASilentLeaderOnceAnotherServesAndKeepsItsKey() {
    cluster.a.resumes = NEVER;
    cluster.b.resumes = ofMillis(220);
    direct.next();
    assertThat(cluster.time.elapsed()).hasMillis(230);
    assertThat(cluster.path()).isEqualTo("ab");
    assertThat(cluster.lastRequest().getKey()).isEqualTo(cluster.attempts.get(0).request().getKey());
  }

  @Test
  void getsPastTwoSilentNodes() {
    cluster.a.resumes = NEVER;
    cluster.b.resumes = NEVER;
    direct.next();
    assertThat(cluster.time.elapsed()).hasMillis(310);
    assertThat(cluster.path()).isEqualTo("ac");
  }

  @Test
  void aFollowersReplyDoesNotWaitForThePingOfASilentLeader() {
    cluster.a.resumes = ofMillis(220);
    cluster.b.resumes = NEVER;
    direct.next();
    assertThat(cluster.time.elapsed()).hasMillis(220);
    assertThat(cluster.path()).isEqualTo("a");
  }

  @Test
  void aReplyDoesNotWaitForThePingOfItsOwnNode() {
    cluster.a.delay = ofMillis(60);
    cluster.a.pingDelay = NEVER;
    direct.next();
    assertThat(cluster.time.elapsed()).hasMillis(60);
  }

  @Test
  void overloadedNodesGetOneRoundOfPings() {
    cluster.a.resumes = ofMillis(900);
    cluster.b.pingRefusal = new LimitException("too busy");
    cluster.c.pingRefusal = new LimitException("too busy");
    direct.next();
    assertThat(cluster.path()).isEqualTo("a");
    assertThat(List.of(cluster.a.pings, cluster.b.pings, cluster.c.pings)).containsExactly(1, 2, 2);
  }

  @Test
  void nodesThatRefuseTheTokenDoNotServe() {
    cluster.a.resumes = ofMillis(220);
    cluster.b.pingRefusal = new UnauthenticatedException("unknown token");
    cluster.c.pingRefusal = new DeniedException("not this sequence");
    direct.next();
    assertThat(cluster.path()).isEqualTo("a");
  }

  @Test
  void aSlowCallCostsNoSecondAttemptAndBothersNoOtherNode() {
    cluster.a.delay = ofMillis(800);
    direct.next();
    assertThat(cluster.time.elapsed()).hasMillis(800);
    assertThat(cluster.path()).isEqualTo("a");
    assertThat(cluster.b.pings).isZero();
  }

  @Test
  void staysWithANodeThatAnswersJustLastAfterAStall() {
    cluster.a.delay = ofMillis(900);
    cluster.a.resumes = ofMillis(805);
    cluster.b.resumes = ofMillis(800);
    cluster.c.resumes = ofMillis(800);
    direct.next();
    assertThat(cluster.path()).isEqualTo("a");
  }

  @Test
  void thePauseBetweenPingsDoubles() {
    cluster.a.delay = ofMillis(700);
    direct.next();
    assertThat(cluster.a.pings).isEqualTo(4); // after 50, 100, 200 and 400 ms
  }

  @Test
  void pingsStopOnceASlowClusterIsUsual() {
    cluster.a.delay = ofMillis(300);
    IntStream.range(0, 5).forEach(i -> direct.next());
    int pings = cluster.a.pings;
    direct.next();
    assertThat(cluster.a.pings).isPositive().isEqualTo(pings);
  }

  @Test
  void anAttemptHeedsOnlyAVerdictThatCameAfterItBegan() {
    Detector detector = new Detector(List.of(cluster.a, cluster.b), cluster.time);
    detector.observe(0);
    cluster.a.resumes = NEVER;
    Detector.Attempt first = attemptOnA();
    Detector.Attempt second = attemptOnA();
    assertThat(detector.watch(first)).contains(cluster.b);
    assertThat(detector.watch(second)).contains(cluster.b);
    assertThat(cluster.a.pings).isOne();

    cluster.a.resumes = Duration.ZERO;
    cluster.a.delay = ofMillis(500);
    assertThat(detector.watch(attemptOnA())).isEmpty();
  }

  private Detector.Attempt attemptOnA() {
    long now = cluster.time.nanoTime();
    Node.Call<?> call = cluster.a.draw(null, Timeouts.FIRST_ATTEMPT);
    return new Detector.Attempt(cluster.a, call, "orders", now, now + Timeouts.FIRST_ATTEMPT);
  }
}
