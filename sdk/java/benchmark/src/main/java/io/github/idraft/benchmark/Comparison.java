package io.github.idraft.benchmark;

import io.github.idraft.testing.DevCluster;
import java.io.IOException;
import java.util.Collection;
import org.openjdk.jmh.profile.GCProfiler;
import org.openjdk.jmh.results.RunResult;
import org.openjdk.jmh.runner.Runner;
import org.openjdk.jmh.runner.RunnerException;
import org.openjdk.jmh.runner.options.CommandLineOptionException;
import org.openjdk.jmh.runner.options.CommandLineOptions;
import org.openjdk.jmh.runner.options.OptionsBuilder;

/** Starts a cluster of three nodes, makes one run of {@link NextBenchmark}, and prints the ratios. */
public final class Comparison {
  private Comparison() {}

  /** Takes JMH's options, such as {@code -f 1 -i 1}. */
  public static void main(String[] args) throws IOException, CommandLineOptionException, RunnerException {
    Collection<RunResult> results;
    try (DevCluster cluster = new DevCluster(3, "sequences: [{name: orders}]")) {
      results = new Runner(new OptionsBuilder()
          .parent(new CommandLineOptions(args))
          .param("endpoints", String.join(",", cluster.endpoints()))
          .addProfiler(GCProfiler.class)
          .shouldFailOnError(true)
          .build()).run();
    }
    System.out.printf("%n%-12s %16s %16s %6s %14s%n", "", "idraft, M IDs/s", "CosId, M IDs/s", "ratio", "idraft, B/ID");
    print("one thread", find(results, "oneThreadIdraft"), find(results, "oneThreadCosId"));
    print("two threads", find(results, "twoThreadsIdraft"), find(results, "twoThreadsCosId"));
  }

  private static RunResult find(Collection<RunResult> results, String method) {
    return results.stream().filter(run -> run.getPrimaryResult().getLabel().equals(method)).findFirst().orElseThrow();
  }

  private static void print(String title, RunResult idraft, RunResult cosId) {
    double ours = idraft.getPrimaryResult().getScore();
    double theirs = cosId.getPrimaryResult().getScore();
    double bytes = idraft.getSecondaryResults().get("gc.alloc.rate.norm").getScore();
    System.out.printf("%-12s %16.1f %16.1f %6.2f %14.4f%n", title, ours, theirs, ours / theirs, bytes);
  }
}
