package rpc

import (
	"log/slog"
	"strings"
	"testing"
	"testing/synctest"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/rpc/auth"
	"github.com/idraft/idraft/rpc/idraftv1"
)

func TestAFloodOfRefusalsHidesNoChangeFromTheAuditLog(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		var log strings.Builder
		audit, manager := newAuditor(slog.New(slog.NewTextHandler(&log, nil))), auth.Rights{Name: "ci", Role: auth.Manage}
		for range 500 {
			for _, err := range []error{ids.ErrDenied, nil, ids.ErrUnavailable} {
				audit.record(t.Context(), manager, idraftv1.AdminService_DeleteSequence_FullMethodName, nil, err)
			}
		}
		for outcome, want := range map[string]int{"outcome=ok": 500, `outcome="unknown`: 500, `outcome="refused`: 100} {
			if got := strings.Count(log.String(), outcome); got != want {
				t.Errorf("%d records have %s, want %d", got, outcome, want)
			}
		}
	})
}
