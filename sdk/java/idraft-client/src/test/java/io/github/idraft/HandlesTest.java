package io.github.idraft;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import java.lang.ref.WeakReference;
import java.time.LocalDate;
import org.junit.jupiter.api.Test;

class HandlesTest {
  private final FakeCluster cluster = new FakeCluster();
  private final IdraftClient client = cluster.client(new Settings(1, Long.MAX_VALUE), cluster.time, 2);

  private static void awaitCollection(WeakReference<Sequence> handle) {
    for (int i = 0; i < 100 && handle.get() != null; i++) {
      System.gc();
    }
    assertThat(handle.get()).isNull();
  }

  @Test
  void aSeriesHasOneHandleHoweverItIsReached() {
    LocalDate day = LocalDate.of(2027, 3, 1);
    Sequence orders = client.sequence("orders");
    assertThat(client.sequence("orders")).isSameAs(orders);
    assertThat(orders.scope("north").on(day))
        .isSameAs(orders.on(day).scope("south").scope("north"))
        .isNotSameAs(orders.scope("north"))
        .isNotSameAs(orders.on(day));
  }

  @Test
  void theOldestHandleIsEvictedUnlessItIsInUse() {
    Sequence inUse = client.sequence("in use");
    inUse.next();
    client.sequence("oldest").next();
    var oldest = new WeakReference<>(client.sequence("oldest"));
    long kept = client.sequence("kept").next();
    client.sequence("newest").next();

    awaitCollection(oldest);
    assertThat(client.sequence("in use")).isSameAs(inUse);
    assertThat(client.sequence("kept").next()).isEqualTo(kept + 1);
  }

  @Test
  void refusedNamesEvictNothing() {
    client.sequence("orders").next();
    cluster.all(FakeCluster.refusing(new NotFoundException("no such sequence")));
    for (String name : new String[] {"x", "y", "z"}) {
      assertThatThrownBy(() -> client.sequence(name).next()).isInstanceOf(NotFoundException.class);
    }
    awaitCollection(new WeakReference<>(client.sequence("z")));
    assertThat(client.sequence("orders").next()).isEqualTo(2);
  }
}
