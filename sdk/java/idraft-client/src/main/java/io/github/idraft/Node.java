package io.github.idraft;

import io.github.idraft.v1.DrawRequest;
import io.github.idraft.v1.DrawResponse;

/** The connection to one node. */
interface Node {
  /** Returns the node's address as the user gave it. */
  String endpoint();

  /** Starts one attempt. A reply that comes after the timeout is never read. */
  Call<DrawResponse> draw(DrawRequest request, long timeoutNanos);

  /** Starts a read that takes no ID. The leader runs a quorum round before it answers or refuses. */
  Call<?> ping(String sequence, long timeoutNanos);

  void close();

  /** A call under way. An interrupt ends each wait for it, and keeps the thread's flag. */
  interface Call<T> extends AutoCloseable {
    /** Waits up to that long, and tells whether {@link #result} would return or throw at once. */
    boolean await(long nanos);

    /**
     * Waits for the reply.
     *
     * @throws NoAnswer if the call ended without a verdict of the cluster
     * @throws IdraftException if the cluster refused
     */
    T result() throws NoAnswer;

    /** Cancels the call, unless it has ended. */
    @Override
    void close();
  }

  /** An attempt that is repeated on the next node. Unless the node is too old, its outcome is unknown. */
  final class NoAnswer extends Exception {
    private static final long serialVersionUID = 1L;

    /** How an attempt failed. A later kind tells the user more. */
    enum Kind { TIMEOUT, CONNECTION, TLS, TOO_OLD, SERVER }

    private final Kind kind;

    NoAnswer(Kind kind, String endpoint, String message, Throwable cause) {
      super(endpoint + ": " + message, cause);
      this.kind = kind;
    }

    Kind kind() {
      return kind;
    }
  }
}
