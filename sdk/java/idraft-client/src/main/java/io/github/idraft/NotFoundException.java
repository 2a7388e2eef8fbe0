package io.github.idraft;

/** The sequence does not exist. */
public final class NotFoundException extends IdraftException {
  private static final long serialVersionUID = 1L;

  public NotFoundException(String message) {
    super(message);
  }
}
