package io.github.idraft;

/** The token does not allow this call. */
public final class DeniedException extends IdraftException {
  private static final long serialVersionUID = 1L;

  public DeniedException(String message) {
    super(message);
  }
}
