package io.github.idraft;

/** No leader answered in time, or the thread was interrupted. The outcome is unknown, and a retry is safe. */
public final class UnavailableException extends IdraftException {
  private static final long serialVersionUID = 1L;

  public UnavailableException(String message) {
    super(message);
  }

  public UnavailableException(String message, Throwable cause) {
    super(message, cause);
  }
}
