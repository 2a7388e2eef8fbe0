package io.github.idraft;

import io.grpc.ChannelCredentials;
import io.grpc.InsecureChannelCredentials;
import io.grpc.TlsChannelCredentials;
import java.io.ByteArrayInputStream;
import java.io.IOException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.security.cert.CertificateException;
import java.security.cert.CertificateFactory;
import java.time.Duration;
import java.util.Arrays;
import java.util.List;
import java.util.concurrent.TimeUnit;

/**
 * A client of one idraft cluster. Make one and share it: it is safe for concurrent use.
 *
 * <pre>{@code
 * try (var client = IdraftClient.builder().endpoints("127.0.0.1:7400").build()) {
 *   long id = client.sequence("orders").next();
 * }
 * }</pre>
 */
public final class IdraftClient implements AutoCloseable {
  private final Scheduler scheduler;
  private final Failover failover;
  private final Handles handles;

  IdraftClient(List<Node> nodes, Settings settings, Scheduler scheduler, int maxHandles) {
    this.scheduler = scheduler;
    failover = new Failover(nodes, scheduler);
    handles = new Handles(maxHandles, settings, failover, scheduler);
  }

  public static Builder builder() {
    return new Builder();
  }

  /** Returns the handle on a sequence, without a call to the cluster. It is cheap enough to do for each ID. */
  public Sequence sequence(String name) {
    return handles.get(name);
  }

  /** Ends the connections, and the calls under way. The IDs that the client still holds are never issued. */
  @Override
  public void close() {
    // First, so that no caller opens another block once its runway has been dropped.
    failover.close();
    scheduler.close();
    handles.dropRunways();
  }

  /** The settings of a client. Each method throws {@link InvalidException} at once for a bad argument. */
  public static final class Builder {
    private List<Endpoint> endpoints = List.of();
    private String token;
    private ChannelCredentials credentials;
    private Duration timeout = Duration.ofSeconds(10);
    private Duration runway = Duration.ofMinutes(1);

    private Builder() {}

    /** Sets the nodes' gRPC addresses, each as HOST:PORT. The client connects to no others. */
    public Builder endpoints(String... endpoints) {
      this.endpoints = Arrays.stream(endpoints)
          .map(endpoint -> Endpoint.parse(Arguments.text("endpoint", endpoint)))
          .distinct()
          .toList();
      return this;
    }

    /** Sets the token, or none for null. The byte order mark and the white space of a token's file are ignored. */
    public Builder token(String token) {
      String secret = token == null ? null : token.replaceFirst("^\uFEFF", "").strip();
      if (secret != null && !secret.matches("[ -~]+")) {
        throw new InvalidException("the token must be one line of printable ASCII, and not empty");
      }
      this.token = secret;
      return this;
    }

    /** Turns TLS on. Unless {@link #trustedCertificates} names others, it trusts the CAs that the JVM does. */
    public Builder tls() {
      if (credentials == null) {
        credentials = TlsChannelCredentials.create();
      }
      return this;
    }

    /** Turns TLS on, and trusts only the CAs in this PEM file, which is read now. */
    public Builder trustedCertificates(Path file) {
      try {
        byte[] pem = Files.readAllBytes(file);
        // gRPC would report a bad file only later, and without its name.
        if (CertificateFactory.getInstance("X.509").generateCertificates(new ByteArrayInputStream(pem)).isEmpty()) {
          throw new CertificateException("the file has none");
        }
        credentials = TlsChannelCredentials.newBuilder().trustManager(new ByteArrayInputStream(pem)).build();
      } catch (IOException | CertificateException e) {
        throw new InvalidException(
            "cannot read certificates from " + file + ", which must be PEM in ASCII, with no byte order mark: " + e, e);
      }
      return this;
    }

    /** Sets how long a call may take, with its retries. The default is 10 seconds. */
    public Builder timeout(Duration timeout) {
      if (timeout == null || timeout.isNegative() || timeout.isZero()) {
        throw new InvalidException("the timeout must be above zero, not " + timeout);
      }
      this.timeout = timeout;
      return this;
    }

    /**
     * Sets how long the IDs held for a unique sequence should last at the recent demand. The default is a minute.
     * With zero the client holds none, which suits a short-lived program.
     */
    public Builder runway(Duration runway) {
      if (runway == null || runway.isNegative()) {
        throw new InvalidException("the runway must be zero or more, not " + runway);
      }
      this.runway = runway;
      return this;
    }

    /** Returns a client, which connects at its first call. */
    public IdraftClient build() {
      if (endpoints.isEmpty()) {
        throw new InvalidException("the client needs endpoints: the nodes' gRPC addresses, as in 127.0.0.1:7400");
      }
      ChannelCredentials transport = credentials != null ? credentials : InsecureChannelCredentials.create();
      List<Node> nodes = endpoints.stream().<Node>map(endpoint -> new GrpcNode(endpoint, transport, token)).toList();
      Settings settings = new Settings(TimeUnit.NANOSECONDS.convert(timeout), TimeUnit.NANOSECONDS.convert(runway));
      return new IdraftClient(nodes, settings, new Scheduler.Real(), Handles.MAX_RETAINED);
    }
  }
}
