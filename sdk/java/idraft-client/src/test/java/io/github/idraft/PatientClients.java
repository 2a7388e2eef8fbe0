package io.github.idraft;

import io.github.idraft.testing.DevCluster;
import io.github.idraft.v1.DrawRequest;
import io.github.idraft.v1.DrawResponse;
import io.grpc.InsecureChannelCredentials;
import java.time.Duration;
import java.util.List;

/**
 * Clients for tests that expect exact IDs of a real cluster. They give each attempt a minute, since one that timed out
 * on a busy machine could leave a gap.
 */
public final class PatientClients {
  private static final Duration MINUTE = Duration.ofMinutes(1);

  private PatientClients() {}

  public static IdraftClient buffered(DevCluster cluster) {
    return of(cluster, MINUTE);
  }

  static IdraftClient unbuffered(DevCluster cluster) {
    return of(cluster, Duration.ZERO);
  }

  private static IdraftClient of(DevCluster cluster, Duration runway) {
    List<Node> nodes = cluster.endpoints().stream()
        .map(endpoint -> new GrpcNode(Endpoint.parse(endpoint), InsecureChannelCredentials.create(), null))
        .<Node>map(PatientNode::new)
        .toList();
    Settings settings = new Settings(MINUTE.toNanos(), runway.toNanos());
    return new IdraftClient(nodes, settings, new Scheduler.Real(), Handles.MAX_RETAINED);
  }

  private record PatientNode(Node node) implements Node {
    @Override
    public String endpoint() {
      return node.endpoint();
    }

    @Override
    public Call<DrawResponse> draw(DrawRequest request, long timeoutNanos) {
      return node.draw(request, MINUTE.toNanos());
    }

    /** A ping that fails at once proves nothing, so no attempt is given up early. */
    @Override
    public Call<?> ping(String sequence, long timeoutNanos) {
      return node.ping(sequence, 0);
    }

    @Override
    public void close() {
      node.close();
    }
  }
}
