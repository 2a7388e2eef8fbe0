package example;

import static org.assertj.core.api.Assertions.assertThat;

import jakarta.persistence.EntityManagerFactory;
import java.util.List;
import java.util.stream.IntStream;
import org.hibernate.SessionFactory;
import org.hibernate.stat.Statistics;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.condition.EnabledIf;
import org.springframework.beans.factory.annotation.Autowired;
import org.springframework.boot.test.context.SpringBootTest;
import org.springframework.jdbc.core.JdbcTemplate;

/** Runs the whole application. */
@SpringBootTest(args = "tea", properties = "spring.jpa.properties.hibernate.generate_statistics=true")
@EnabledIf(value = "canRun", disabledReason = ClusterTestBase.NEEDS)
class ShopTest extends ClusterTestBase {
  @Autowired
  private Shop shop;

  @Autowired
  private JdbcTemplate database;

  @Test
  void everyRowHasAnIdOfItsSequence(@Autowired EntityManagerFactory hibernate) {
    Statistics statistics = hibernate.unwrap(SessionFactory.class).getStatistics();
    statistics.clear();
    // More than the client's first refill.
    List<String> products = IntStream.range(0, 1500).mapToObj(n -> "product " + n).toList();
    shop.sell(products);
    assertThat(statistics.getPrepareStatementCount()).as("one batched statement for each table").isEqualTo(2);

    // The IDs rise, but a retry may have left a gap.
    assertThat(database.queryForList("select product from orders order by id", String.class))
        .hasSize(1501).startsWith("tea").endsWith(products.toArray(String[]::new));
    assertThat(database.queryForList("select id from orders", Long.class)).allMatch(id -> id > 7000 && id < 1_000_000);
    assertThat(database.queryForList("select code from parcel order by order_id", String.class))
        .hasSize(1501).isSorted().allMatch(code -> code.matches("P-\\d{8}"));
  }
}
