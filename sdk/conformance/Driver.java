import io.github.idraft.BackwardsException;
import io.github.idraft.ExhaustedException;
import io.github.idraft.IdraftClient;
import io.github.idraft.Sequence;
import io.github.idraft.UnauthenticatedException;
import io.github.idraft.UnavailableException;
import java.io.BufferedReader;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.time.Duration;
import java.util.Arrays;
import java.util.Map;
import java.util.StringJoiner;

/**
 * Makes the calls of the conformance suite with the Java client. chaos/conformance/doc.go describes
 * the arguments and the lines.
 */
public final class Driver {
  private static final Map<Class<?>, String> REASONS =
      Map.of(
          UnavailableException.class, "unavailable",
          ExhaustedException.class, "exhausted",
          BackwardsException.class, "backwards",
          UnauthenticatedException.class, "unauthenticated");

  private Driver() {}

  /** Serves until standard input ends. */
  public static void main(String[] arguments) {
    try (IdraftClient client =
        IdraftClient.builder()
            .timeout(Duration.ofSeconds(Long.parseLong(arguments[0])))
            .token(arguments[1])
            .endpoints(Arrays.copyOfRange(arguments, 2, arguments.length))
            .build()) {
      new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8))
          .lines()
          .map(Call::parse)
          .forEach(call -> new Thread(() -> System.out.println(call.answer(client))).start());
    }
  }

  private record Call(
      String number,
      String method,
      String name,
      int count,
      String scope,
      String key,
      String shardKey) {

    static Call parse(String line) {
      String[] f = line.split("\t", -1);
      return new Call(f[0], f[1], f[2], Integer.parseInt(f[3]), f[4], f[5], f[6]);
    }

    String answer(IdraftClient client) {
      StringJoiner got = new StringJoiner(" ");
      try {
        Sequence sequence = client.sequence(name);
        take(scope.isEmpty() ? sequence : sequence.scope(scope), got);
        return String.join("\t", number, got.toString(), "", "");
      } catch (RuntimeException e) {
        String reason = REASONS.getOrDefault(e.getClass(), "unspecified");
        return String.join("\t", number, got.toString(), reason, e.toString().replace('\n', ' '));
      }
    }

    private void take(Sequence sequence, StringJoiner got) {
      if (method.equals("next_n")) {
        Arrays.stream(sequence.nextN(count)).mapToObj(Long::toString).forEach(got::add);
        return;
      }
      for (int i = 0; i < count; i++) {
        got.add(takeOne(sequence));
      }
    }

    private String takeOne(Sequence sequence) {
      if (method.equals("next_text")) {
        return key.isEmpty() ? sequence.nextText() : sequence.nextText(key);
      }
      if (!shardKey.isEmpty()) {
        return Long.toString(sequence.nextSharded(Long.parseLong(shardKey)));
      }
      return Long.toString(key.isEmpty() ? sequence.next() : sequence.next(key));
    }
  }
}
