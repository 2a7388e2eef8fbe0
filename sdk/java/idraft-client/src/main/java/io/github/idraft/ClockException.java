package io.github.idraft;

/** A clock keeps the cluster from minting IDs that carry their time. */
public final class ClockException extends IdraftException {
  private static final long serialVersionUID = 1L;

  public ClockException(String message) {
    super(message);
  }
}
