package io.github.idraft;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.github.idraft.Node.NoAnswer.Kind;
import io.github.idraft.v1.Mode;
import java.time.Duration;
import org.junit.jupiter.api.Test;

class FailoverTest {
  private final FakeCluster cluster = new FakeCluster();
  private final Sequence direct = cluster.client(Duration.ofSeconds(10), Duration.ZERO).sequence("orders");

  @Test
  void movesPastDeadAndPausedNodesWithOneKeyAndStaysThere() {
    cluster.a.behaviour = cluster::dead;
    cluster.b.behaviour = cluster::paused;
    assertThat(direct.next()).isEqualTo(1);
    assertThat(direct.next()).isEqualTo(2);

    assertThat(cluster.path()).isEqualTo("abcc");
    assertThat(cluster.time.elapsed()).hasSeconds(1);
    var keys = cluster.attempts.stream().map(attempt -> attempt.request().getKey()).toList();
    assertThat(keys.subList(0, 3)).containsOnly(keys.get(0));
    assertThat(keys.get(3)).isNotEmpty().isNotEqualTo(keys.get(0));
    assertThat(cluster.lastRequest().getKeyOptional()).isTrue();
  }

  @Test
  void attemptsGrowUntilTheDeadlineCutsTheLast() {
    cluster.all(cluster::paused);
    Sequence patient = cluster.client(Duration.ofSeconds(55), Duration.ZERO).sequence("orders");
    assertThatThrownBy(patient::next).isInstanceOf(UnavailableException.class).hasMessageContaining("no reply");
    assertThat(cluster.attempts).map(attempt -> attempt.timeout().toSeconds())
        .containsExactly(1L, 1L, 1L, 2L, 2L, 2L, 4L, 4L, 4L, 8L, 8L, 8L, 8L, 2L);
  }

  @Test
  void anOutageEndsAtTheDeadlineWithoutSpinningAndNamesTheBestCause() {
    cluster.all(cluster::dead);
    cluster.a.behaviour = FakeCluster.failing(Kind.SERVER, "no leader");
    assertThatThrownBy(direct::next).isInstanceOf(UnavailableException.class).hasMessageContaining("no leader");
    assertThat(cluster.time.elapsed()).hasSeconds(10);
    // A round of three for each pause of 50 ms.
    assertThat(cluster.attempts).hasSizeBetween(600, 620);
  }

  @Test
  void aRefusalIsFinal() {
    cluster.all(FakeCluster.refusing(new LimitException("too fast")));
    assertThatThrownBy(direct::next).isInstanceOf(LimitException.class);
    assertThat(cluster.path()).isEqualTo("a");
  }

  @Test
  void aLimitAfterAnUnknownOutcomeIsRetriedIfOnlyTheClientKnowsTheKey() {
    cluster.a.behaviour = cluster::paused;
    cluster.b.behaviour = FakeCluster.refusing(new LimitException("too fast"));
    assertThat(direct.next()).isEqualTo(1);
    assertThat(cluster.path()).isEqualTo("abc");

    cluster.c.behaviour = cluster::dead;
    assertThatThrownBy(() -> direct.next("mine")).isInstanceOf(LimitException.class);
    assertThat(cluster.path()).isEqualTo("abccab");
  }

  @Test
  void oldNodesArePassedOverAndAnOldClusterFailsAtOnce() {
    cluster.all(FakeCluster.failing(Kind.TOO_OLD, "no Draw"));
    assertThatThrownBy(direct::next).isInstanceOf(ConflictException.class).hasMessageContaining("upgrade");
    assertThat(cluster.time.elapsed()).isZero();

    cluster.c.behaviour = cluster::healthy;
    assertThat(direct.next()).isEqualTo(1);
  }

  @Test
  void followsAHintOnlyToAListedNodeThatHasNotJustFailed() {
    cluster.edit = reply -> reply.getRouteBuilder().setLeader("elsewhere");
    direct.next();
    cluster.edit = reply -> reply.getRouteBuilder().setLeader("c");
    direct.next();
    direct.next();
    assertThat(cluster.path()).isEqualTo("aac");

    cluster.c.behaviour = cluster::dead;
    direct.next();
    direct.next();
    assertThat(cluster.path()).isEqualTo("aaccaa");

    cluster.c.behaviour = cluster::healthy;
    cluster.time.sleep(Timeouts.HINT_COOLDOWN);
    direct.next();
    direct.next();
    assertThat(cluster.path()).isEqualTo("aaccaaac");
  }

  @Test
  void anInterruptEndsTheCallKeepsItsFlagAndBlamesNoNode() {
    cluster.mode = Mode.MODE_ORDERED;
    cluster.a.behaviour = (request, timeout) -> {
      Thread.currentThread().interrupt();
      return cluster.dead(request, timeout);
    };
    assertThatThrownBy(direct::next).isInstanceOf(UnavailableException.class).hasMessageContaining("interrupted");
    assertThat(Thread.interrupted()).isTrue();

    cluster.a.behaviour = cluster::healthy;
    direct.next();
    assertThat(cluster.path()).isEqualTo("aa");
  }
}
