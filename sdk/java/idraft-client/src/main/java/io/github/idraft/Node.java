package io.github.idraft;

import io.github.idraft.v1.DrawRequest;
import io.github.idraft.v1.DrawResponse;

/** The connection to one node. */
interface Node {
  /** Returns the node's address as the user gave it. */
  String endpoint();

  /**
   * Makes one attempt. A reply that comes after the timeout is never read.
   *
   * @throws NoAnswer if the attempt ended without a verdict of the cluster
   * @throws IdraftException if the cluster refused
   */
  DrawResponse draw(DrawRequest request, long timeoutNanos) throws NoAnswer;

  void close();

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
