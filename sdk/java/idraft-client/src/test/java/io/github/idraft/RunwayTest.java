package io.github.idraft;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.github.idraft.v1.Mode;
import java.time.Duration;
import java.time.LocalDate;
import org.junit.jupiter.api.Test;

class RunwayTest {
  private final FakeCluster cluster = new FakeCluster();
  private final IdraftClient client = cluster.client();
  private final Sequence orders = client.sequence("orders");
  private long last;

  /** Takes IDs at an even rate, and checks that none is skipped. */
  private void use(int perSecond, int seconds) {
    for (int i = 0; i < perSecond * seconds; i++) {
      assertThat(orders.next()).isEqualTo(++last);
      cluster.time.pass(Duration.ofSeconds(1).dividedBy(perSecond));
      cluster.time.settle();
    }
  }

  private long held() {
    return cluster.mark - last;
  }

  @Test
  void followsDemandUpAndDownAndOnlyTheFirstCallWaits() {
    use(200, 120);
    assertThat(held()).isBetween(200L * 45, 200L * 80);
    assertThat(cluster.attempts.get(0).request().getAhead()).isZero();
    assertThat(cluster.attempts).filteredOn(attempt -> attempt.request().getCount() > 0).hasSize(1);

    use(5, 4000);
    assertThat(held()).isBetween(5L * 45, 5L * 80);
  }

  @Test
  void aBurstIsNotTakenForARate() {
    last = orders.nextN(1000)[999];
    use(1000, 1);
    assertThat(held()).isLessThanOrEqualTo(2000 * 16 * 5 / 4);
  }

  @Test
  void holdsNoMoreThanTheClusterAllows() {
    cluster.limits.setMost(400);
    use(1000, 5);
    assertThat(held()).isBetween(300L, 500L);
  }

  @Test
  void shortRefillsGoOnToTheTargetButAreBounded() {
    cluster.longestRefill = 10;
    use(1, 1);
    assertThat(held()).isBetween(80L, 89L);

    cluster.limits.setLeast(1_000_000);
    use(1, 30);
    assertThat(held()).isBetween(2500L, 2560L);
  }

  @Test
  void lastsThroughAnOutageAndRecovers() {
    use(100, 60);
    cluster.all(cluster::dead);
    while (held() > 0) {
      assertThat(orders.next()).isEqualTo(++last);
      cluster.time.settle();
    }
    assertThatThrownBy(orders::next).isInstanceOf(UnavailableException.class).hasMessageContaining("refused");

    cluster.all(cluster::healthy);
    use(100, 1);
  }

  @Test
  void aRefusalPausesBackgroundRefillsForASecond() {
    cluster.limits.setMost(80);
    use(1, 1);
    cluster.all(FakeCluster.refusing(new LimitException("too fast")));
    use(40, 1);
    assertThat(cluster.attempts).hasSize(2);

    cluster.all(cluster::healthy);
    use(10, 1);
    assertThat(cluster.attempts).hasSize(3);
    assertThat(held()).isGreaterThan(80);
  }

  @Test
  void aLargeCallAsksForWhatIsMissingAndLosesNothingIfRefused() {
    use(1, 1);
    cluster.all(FakeCluster.refusing(new ExhaustedException("too few")));
    assertThatThrownBy(() -> orders.nextN(100)).isInstanceOf(ExhaustedException.class);
    assertThat(cluster.lastRequest().getCount()).isEqualTo(21);

    cluster.all(cluster::healthy);
    assertThat(orders.nextN(100)).hasSize(100).startsWith(2).endsWith(101).isSorted();
  }

  @Test
  void idsExpireAtTheirMaxAge() {
    cluster.limits.getMaxAgeBuilder().setSeconds(1);
    assertThat(orders.next()).isEqualTo(1);
    cluster.time.pass(Duration.ofSeconds(1));
    assertThat(orders.next()).isEqualTo(2);
    cluster.time.pass(Duration.ofNanos(1));
    assertThat(orders.nextText()).isEqualTo("81");
    long mark = cluster.mark;
    cluster.time.pass(Duration.ofSeconds(2));
    assertThat(orders.next()).isEqualTo(mark + 1);
  }

  @Test
  void idsThatCarryTheirTimeAreHeldForHalfTheirAge() {
    cluster.limits.setLeast(0).getMaxAgeBuilder().setSeconds(1);
    use(1000, 10);
    assertThat(held()).isBetween(350L, 700L);
  }

  @Test
  void aMaxAgeOfZeroServesOnlyTheCallThatFetched() {
    cluster.limits.setLeast(0).setMost(0).getMaxAgeBuilder();
    cluster.edit = reply -> cluster.time.pass(Duration.ofMillis(1));
    use(1, 3);
    assertThat(cluster.attempts).hasSize(3);
  }

  @Test
  void aCallNeverGetsTwoPeriods() {
    cluster.edit = reply -> reply.getPeriodBuilder().setFirstDay("2027-03-01");
    assertThat(orders.issue(Request.of(75)).period()).contains(LocalDate.of(2027, 3, 1));

    cluster.mark = 0;
    cluster.edit = reply -> reply.getPeriodBuilder().setFirstDay("2027-03-02");
    Issued issued = orders.issue(Request.of(8));
    assertThat(issued.numbers()).containsExactly(1, 2, 3, 4, 5, 6, 7, 8);
    assertThat(issued.period()).contains(LocalDate.of(2027, 3, 2));
  }

  @Test
  void otherModesGoDirectAfterOneRefill() {
    cluster.mode = Mode.MODE_ORDERED;
    use(1, 3);
    assertThat(cluster.attempts).map(attempt -> attempt.request().getRefill())
        .containsExactly(true, false, false, false);
  }

  @Test
  void aShardKeyGoesDirectUnlessTheRefillsCarryShards() {
    orders.next();
    assertThat(orders.nextSharded(0)).isEqualTo(81);
    assertThat(cluster.lastRequest().hasShardKey()).isTrue();
    assertThat(orders.next()).isEqualTo(2);
  }

  @Test
  void askingTextsForNumbersConsumesNothing() {
    cluster.edit = reply -> reply.clearRange().addTexts("A").addTexts("B");
    assertThat(orders.nextText()).isEqualTo("A");
    assertThatThrownBy(orders::next).isInstanceOf(InvalidException.class).hasMessageContaining("nextText");
    assertThatThrownBy(() -> orders.nextN(1)).isInstanceOf(InvalidException.class);
    assertThat(orders.nextText()).isEqualTo("B");
  }

  @Test
  void aClosedClientHandsOutNothing() {
    orders.next();
    client.close();
    assertThatThrownBy(orders::next).isInstanceOf(IllegalStateException.class);
    assertThatThrownBy(() -> client.sequence("other").next("key")).isInstanceOf(IllegalStateException.class);
  }
}
