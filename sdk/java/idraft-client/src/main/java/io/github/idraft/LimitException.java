package io.github.idraft;

/** The token's rate or share is used up, or a queue or table is full. */
public final class LimitException extends IdraftException {
  private static final long serialVersionUID = 1L;

  public LimitException(String message) {
    super(message);
  }
}
