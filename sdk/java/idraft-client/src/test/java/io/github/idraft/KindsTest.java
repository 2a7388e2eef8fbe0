package io.github.idraft;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.github.idraft.testing.DevCluster;
import io.github.idraft.testing.NeedsIdraft;
import java.io.IOException;
import java.time.LocalDate;
import java.util.List;
import java.util.UUID;
import java.util.stream.LongStream;
import java.util.stream.Stream;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.extension.ExtendWith;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

/** Every kind of sequence, on a real cluster of three nodes. */
@ExtendWith(NeedsIdraft.class)
class KindsTest {
  private static DevCluster cluster;
  private static IdraftClient client;
  private static IdraftClient unbuffered;

  @BeforeAll
  static void start() throws IOException {
    cluster = new DevCluster(3, """
        sequences:
          - {name: 订单/a b, start: 5, increment: 3}
          - {name: tickets, prefix: T-, width: 4, start: 9998}
          - {name: ordered, mode: ordered}
          - {name: last, start: 9223372036854775805}
          - {name: scrambled, scramble-digits: 3}
          - {name: events, snowflake: twitter}
          - {name: sharded-events, snowflake: twitter, shards: 4}
          - {name: v4, uuid: v4}
          - {name: v7, uuid: v7}
          - {name: coupons, format: "C{n:4}"}
          - {name: digits, format: "77{n:3}"}
          - {name: daily, reset: daily, scoped: true}
          - {name: payments, shards: 16, prefix: P}
          - {name: invoices, mode: gapless, ledger: true, format: "INV-{n:3}"}
          - {name: receipts, mode: gapless}
        """);
    client = PatientClients.buffered(cluster);
    unbuffered = PatientClients.unbuffered(cluster);
  }

  @AfterAll
  static void stop() {
    client.close();
    unbuffered.close();
    cluster.close();
  }

  @Test
  void aCounterRisesByItsIncrementAcrossRefills() {
    Sequence orders = client.sequence("订单/a b");
    assertThat(orders.next()).isEqualTo(5);
    assertThat(orders.nextText()).isEqualTo("8");
    assertThat(orders.nextN(100_000)).isEqualTo(LongStream.range(0, 100_000).map(i -> 11 + 3 * i).toArray());
    assertThat(unbuffered.sequence("订单/a b").next()).isGreaterThan(300_008);
  }

  @Test
  void aPrefixAndWidthReadTheSameBufferedOrNot() {
    Issued issued = client.sequence("tickets").issue(Request.of(3));
    assertThat(issued.texts()).containsExactly("T-9998", "T-9999", "T-10000");
    assertThat(issued.numbers()).containsExactly(9998, 9999, 10_000);
    assertThat(issued.period()).isEmpty();
    assertThat(unbuffered.sequence("tickets").nextText()).matches("T-\\d{5}");
  }

  @Test
  void anOrderedSequenceRisesAcrossClients() {
    assertThat(Stream.of(client, unbuffered, client, unbuffered).map(each -> each.sequence("ordered").next()))
        .containsExactly(1L, 2L, 3L, 4L);
  }

  @Test
  void theLastIdsAreAllHandedOut() {
    Sequence last = client.sequence("last");
    assertThat(last.next()).isEqualTo(Long.MAX_VALUE - 2);
    assertThatThrownBy(() -> last.nextN(3)).isInstanceOf(ExhaustedException.class);
    assertThat(last.nextN(2)).containsExactly(Long.MAX_VALUE - 1, Long.MAX_VALUE);
    assertThatThrownBy(last::next).isInstanceOf(ExhaustedException.class);
  }

  @Test
  void aScrambledSequenceGivesEachIdOnce() {
    List<Long> ids = Stream.generate(client.sequence("scrambled")::next).limit(900).toList();
    List<Long> inOrder = LongStream.range(100, 1000).boxed().toList();
    assertThat(ids).isNotEqualTo(inOrder).containsExactlyInAnyOrderElementsOf(inOrder);
  }

  @Test
  void snowflakeIdsRise() {
    long[] ids = LongStream.generate(client.sequence("events")::next).limit(20_000).toArray();
    assertThat(ids).isSorted().doesNotHaveDuplicates();
    assertThat(ids[0]).isGreaterThan(1L << 53);
    assertThat(client.sequence("sharded-events").nextSharded(7) % 4).isEqualTo(3);
  }

  @ParameterizedTest
  @ValueSource(ints = {4, 7})
  void uuidsAreText(int version) {
    Sequence uuids = client.sequence("v" + version);
    assertThatThrownBy(uuids::next).isInstanceOf(InvalidException.class);
    assertThat(Stream.generate(uuids::nextText).limit(3000).map(UUID::fromString))
        .doesNotHaveDuplicates().allMatch(uuid -> uuid.version() == version);
    assertThat(uuids.issue(Request.of(2)).numbers()).isEmpty();
    assertThat(unbuffered.sequence("v" + version).issue(Request.of(100_000)).texts()).hasSize(100_000);
  }

  @Test
  void aFormatGivesNumbersOnlyIfItIsDigits() {
    assertThatThrownBy(client.sequence("coupons")::next).isInstanceOf(InvalidException.class);
    assertThat(client.sequence("coupons").nextText()).isEqualTo("C0001");
    assertThat(client.sequence("digits").next()).isEqualTo(77_001);
    assertThat(client.sequence("digits").nextText()).isEqualTo("77002");
  }

  @Test
  void eachScopeAndPeriodCountsApart() {
    Sequence daily = client.sequence("daily");
    assertThatThrownBy(daily::next).isInstanceOf(InvalidException.class);
    Issued north = daily.scope("north").issue(Request.of(2));
    assertThat(north.numbers()).containsExactly(1, 2);
    assertThat(daily.scope("south").next()).isEqualTo(1);

    // A period that has ended loses no numbers to a runway.
    LocalDate yesterday = north.period().orElseThrow().minusDays(1);
    assertThat(daily.scope("north").on(yesterday).next()).isEqualTo(1);
    Issued late = unbuffered.sequence("daily").on(yesterday).scope("north").issue(Request.of(1));
    assertThat(late.numbers()).containsExactly(2);
    assertThat(late.period()).contains(yesterday);
  }

  @Test
  void shardKeysShareOneRunway() {
    Sequence payments = client.sequence("payments");
    long first = payments.nextSharded(0);
    assertThat(first % 16).isZero();
    assertThat(payments.nextSharded(Long.MAX_VALUE)).isEqualTo(first + 16 + 15);
    assertThat(payments.issue(Request.of(2).withShardKey(19)).texts())
        .containsExactly("P" + (first + 32 + 3), "P" + (first + 48 + 3));
    assertThat(LongStream.of(payments.nextN(16)).map(id -> id % 16)).doesNotHaveDuplicates();
    assertThat(unbuffered.sequence("payments").nextSharded(5) % 16).isEqualTo(5);
    assertThatThrownBy(() -> client.sequence("v4").nextSharded(1)).isInstanceOf(InvalidException.class);
  }

  @Test
  void aGaplessKeyGetsItsNumberAgain() {
    Sequence receipts = client.sequence("receipts");
    assertThat(receipts.next("order-1")).isEqualTo(1);
    assertThat(receipts.nextN(2)).containsExactly(2, 3);
    assertThat(receipts.next("order-1")).isEqualTo(1);
    assertThatThrownBy(() -> receipts.issue(Request.of(2).withKey("order-1"))).isInstanceOf(KeyReusedException.class);
    assertThat(receipts.next()).isEqualTo(4);
    assertThatThrownBy(() -> client.sequence("ordered").next("order-1")).isInstanceOf(InvalidException.class);
  }

  @Test
  void aNoteNeedsALedger() {
    Request noted = Request.of(1).withNote("for the north office");
    assertThat(client.sequence("invoices").issue(noted.withKey("order-1")).texts()).containsExactly("INV-001");
    assertThat(client.sequence("invoices").nextText("order-1")).isEqualTo("INV-001");
    assertThatThrownBy(() -> client.sequence("receipts").issue(noted)).isInstanceOf(InvalidException.class);
  }

  @Test
  void anUnknownSequenceIsNamed() {
    assertThatThrownBy(client.sequence("nothing")::next).isInstanceOf(NotFoundException.class)
        .hasMessageContaining("nothing");
  }
}
