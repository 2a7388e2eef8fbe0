package io.github.idraft.testing;

import java.io.File;
import java.io.IOException;
import java.nio.charset.StandardCharsets;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.ArrayList;
import java.util.List;
import java.util.Optional;
import java.util.stream.Stream;

/** The idraft program: the file that IDRAFT_BIN names, or else the one on the PATH. */
public final class IdraftCommand {
  static final String MISSING = "needs idraft on the PATH, or its path in IDRAFT_BIN";

  private IdraftCommand() {}

  static Optional<String> find() {
    return Optional.ofNullable(System.getenv("IDRAFT_BIN"))
        .or(() -> Stream.of(System.getenv("PATH").split(File.pathSeparator))
            .map(dir -> Path.of(dir, "idraft"))
            .filter(file -> Files.isRegularFile(file) && Files.isExecutable(file))
            .map(Path::toString)
            .findFirst());
  }

  /** Prepares a command that no variable of the user's points at another cluster. */
  static ProcessBuilder builder(List<String> arguments) {
    List<String> command = new ArrayList<>(arguments);
    command.add(0, find().orElseThrow(() -> new IllegalStateException(MISSING)));
    ProcessBuilder builder = new ProcessBuilder(command);
    builder.environment().keySet().removeIf(name -> name.startsWith("IDRAFT_"));
    return builder;
  }

  /** Runs a command that must succeed, and returns what it printed on standard output. */
  static String run(List<String> arguments) throws IOException {
    Process process = builder(arguments).start();
    String output = new String(process.getInputStream().readAllBytes(), StandardCharsets.UTF_8);
    String errors = new String(process.getErrorStream().readAllBytes(), StandardCharsets.UTF_8);
    if (process.onExit().join().exitValue() != 0) {
      throw new IOException("idraft " + arguments + " failed: " + errors);
    }
    return output;
  }
}
