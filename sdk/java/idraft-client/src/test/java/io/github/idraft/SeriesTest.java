package io.github.idraft;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;
import static org.junit.jupiter.api.Named.named;

import io.github.idraft.v1.DrawResponse;
import io.github.idraft.v1.Mode;
import java.time.Duration;
import java.time.LocalDate;
import java.util.List;
import java.util.function.Consumer;
import org.junit.jupiter.api.Named;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.MethodSource;

/** The backwards alarm, and the other checks of a reply. */
class SeriesTest {
  private final FakeCluster cluster = new FakeCluster();
  private final Sequence buffered = cluster.client().sequence("orders");
  private final Sequence direct = cluster.client(Duration.ofSeconds(10), Duration.ZERO).sequence("orders");

  private void period(String firstDay, long mark) {
    cluster.mark = mark;
    cluster.edit = reply -> reply.getPeriodBuilder().setFirstDay(firstDay);
  }

  @Test
  void aReplyBelowWhatWasSeenIsRefusedAndLowersNothing() {
    direct.nextN(10);
    cluster.mark = 9;
    assertThatThrownBy(() -> direct.nextN(5)).isInstanceOf(BackwardsException.class);
    cluster.mark = 10;
    assertThat(direct.next()).isEqualTo(11);
    assertThat(cluster.lastRequest().getSeen()).isEqualTo(10);
  }

  @Test
  void aBackgroundRefillThatGoesBackwardsDropsTheRunwayAndTellsTheNextCaller() {
    buffered.nextN(80);
    cluster.time.settle();
    buffered.nextN(500);
    long mark = cluster.mark;
    cluster.mark = 0;
    cluster.time.settle();

    cluster.mark = mark;
    assertThatThrownBy(buffered::next).isInstanceOf(BackwardsException.class);
    assertThat(buffered.next()).isEqualTo(mark + 1);
  }

  @Test
  void theClustersOwnRefusalDropsTheRunwayToo() {
    buffered.next();
    cluster.all(FakeCluster.refusing(new BackwardsException("behind")));
    assertThatThrownBy(() -> buffered.nextN(100)).isInstanceOf(BackwardsException.class);
    assertThatThrownBy(buffered::next).isInstanceOf(BackwardsException.class);
  }

  @Test
  void eachAttemptSendsWhatIsKnownThen() {
    cluster.a.behaviour = (request, timeout) -> {
      cluster.a.behaviour = cluster::healthy;
      direct.nextN(7);
      return cluster.dead(request, timeout);
    };
    assertThat(direct.next()).isEqualTo(8);
    assertThat(cluster.attempts).map(attempt -> attempt.request().getSeen()).containsExactly(0L, 0L, 7L);
  }

  @Test
  void aReplyThatAnotherCallOvertookIsNoAlarm() {
    cluster.a.behaviour = (request, timeout) -> {
      DrawResponse slow = cluster.healthy(request, timeout);
      cluster.a.behaviour = cluster::healthy;
      direct.nextN(7);
      return slow;
    };
    assertThat(direct.next()).isEqualTo(1);
    direct.next();
    assertThat(cluster.lastRequest().getSeen()).isEqualTo(8);
  }

  @Test
  void thePreviousPeriodIsStillChecked() {
    period("2027-03-01", 50);
    direct.next();
    period("2027-03-02", 0);
    assertThat(direct.next()).isEqualTo(1);
    period("2027-03-01", 3);
    assertThatThrownBy(direct::next).isInstanceOf(BackwardsException.class);
  }

  @Test
  void repeatedKeysAreNoAlarmAndDisplaceNothing() {
    cluster.mode = Mode.MODE_GAPLESS;
    period("2027-03-05", 50);
    direct.next();
    for (String day : List.of("2027-03-05", "2027-03-02", "2027-03-01", "2027-03-03")) {
      period(day, 3);
      assertThat(direct.next("old")).isEqualTo(4);
    }
    assertThat(cluster.lastRequest().getSeenPeriod()).isEqualTo("2027-03-05");
    assertThat(cluster.lastRequest().getSeen()).isEqualTo(51);
  }

  @Test
  void aHandleWithADateSendsItsOwnPeriod() {
    cluster.mode = Mode.MODE_GAPLESS;
    Sequence february = direct.on(LocalDate.of(2027, 2, 14));
    period("2027-02-01", 50);
    february.next();
    period("2027-03-01", 3);
    february.next("taken in March");
    february.next();
    assertThat(cluster.lastRequest().getSeenPeriod()).isEqualTo("2027-02-01");
  }

  @Test
  void seenMayPassTheLargestLong() {
    cluster.edit = reply -> reply.setSeen(Long.MAX_VALUE);
    direct.next();
    cluster.edit = reply -> reply.setSeen(Long.MAX_VALUE + 1);
    direct.next();
    cluster.edit = reply -> reply.setSeen(5);
    assertThatThrownBy(direct::next).isInstanceOf(BackwardsException.class).hasMessageContaining("9223372036854775808");
  }

  static List<Named<Consumer<DrawResponse.Builder>>> malformedRefills() {
    return List.of(
        named("no mode", DrawResponse.Builder::clearMode),
        named("IDs of an ordered sequence", reply -> reply.setMode(Mode.MODE_ORDERED)),
        named("no IDs", DrawResponse.Builder::clearRange),
        named("too few", reply -> reply.getRangeBuilder().setCount(1)),
        named("a negative first", reply -> reply.getRangeBuilder().setFirst(-1)),
        named("no increment", reply -> reply.getRangeBuilder().setIncrement(0)),
        named("past 63 bits", reply -> reply.getRangeBuilder().setFirst(Long.MAX_VALUE - 78)),
        named("shards past 63 bits",
            reply -> reply.setShards(8).getRangeBuilder().setIncrement(8).setCount(2).setFirst(Long.MAX_VALUE - 10)),
        named("shards that overlap", reply -> reply.setShards(8)),
        named("a negative ID", reply -> reply.clearRange().addIds(1).addIds(-2)),
        named("texts for numbers", reply -> reply.clearRange().addTexts("A").addTexts("B")),
        named("fewer texts than IDs", reply -> reply.clearRange().addIds(1).addIds(2).addTexts("A")),
        named("a period that is no date", reply -> reply.getPeriodBuilder().setFirstDay("soon")));
  }

  @ParameterizedTest
  @MethodSource("malformedRefills")
  void aMalformedRefillIsNeverHandedOut(Consumer<DrawResponse.Builder> edit) {
    cluster.edit = edit;
    assertThatThrownBy(() -> buffered.nextN(2)).isExactlyInstanceOf(IdraftException.class)
        .hasMessageContaining("malformed");
    cluster.edit = reply -> {};
    assertThat(buffered.next()).isEqualTo(81);
  }

  @Test
  void aDirectReplyMustHaveTheExactCount() {
    cluster.edit = reply -> reply.addIds(99);
    assertThatThrownBy(direct::next).hasMessageContaining("2 IDs instead of 1");
  }
}
