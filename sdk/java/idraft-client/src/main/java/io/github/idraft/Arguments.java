package io.github.idraft;

/** Refuses the arguments that would mean something else on the wire. The cluster checks the rest. */
final class Arguments {
  private Arguments() {}

  static String text(String what, String text) {
    if (text == null || text.isEmpty()) {
      throw new InvalidException("the " + what + " must not be " + (text == null ? "null" : "empty"));
    }
    // Half of a surrogate pair would be sent as "?", so that two keys or scopes could become one.
    for (int i = 0; i < text.length(); i = text.offsetByCodePoints(i, 1)) {
      if (Character.getType(text.codePointAt(i)) == Character.SURROGATE) {
        throw new InvalidException("the " + what + " is not valid Unicode: it has half of a surrogate pair");
      }
    }
    return text;
  }

  static long shardKey(long shardKey) {
    if (shardKey < 0) {
      throw new InvalidException("the shard key must be 0 or more, not " + shardKey);
    }
    return shardKey;
  }
}
