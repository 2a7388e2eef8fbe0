package io.github.idraft;

/** The request key was first used with another count. */
public final class KeyReusedException extends IdraftException {
  private static final long serialVersionUID = 1L;

  public KeyReusedException(String message) {
    super(message);
  }
}
