package io.github.idraft;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.grpc.LoadBalancerProvider;
import io.grpc.LoadBalancerRegistry;
import io.grpc.NameResolverProvider;
import io.grpc.NameResolverRegistry;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.time.Duration;
import org.assertj.core.api.ThrowableAssert.ThrowingCallable;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.io.TempDir;
import org.junit.jupiter.params.ParameterizedTest;
import org.junit.jupiter.params.provider.ValueSource;

class ArgumentsTest {
  private static void assertInvalid(ThrowingCallable call, String cause) {
    assertThatThrownBy(call).isInstanceOf(InvalidException.class).hasMessageContaining(cause);
  }

  @ParameterizedTest
  @ValueSource(strings = {"localhost", "http://127.0.0.1:7402", "a:1,b:2", "::1:7400", "a:0", "a:65536", "a_b:7400"})
  void anEndpointIsAHostAndAPort(String endpoint) {
    assertInvalid(() -> IdraftClient.builder().endpoints(endpoint), "HOST:PORT");
  }

  @ParameterizedTest
  @ValueSource(strings = {"127.0.0.1:7400", " localhost:7400\r\n", "[::1]:7400"})
  void aClientIsBuiltWithoutConnecting(String endpoint) {
    assertThat(Endpoint.parse(endpoint)).hasToString(endpoint.strip());
    IdraftClient.builder().endpoints(endpoint).build().close();
  }

  @Test
  void theBuilderRefusesBadSettings(@TempDir Path dir) throws IOException {
    IdraftClient.Builder builder = IdraftClient.builder();
    assertInvalid(builder::build, "endpoints");
    assertInvalid(() -> builder.timeout(Duration.ZERO), "timeout");
    assertInvalid(() -> builder.runway(Duration.ofSeconds(-1)), "runway");
    assertInvalid(() -> builder.token(" \n"), "token");
    assertThatThrownBy(() -> builder.token("secret\nmore")).hasMessageContaining("one line")
        .hasMessageNotContaining("secret");
    assertInvalid(() -> builder.trustedCertificates(dir.resolve("missing.pem")), "missing.pem");
    Path empty = Files.createFile(dir.resolve("empty.pem"));
    assertInvalid(() -> builder.trustedCertificates(empty), "empty.pem");
  }

  @Test
  void aJarThatLostGrpcsServiceFilesIsToldToMergeThem() {
    IdraftClient.Builder builder = IdraftClient.builder().endpoints("127.0.0.1:1");
    LoadBalancerRegistry balancers = LoadBalancerRegistry.getDefaultRegistry();
    LoadBalancerProvider pickFirst = balancers.getProvider("pick_first");
    balancers.deregister(pickFirst);
    try {
      assertInvalid(builder::build, "ServicesResourceTransformer");
    } finally {
      balancers.register(pickFirst);
    }
    NameResolverRegistry resolvers = NameResolverRegistry.getDefaultRegistry();
    NameResolverProvider dns = resolvers.getProviderForScheme("dns");
    resolvers.deregister(dns);
    try {
      assertInvalid(builder::build, "ServicesResourceTransformer");
    } finally {
      resolvers.register(dns);
    }
  }

  @Test
  void aBadCallNeverReachesTheCluster() {
    FakeCluster cluster = new FakeCluster();
    IdraftClient client = cluster.client();
    Sequence orders = client.sequence("orders");
    assertInvalid(() -> client.sequence(null), "sequence");
    assertInvalid(() -> client.sequence(""), "sequence");
    assertInvalid(() -> orders.scope(""), "scope");
    assertInvalid(() -> orders.scope("😀".substring(0, 1)), "surrogate");
    assertInvalid(() -> orders.on(null), "date");
    assertInvalid(() -> orders.next(""), "key");
    assertInvalid(() -> orders.nextText(null), "key");
    assertInvalid(() -> orders.nextN(0), "count");
    assertInvalid(() -> orders.nextN(100_001), "count");
    assertInvalid(() -> orders.nextSharded(-1), "shard key");
    assertThat(cluster.attempts).isEmpty();
  }
}
