package io.github.idraft;

/** The cluster's present state forbids the call. */
public final class ConflictException extends IdraftException {
  private static final long serialVersionUID = 1L;

  public ConflictException(String message) {
    super(message);
  }
}
