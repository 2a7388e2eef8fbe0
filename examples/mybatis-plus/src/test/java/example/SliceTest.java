package example;

import static org.assertj.core.api.Assertions.assertThat;

import com.baomidou.mybatisplus.test.autoconfigure.MybatisPlusTest;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.condition.EnabledIf;
import org.springframework.beans.factory.annotation.Autowired;
import org.springframework.context.annotation.Import;

/** Runs only the database layer. */
@MybatisPlusTest(properties = "spring.test.database.replace=none")
@Import(Shop.class)
@EnabledIf(value = "canRun", disabledReason = ClusterTestBase.NEEDS)
class SliceTest extends ClusterTestBase {
  @Test
  void anOrderHasAnIdOfItsSequence(@Autowired OrderMapper orders) {
    Order order = new Order("tea");
    orders.insert(order);
    assertThat(order.getId()).isBetween(7001L, 1_000_000L);
  }
}
