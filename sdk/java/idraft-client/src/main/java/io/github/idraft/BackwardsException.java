package io.github.idraft;

/** The cluster is behind what this client has seen, so it may repeat IDs. An operator must look at it. */
public final class BackwardsException extends IdraftException {
  private static final long serialVersionUID = 1L;

  public BackwardsException(String message) {
    super(message);
  }
}
