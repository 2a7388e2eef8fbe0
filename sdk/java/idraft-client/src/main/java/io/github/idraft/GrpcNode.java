package io.github.idraft;

import com.google.protobuf.Any;
import com.google.protobuf.InvalidProtocolBufferException;
import io.github.idraft.Node.NoAnswer.Kind;
import io.github.idraft.v1.DrawRequest;
import io.github.idraft.v1.DrawResponse;
import io.github.idraft.v1.Error;
import io.github.idraft.v1.IDServiceGrpc;
import io.github.idraft.v1.PeekRequest;
import io.grpc.ChannelCredentials;
import io.grpc.ConnectivityState;
import io.grpc.Context;
import io.grpc.Grpc;
import io.grpc.LoadBalancerRegistry;
import io.grpc.ManagedChannel;
import io.grpc.Metadata;
import io.grpc.NameResolverRegistry;
import io.grpc.Status;
import io.grpc.StatusRuntimeException;
import io.grpc.protobuf.StatusProto;
import io.grpc.stub.MetadataUtils;
import java.util.Optional;
import java.util.concurrent.ExecutionException;
import java.util.concurrent.Future;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.TimeoutException;
import java.util.function.Function;
import javax.net.ssl.SSLException;

/** A node that is reached by gRPC. It turns each failed call into a refusal or a {@link NoAnswer}. */
final class GrpcNode implements Node {
  private static final Metadata.Key<String> AUTHORIZATION =
      Metadata.Key.of("authorization", Metadata.ASCII_STRING_MARSHALLER);
  private static final int MAX_REPLY_BYTES = 16 << 20;

  private final Endpoint endpoint;
  private final ManagedChannel channel;
  private final IDServiceGrpc.IDServiceFutureStub stub;
  private volatile long lastReconnect = System.nanoTime();

  /** Connects at the first call. The token may be null. */
  GrpcNode(Endpoint endpoint, ChannelCredentials credentials, String token) {
    checkServiceFiles();
    this.endpoint = endpoint;
    channel = Grpc.newChannelBuilderForAddress(endpoint.host(), endpoint.port(), credentials)
        .proxyDetector(address -> null)
        .disableServiceConfigLookUp()
        .disableRetry()
        .maxInboundMessageSize(MAX_REPLY_BYTES)
        // Only a new connection gets away from a frozen node behind a load balancer.
        .keepAliveTime(Timeouts.KEEPALIVE, TimeUnit.NANOSECONDS)
        .keepAliveTimeout(Timeouts.KEEPALIVE / 2, TimeUnit.NANOSECONDS)
        .build();
    Metadata headers = new Metadata();
    if (token != null) {
      headers.put(AUTHORIZATION, "Bearer " + token);
    }
    // Completing a future only wakes its caller, which is not worth a handover to another thread.
    stub = IDServiceGrpc.newFutureStub(channel).withExecutor(Runnable::run)
        .withInterceptors(MetadataUtils.newAttachHeadersInterceptor(headers));
  }

  /**
   * gRPC's jars list their providers in files of the same names, of which a fat jar keeps only the first by default.
   * That loses the default load balancer, or the DNS resolver, which leaves the one for Unix sockets.
   */
  private static void checkServiceFiles() {
    if (LoadBalancerRegistry.getDefaultRegistry().getProvider("pick_first") == null
        || NameResolverRegistry.getDefaultRegistry().asFactory().getDefaultScheme().equals("unix")) {
      throw new InvalidException("this jar has lost some of gRPC's files in META-INF/services; merge them, with"
          + " ServicesResourceTransformer in maven-shade-plugin or mergeServiceFiles() in Gradle's Shadow");
    }
  }

  @Override
  public String endpoint() {
    return endpoint.toString();
  }

  @Override
  public Call<DrawResponse> draw(DrawRequest request, long timeoutNanos) {
    return start(timeoutNanos, bounded -> bounded.draw(request));
  }

  @Override
  public Call<?> ping(String sequence, long timeoutNanos) {
    return start(timeoutNanos, bounded -> bounded.peek(PeekRequest.newBuilder().setSequence(sequence).build()));
  }

  private <T> Call<T> start(long timeoutNanos, Function<IDServiceGrpc.IDServiceFutureStub, Future<T>> method) {
    capReconnectBackoff();
    // The caller may be serving a gRPC call of its own, whose cancellation must not count against this node.
    Context detached = Context.current().fork();
    Context previous = detached.attach();
    try {
      return new GrpcCall<>(method.apply(stub.withDeadlineAfter(timeoutNanos, TimeUnit.NANOSECONDS)));
    } finally {
      detached.detach(previous);
    }
  }

  /** gRPC waits up to two minutes between attempts to connect, and has no setting for that. */
  private void capReconnectBackoff() {
    if (channel.getState(false) == ConnectivityState.TRANSIENT_FAILURE
        && System.nanoTime() - lastReconnect >= Timeouts.RECONNECT) {
      lastReconnect = System.nanoTime();
      channel.resetConnectBackoff();
    }
  }

  /** A refusal carries idraft's own error. Any other status may come from a proxy or from gRPC, and proves nothing. */
  private IdraftException refusal(StatusRuntimeException e) throws NoAnswer {
    if (e.getStatus().getCode() == Status.Code.UNIMPLEMENTED) {
      throw new NoAnswer(Kind.TOO_OLD, endpoint(), "the node or its leader does not know the call Draw", e);
    }
    Error error = errorIn(e).orElseThrow(() -> transportFailure(e));
    String message = error.getMessage();
    return switch (error.getReason()) {
      case REASON_UNAVAILABLE -> throw new NoAnswer(Kind.SERVER, endpoint(), message, null);
      case REASON_INVALID -> new InvalidException(message);
      case REASON_NOT_FOUND -> new NotFoundException(message);
      case REASON_CONFLICT -> new ConflictException(message);
      case REASON_EXHAUSTED -> new ExhaustedException(message);
      case REASON_KEY_REUSED -> new KeyReusedException(message);
      case REASON_BACKWARDS -> new BackwardsException(message);
      case REASON_LIMIT -> new LimitException(message);
      case REASON_CLOCK -> new ClockException(message);
      case REASON_UNAUTHENTICATED -> new UnauthenticatedException(message);
      case REASON_DENIED -> new DeniedException(message);
      default -> new IdraftException(message);
    };
  }

  private static Optional<Error> errorIn(StatusRuntimeException e) {
    try {
      for (Any detail : StatusProto.fromThrowable(e).getDetailsList()) {
        if (detail.is(Error.class)) {
          return Optional.of(detail.unpack(Error.class));
        }
      }
      return Optional.empty();
    } catch (InvalidProtocolBufferException | IllegalArgumentException malformed) {
      return Optional.empty();
    }
  }

  private NoAnswer transportFailure(StatusRuntimeException e) {
    if (e.getStatus().getCode() == Status.Code.DEADLINE_EXCEEDED) {
      return new NoAnswer(Kind.TIMEOUT, endpoint(), "no reply in time", e);
    }
    Throwable root = e;
    boolean tls = false;
    while (root.getCause() != null) {
      root = root.getCause();
      tls |= root instanceof SSLException;
    }
    if (tls) {
      return new NoAnswer(Kind.TLS, endpoint(),
          "TLS failed (check that the node uses it on this port, and that its CA is trusted): " + root.getMessage(), e);
    }
    return new NoAnswer(Kind.CONNECTION, endpoint(),
        "the connection failed (check that this is a node's gRPC port, and whether it needs TLS): " + root.getMessage(),
        e);
  }

  @Override
  public void close() {
    channel.shutdownNow();
  }

  private final class GrpcCall<T> implements Call<T> {
    private final Future<T> reply;

    GrpcCall(Future<T> reply) {
      this.reply = reply;
    }

    @Override
    public boolean await(long nanos) {
      try {
        reply.get(nanos, TimeUnit.NANOSECONDS);
        return true;
      } catch (InterruptedException e) {
        Thread.currentThread().interrupt();
        return true;
      } catch (ExecutionException | TimeoutException e) {
        return reply.isDone();
      }
    }

    @Override
    public T result() throws NoAnswer {
      try {
        return reply.get();
      } catch (InterruptedException e) {
        Thread.currentThread().interrupt();
        throw new NoAnswer(Kind.TIMEOUT, endpoint(), "interrupted", e);
      } catch (ExecutionException e) {
        throw refusal(Status.fromThrowable(e).asRuntimeException(Status.trailersFromThrowable(e)));
      }
    }

    @Override
    public void close() {
      reply.cancel(true);
    }
  }
}
