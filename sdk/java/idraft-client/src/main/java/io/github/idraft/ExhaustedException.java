package io.github.idraft;

/** The sequence has too few IDs left. */
public final class ExhaustedException extends IdraftException {
  private static final long serialVersionUID = 1L;

  public ExhaustedException(String message) {
    super(message);
  }
}
