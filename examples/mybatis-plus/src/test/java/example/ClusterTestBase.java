package example;

import java.io.File;
import java.io.IOException;
import java.lang.ProcessBuilder.Redirect;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.stream.Stream;
import org.junit.jupiter.api.AfterAll;
import org.springframework.boot.json.BasicJsonParser;
import org.springframework.test.context.DynamicPropertyRegistry;
import org.springframework.test.context.DynamicPropertySource;
import org.springframework.test.context.TestPropertySource;

/** Gives a test class a cluster of its own. The tables are temporary, so it leaves nothing in the database. */
@TestPropertySource(properties = {
    "spring.datasource.hikari.schema=pg_temp",
    "spring.datasource.hikari.maximum-pool-size=1",
})
abstract class ClusterTestBase {
  static final String NEEDS =
      "needs idraft on the PATH or in IDRAFT_BIN, and PostgreSQL: run pg_virtualenv -t mvn test";

  private static Process cluster;

  static boolean canRun() {
    boolean hasIdraft = System.getenv("IDRAFT_BIN") != null
        || Stream.of(System.getenv("PATH").split(File.pathSeparator))
            .map(dir -> Path.of(dir, "idraft"))
            .anyMatch(file -> Files.isRegularFile(file) && Files.isExecutable(file));
    return hasIdraft && System.getenv("PGHOST") != null || "true".equals(System.getenv("CI"));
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
}
