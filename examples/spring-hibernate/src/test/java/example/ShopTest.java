package example;

import static org.assertj.core.api.Assertions.assertThat;

import jakarta.persistence.EntityManagerFactory;
import java.io.IOException;
import java.lang.ProcessBuilder.Redirect;
import java.util.List;
import java.util.stream.IntStream;
import org.hibernate.SessionFactory;
import org.hibernate.stat.Statistics;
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
    "spring.jpa.properties.hibernate.generate_statistics=true",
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
  void everyRowHasTheNextIdOfItsSequence(@Autowired EntityManagerFactory hibernate) {
    Statistics statistics = hibernate.unwrap(SessionFactory.class).getStatistics();
    statistics.clear();
    // More than the client's first refill.
    shop.sell(IntStream.rangeClosed(2, 1501).mapToObj(n -> "product " + n).toList());
    assertThat(statistics.getPrepareStatementCount()).as("one batched statement for each table").isEqualTo(2);

    List<String> rows = database.queryForList(
        "select concat_ws(' ', id, code, product) from orders join parcel on order_id = id order by id", String.class);
    assertThat(rows).hasSize(1501).startsWith("1 P-00000001 tea");
    assertThat(rows.subList(1, 1501))
        .isEqualTo(IntStream.rangeClosed(2, 1501).mapToObj(n -> "%d P-%08d product %d".formatted(n, n, n)).toList());
  }
}
