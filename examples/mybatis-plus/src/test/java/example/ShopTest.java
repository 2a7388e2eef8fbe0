package example;

import static org.assertj.core.api.Assertions.assertThat;

import java.io.IOException;
import java.lang.ProcessBuilder.Redirect;
import java.util.List;
import java.util.stream.IntStream;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.condition.EnabledIf;
import org.springframework.beans.factory.annotation.Autowired;
import org.springframework.boot.json.BasicJsonParser;
import org.springframework.boot.test.context.SpringBootTest;
import org.springframework.jdbc.core.JdbcTemplate;
import org.springframework.test.context.DynamicPropertyRegistry;
import org.springframework.test.context.DynamicPropertySource;

/** Runs the application on a cluster of its own. Its tables are temporary, so it leaves nothing in the database. */
@SpringBootTest(args = "tea", properties = {
    "spring.datasource.hikari.schema=pg_temp",
    "spring.datasource.hikari.maximum-pool-size=1",
})
@EnabledIf(value = "hasDatabase", disabledReason = "needs PostgreSQL: run pg_virtualenv -t mvn test")
class ShopTest {
  private static Process cluster;

  @Autowired
  private Shop shop;

  @Autowired
  private JdbcTemplate database;

  static boolean hasDatabase() {
    return System.getenv("PGHOST") != null || "true".equals(System.getenv("CI"));
  }

  @DynamicPropertySource
  static void startCluster(DynamicPropertyRegistry properties) throws IOException {
    cluster = new ProcessBuilder(System.getenv().getOrDefault("IDRAFT_BIN", "idraft"),
        "dev", "--ephemeral", "--port", "0", "--apply", "idraft.yaml", "-o", "json")
        .redirectError(Redirect.INHERIT).start();
    Object endpoints = new BasicJsonParser().parseMap(cluster.inputReader().readLine()).get("endpoints");
    properties.add("idraft.endpoints", () -> ((List<?>) endpoints).get(0));
  }

  @AfterAll
  static void stopCluster() {
    if (cluster != null) {
      cluster.destroy();
    }
  }

  @Test
  void everyRowHasAnIdOfItsSequence() {
    // More than the client's first refill.
    List<String> products = IntStream.range(0, 1500).mapToObj(n -> "product " + n).toList();
    shop.sell(products);

    // The IDs rise, but a retry may have left a gap.
    assertThat(database.queryForList("select product from orders order by id", String.class))
        .hasSize(1501).startsWith("tea").endsWith(products.toArray(String[]::new));
    assertThat(database.queryForList("select id from orders", Long.class)).allMatch(id -> id > 7000 && id < 1_000_000);
    assertThat(database.queryForList("select code from parcel order by order_id", String.class))
        .hasSize(1501).isSorted().allMatch(code -> code.matches("P-\\d{8}"));
  }
}
