package io.github.idraft.testing;

import org.junit.jupiter.api.extension.ConditionEvaluationResult;
import org.junit.jupiter.api.extension.ExecutionCondition;
import org.junit.jupiter.api.extension.ExtensionContext;

/** Skips a test if the idraft program is missing. With CI=true the test runs, and fails. */
public final class NeedsIdraft implements ExecutionCondition {
  @Override
  public ConditionEvaluationResult evaluateExecutionCondition(ExtensionContext context) {
    if (IdraftCommand.find().isPresent() || "true".equals(System.getenv("CI"))) {
      return ConditionEvaluationResult.enabled(null);
    }
    // Maven does not show the reason.
    System.err.println("Skipped " + context.getDisplayName() + ", which " + IdraftCommand.MISSING);
    return ConditionEvaluationResult.disabled(IdraftCommand.MISSING);
  }
}
