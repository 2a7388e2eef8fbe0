package io.github.idraft;

/** The token is missing, unknown or revoked. */
public final class UnauthenticatedException extends IdraftException {
  private static final long serialVersionUID = 1L;

  public UnauthenticatedException(String message) {
    super(message);
  }
}
