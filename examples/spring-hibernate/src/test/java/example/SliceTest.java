package example;

import static org.assertj.core.api.Assertions.assertThat;

import jakarta.persistence.EntityManager;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.condition.EnabledIf;
import org.springframework.beans.factory.annotation.Autowired;
import org.springframework.boot.data.jpa.test.autoconfigure.DataJpaTest;
import org.springframework.context.annotation.Import;

/** Runs only the database layer. */
@DataJpaTest(properties = "spring.test.database.replace=none")
@Import(Shop.class)
@EnabledIf(value = "canRun", disabledReason = ClusterTestBase.NEEDS)
class SliceTest extends ClusterTestBase {
  @Test
  void anOrderHasAnIdOfItsSequence(@Autowired EntityManager entities) {
    Order order = new Order("tea");
    entities.persist(order);
    assertThat(order.getId()).isBetween(7001L, 1_000_000L);
  }
}
