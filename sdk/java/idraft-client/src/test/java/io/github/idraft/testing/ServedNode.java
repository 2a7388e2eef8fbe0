package io.github.idraft.testing;

import java.io.IOException;
import java.lang.ProcessBuilder.Redirect;
import java.net.InetAddress;
import java.net.ServerSocket;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;

/** A cluster of one {@code idraft serve}, which asks for tokens and speaks gRPC over TLS. Its Redis port is plain. */
public final class ServedNode implements AutoCloseable {
  private static final String HOST = "127.0.0.1";

  private final Path dir;
  private final int port;
  private final int redisPort;
  private final ProcessBuilder serve;
  private Process process;

  public ServedNode(Path dir) throws IOException {
    this.dir = dir;
    IdraftCommand.run(List.of("cert", "create", "--dir", dir.toString(), HOST));
    Files.writeString(dir.resolve("admin.token"), "the-admin-token-of-this-test");
    try (ServerSocket grpc = free(); ServerSocket peer = free(); ServerSocket http = free();
        ServerSocket redis = free()) {
      port = grpc.getLocalPort();
      redisPort = redis.getLocalPort();
      serve = IdraftCommand.builder(List.of("serve", "--name", "n1", "--data", file("data"), "--log-level", "error",
          "--listen", endpoint(), "--peer-listen", HOST + ":" + peer.getLocalPort(),
          "--http-listen", HOST + ":" + http.getLocalPort(), "--redis-listen", HOST + ":" + redisPort,
          "--tls-ca", ca().toString(), "--tls-cert", file(HOST + ".pem"), "--tls-key", file(HOST + "-key.pem"),
          "--plaintext", "redis", "--admin-token-file", file("admin.token"))).redirectError(Redirect.INHERIT);
    }
    process = serve.start();
    try {
      admin("cluster", "init");
    } catch (IOException e) {
      close();
      throw e;
    }
  }

  private static ServerSocket free() throws IOException {
    return new ServerSocket(0, 1, InetAddress.getByName(HOST));
  }

  private String file(String name) {
    return dir.resolve(name).toString();
  }

  public String endpoint() {
    return HOST + ":" + port;
  }

  public int redisPort() {
    return redisPort;
  }

  public Path ca() {
    return dir.resolve("ca.pem");
  }

  /** Runs a command with the admin's token, and returns what it printed. It waits for a node that is starting. */
  public String admin(String... arguments) throws IOException {
    List<String> command = new ArrayList<>(List.of(arguments));
    command.addAll(List.of("--endpoints", endpoint(), "--tls-ca", ca().toString(),
        "--token-file", file("admin.token"), "--timeout", "1m"));
    return IdraftCommand.run(command);
  }

  /** Kills the node, starts it again on the same ports and data, and waits until it leads. */
  public void restart() throws IOException {
    close();
    process = serve.start();
    admin("sequence", "list");
  }

  @Override
  public void close() {
    process.destroyForcibly().onExit().join();
  }
}
