package rpc

import (
	"fmt"
	"strconv"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/rpc/idraftv1"
)

// difference is a changeable attribute in which a request differs from a stored definition.
type difference struct {
	attribute, stored, requested string
	// stated is whether the caller gave the value, which is otherwise a default.
	stated bool
}

// differences compares stored with requested, which is the message stated with the defaults.
func differences(stored ids.Definition, stated *idraftv1.Definition, requested ids.Definition) (found []difference) {
	compare := func(attribute string, stated bool, value func(ids.Definition) any) {
		if a, b := fmt.Sprint(value(stored)), fmt.Sprint(value(requested)); a != b {
			found = append(found, difference{attribute, a, b, stated})
		}
	}
	compare("max", stated.Max != nil, func(d ids.Definition) any { return d.Max })
	compare("range size", stated.RangeSize != nil, func(d ids.Definition) any { return d.RangeSize })
	compare("max range", stated.MaxRange != nil, func(d ids.Definition) any { return d.MaxRange })
	compare("key retention", stated.GetKeyRetention() != nil, func(d ids.Definition) any { return d.KeyRetention })
	compare("keep periods", stated.KeepPeriods != nil, func(d ids.Definition) any { return d.KeepPeriods })
	compare("max series", stated.MaxSeries != nil, func(d ids.Definition) any { return d.MaxSeries })
	compare("max ledger rows", stated.MaxLedgerRows != nil, func(d ids.Definition) any { return d.MaxLedgerRows })
	compare("description", stated.Description != nil, func(d ids.Definition) any { return strconv.Quote(d.Description) })
	compare("horizon", stated.GetSnowflake().GetHorizon() != nil, func(d ids.Definition) any { return d.Snowflake.Horizon })
	compare("workers", stated.GetSnowflake().GetWorkers() != nil, func(d ids.Definition) any {
		return fmt.Sprintf("%d-%d", d.Snowflake.FirstWorker, d.Snowflake.LastWorker)
	})
	return found
}

// notAppliedWarnings names the values that a caller gave in vain, since the sequence exists.
func notAppliedWarnings(existing ids.Definition, stated *idraftv1.Definition, requested ids.Definition) (warnings []string) {
	for _, d := range differences(existing, stated, requested) {
		if d.stated {
			warnings = append(warnings, fmt.Sprintf("sequence %q has %s %s, not %s: `idraft sequence update` changes it",
				existing.Name, d.attribute, d.stored, d.requested))
		}
	}
	return warnings
}

// resetWarnings names the values of a deleted sequence that its revival replaced by defaults.
func resetWarnings(deleted ids.Definition, stated *idraftv1.Definition, requested ids.Definition) (warnings []string) {
	for _, d := range differences(deleted, stated, requested) {
		if !d.stated {
			warnings = append(warnings, fmt.Sprintf("sequence %q had %s %s when it was deleted, and now has the default, %s: `idraft sequence update` puts it back",
				deleted.Name, d.attribute, d.stored, d.requested))
		}
	}
	return warnings
}
