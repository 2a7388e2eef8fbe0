package io.github.idraft;

import static org.assertj.core.api.Assertions.assertThat;
import static org.assertj.core.api.Assertions.assertThatThrownBy;

import io.github.idraft.Node.NoAnswer;
import io.github.idraft.testing.NeedsIdraft;
import io.github.idraft.testing.ServedNode;
import io.github.idraft.v1.DrawRequest;
import io.grpc.ChannelCredentials;
import io.grpc.Context;
import io.grpc.InsecureChannelCredentials;
import io.grpc.Server;
import io.grpc.TlsChannelCredentials;
import io.grpc.netty.shaded.io.grpc.netty.NettyServerBuilder;
import java.io.IOException;
import java.net.InetSocketAddress;
import java.net.ProxySelector;
import java.nio.file.Path;
import java.time.Duration;
import java.util.HashSet;
import java.util.Set;
import org.junit.jupiter.api.AfterAll;
import org.junit.jupiter.api.BeforeAll;
import org.junit.jupiter.api.Test;
import org.junit.jupiter.api.extension.ExtendWith;
import org.junit.jupiter.api.io.TempDir;

/** TLS, tokens and the rest of the transport, on a real node. */
@ExtendWith(NeedsIdraft.class)
class ConnectionTest {
  private static final Duration PATIENCE = Duration.ofMinutes(1);

  private static ServedNode node;
  /** As it is in a file: with a line break at the end. */
  private static String token;

  @BeforeAll
  static void start(@TempDir Path dir) throws IOException {
    node = new ServedNode(dir);
    node.admin("sequence", "create", "shop.orders", "--mode", "ordered");
    node.admin("sequence", "create", "shop.carts");
    node.admin("sequence", "create", "payroll");
    token = node.admin("token", "create", "shop", "--role", "allocate", "--sequences", "shop.*");
  }

  @AfterAll
  static void stop() {
    node.close();
  }

  private static IdraftClient.Builder builder() {
    return IdraftClient.builder().endpoints(node.endpoint()).trustedCertificates(node.ca()).timeout(PATIENCE);
  }

  @Test
  void aTokenAsSavedInAFileAllowsItsSequencesOnly() {
    try (IdraftClient client = builder().token("\uFEFF" + token.replace("\n", "\r\n")).build()) {
      assertThat(client.sequence("shop.orders").next()).isPositive();
      assertThatThrownBy(client.sequence("payroll")::next).isInstanceOf(DeniedException.class);
    }
  }

  @Test
  void aMissingOrWrongTokenIsRefusedAndNotShown() {
    try (IdraftClient none = builder().build(); IdraftClient wrong = builder().token("wrong-secret").build()) {
      assertThatThrownBy(none.sequence("shop.orders")::next).isInstanceOf(UnauthenticatedException.class);
      assertThatThrownBy(wrong.sequence("shop.orders")::next).isInstanceOf(UnauthenticatedException.class)
          .hasMessageNotContaining("wrong-secret");
    }
  }

  @Test
  void anUntrustedNodeOrAMissingTlsIsNoAnswerAndSaysWhy() {
    assertNoAnswer(TlsChannelCredentials.create(), "CA is trusted");
    assertNoAnswer(InsecureChannelCredentials.create(), "whether it needs TLS");
  }

  private static void assertNoAnswer(ChannelCredentials credentials, String cause) {
    Node connection = new GrpcNode(Endpoint.parse(node.endpoint()), credentials, null);
    try {
      assertThatThrownBy(() -> connection.draw(DrawRequest.getDefaultInstance(), PATIENCE.toNanos()).result())
          .isInstanceOf(NoAnswer.class).hasMessageContaining(node.endpoint()).hasMessageContaining(cause);
    } finally {
      connection.close();
    }
  }

  @Test
  void goesOnAfterTheNodeIsKilledAndRestarted() throws IOException {
    try (IdraftClient client = builder().token(token).build()) {
      long before = client.sequence("shop.orders").next();
      node.restart();
      assertThat(client.sequence("shop.orders").next()).isGreaterThan(before);
    }
  }

  @Test
  void ignoresTheJvmsProxyAndTheCallersGrpcContext() {
    ProxySelector usual = ProxySelector.getDefault();
    // This port is ours, and is no proxy.
    ProxySelector.setDefault(ProxySelector.of(new InetSocketAddress("127.0.0.1", node.redisPort())));
    try (IdraftClient client = builder().token(token).build();
        Context.CancellableContext cancelled = Context.current().withCancellation()) {
      cancelled.cancel(null);
      cancelled.run(() -> assertThat(client.sequence("shop.orders").next()).isPositive());
    } finally {
      ProxySelector.setDefault(usual);
    }
  }

  @Test
  void startsOnlyDaemonThreads() {
    Set<Thread> before = Thread.getAllStackTraces().keySet();
    try (IdraftClient client = builder().token(token).build()) {
      // Far more than the least runway, so that a background refill starts.
      client.sequence("shop.carts").nextN(10_000);
      Set<Thread> started = new HashSet<>(Thread.getAllStackTraces().keySet());
      started.removeAll(before);
      assertThat(started).anyMatch(thread -> thread.getName().equals("idraft-refill")).allMatch(Thread::isDaemon);
    }
  }

  @Test
  void aServerWithoutDrawMustBeUpgraded() throws IOException {
    Server old = NettyServerBuilder.forAddress(new InetSocketAddress("127.0.0.1", 0)).build().start();
    try (IdraftClient client =
        IdraftClient.builder().endpoints("127.0.0.1:" + old.getPort()).timeout(PATIENCE).build()) {
      assertThatThrownBy(client.sequence("orders")::next).isInstanceOf(ConflictException.class)
          .hasMessageContaining("upgrade");
    } finally {
      old.shutdownNow();
    }
  }
}
