package io.github.idraft.cosid;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.github.idraft.testing.NeedsIdraft;
import io.github.idraft.testing.ServedNode;
import java.io.IOException;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.Collections;
import java.util.List;
import java.util.concurrent.Callable;
import java.util.concurrent.CopyOnWriteArrayList;
import java.util.concurrent.ExecutorService;
import java.util.concurrent.Executors;
import java.util.concurrent.Future;
import java.util.stream.Stream;
import me.ahoo.cosid.segment.IdSegmentDistributor;
import me.ahoo.cosid.segment.IdSegmentDistributorDefinition;
import me.ahoo.cosid.segment.SegmentChainId;
import me.ahoo.cosid.spring.redis.SpringRedisIdSegmentDistributorFactory;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.AfterEach;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.extension.ExtendWith;
import org.junit.jupiter.api.io.TempDir;
import org.springframework.data.redis.connection.RedisStandaloneConfiguration;
import org.springframework.data.redis.connection.lettuce.LettuceConnectionFactory;
import org.springframework.data.redis.core.StringRedisTemplate;

/** CosId's own Redis distributor, made as its Spring Boot starter makes it, with a node in the place of Redis. */
@ExtendWith(NeedsIdraft.class)
class CosIdTest {
  private static final int STEP = 100;

  private static ServedNode node;
  private static String adminToken;
  private static String allocateToken;

  private final List<LettuceConnectionFactory> connections = new CopyOnWriteArrayList<>();

  @BeforeAll
  static void start(@TempDir Path dir) throws IOException {
    node = new ServedNode(dir);
    adminToken = node.admin("token", "create", "operator", "--role", "admin").strip();
    allocateToken = node.admin("token", "create", "shop", "--role", "allocate").strip();
  }

  @AfterEach
  void disconnect() {
    connections.forEach(LettuceConnectionFactory::destroy);
  }

  @AfterAll
  static void stop() {
    node.close();
  }

  /** Returns the distributor of one more instance of an application, with a connection of its own. */
  private IdSegmentDistributor distributor(String token, String name, long offset) {
    RedisStandaloneConfiguration redis = new RedisStandaloneConfiguration("127.0.0.1", node.redisPort());
    redis.setPassword(token);
    LettuceConnectionFactory connection = new LettuceConnectionFactory(redis);
    connections.add(connection);
    connection.start();
    return new SpringRedisIdSegmentDistributorFactory(new StringRedisTemplate(connection))
        .create(new IdSegmentDistributorDefinition("shop", name, offset, STEP));
  }

  private static List<Long> generate(IdSegmentDistributor distributor, int count) {
    try (SegmentChainId chain = new SegmentChainId(distributor)) {
      return Stream.generate(chain::generate).limit(count).toList();
    }
  }

  @Test
  void severalInstancesAtOnceNeverOverlap() throws Exception {
    node.admin("sequence", "create", "cosid:{shop.orders}.adder", "--mode", "ordered");
    Callable<List<Long>> instance = () -> generate(distributor(allocateToken, "orders", 0), 50 * STEP);
    List<Long> all = new ArrayList<>();
    ExecutorService threads = Executors.newCachedThreadPool();
    try {
      for (Future<List<Long>> ids : threads.invokeAll(Collections.nCopies(4, instance))) {
        assertThat(ids.get()).isSorted();
        all.addAll(ids.get());
      }
    } finally {
      threads.shutdownNow();
    }
    assertThat(all).hasSize(4 * 50 * STEP).doesNotHaveDuplicates().contains(1L);
    assertThat(Long.parseLong(node.admin("next", "cosid:{shop.orders}.adder").strip()))
        .isGreaterThan(Collections.max(all));
  }

  @Test
  void anOffsetAppliesOnceAndRestartsRepeatNothing() throws IOException {
    // Above 2^53, where a double would round.
    long offset = 9_007_199_254_740_993L;
    List<Long> first = generate(distributor(adminToken, "users", offset), 3 * STEP);
    assertThat(first).startsWith(offset + 1, offset + 2);

    IdSegmentDistributor restarted = distributor(allocateToken, "users", offset);
    List<Long> second = generate(restarted, 3 * STEP);
    assertThat(second.get(0)).isGreaterThan(Collections.max(first));

    node.restart();
    assertThat(generate(restarted, 1).get(0)).isGreaterThan(Collections.max(second));
  }

  @Test
  void anAllocateTokenCannotStartACounterThatWasNotMovedIn() {
    assertThatThrownBy(() -> distributor(allocateToken, "forgotten", 0)).hasStackTraceContaining("NOPERM");
  }
}
