package io.github.idraft;

/** An argument is malformed or out of bounds, or does not suit the sequence. */
public final class InvalidException extends IdraftException {
  private static final long serialVersionUID = 1L;

  public InvalidException(String message) {
    super(message);
  }

  public InvalidException(String message, Throwable cause) {
    super(message, cause);
  }
}
