package io.github.idraft;

/**
 * A call has failed. There is a subclass for each reason; this class itself stands for a fault in the server.
 *
 * <p>A refusal describes the call's last attempt. An earlier one may have been granted IDs, which stay unused.
 */
public class IdraftException extends RuntimeException {
  private static final long serialVersionUID = 1L;

  public IdraftException(String message) {
    super(message);
  }

  public IdraftException(String message, Throwable cause) {
    super(message, cause);
  }
}
