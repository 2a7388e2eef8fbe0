package io.github.idraft.testing;

import java.io.IOException;
import java.lang.ProcessBuilder.Redirect;
import java.nio.file.Files;
import java.nio.file.Path;
import java.util.List;
import java.util.regex.Matcher;
import java.util.regex.Pattern;

/** A cluster of {@code idraft dev}, on free ports, that keeps no data. */
public final class DevCluster implements AutoCloseable {
  private static final Pattern ENDPOINTS = Pattern.compile("\"endpoints\":\\[\"(.*?)\"]");

  private final Process process;
  private final List<String> endpoints;

  /** Starts that many nodes, with the sequences of this YAML text. */
  public DevCluster(int nodes, String sequences) throws IOException {
    Path file = Files.writeString(Files.createTempFile("idraft", ".yaml"), sequences);
    process = IdraftCommand.builder(List.of("dev", "--ephemeral", "--port", "0", "--nodes", Integer.toString(nodes),
        "--apply", file.toString(), "-o", "json")).redirectError(Redirect.INHERIT).start();
    String line = process.inputReader().readLine();
    Files.delete(file);
    Matcher ready = ENDPOINTS.matcher(String.valueOf(line));
    if (!ready.find()) {
      close();
      throw new IOException("idraft dev did not start; it printed " + line);
    }
    endpoints = List.of(ready.group(1).split("\",\""));
  }

  public List<String> endpoints() {
    return endpoints;
  }

  @Override
  public void close() {
    process.toHandle().destroy();
    process.onExit().join();
  }
}
