package io.github.idraft.spring;

import java.nio.file.Path;
import java.time.Duration;
import java.util.List;
import org.springframework.boot.context.properties.ConfigurationProperties;
import org.springframework.boot.context.properties.bind.DefaultValue;

/**
 * The settings of the idraft client.
 *
 * @param endpoints The nodes' gRPC addresses, each as HOST:PORT.
 * @param token The token, if the cluster asks for one.
 * @param tls Whether to use TLS, trusting the CAs that the JVM does.
 * @param trustedCertificates A PEM file with the only CAs to trust. It turns TLS on.
 * @param timeout How long a call may take, with its retries.
 * @param runway How long the IDs held for a unique sequence should last. With 0 the client holds none.
 */
@ConfigurationProperties("idraft")
public record IdraftProperties(
    @DefaultValue List<String> endpoints,
    String token,
    boolean tls,
    Path trustedCertificates,
    @DefaultValue("10s") Duration timeout,
    @DefaultValue("1m") Duration runway) {

  /** Leaves the token out. */
  @Override
  public String toString() {
    return "IdraftProperties" + endpoints;
  }
}
