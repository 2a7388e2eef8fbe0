package rpc

import (
	"context"
	"errors"
	"log/slog"
	"strings"

	"golang.org/x/time/rate"
	"google.golang.org/grpc/peer"
	"google.golang.org/protobuf/encoding/protojson"
	"google.golang.org/protobuf/proto"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/rpc/auth"
	"github.com/idraft/idraft/rpc/idraftv1"
)

const maxAuditedRequest = 2048

// auditor records admin actions and attempts at them.
type auditor struct {
	log *slog.Logger
	// refusals keeps callers without rights from filling the disk.
	refusals *rate.Limiter
}

func newAuditor(log *slog.Logger) *auditor {
	return &auditor{log: log, refusals: rate.NewLimiter(10, 100)}
}

func (a *auditor) record(ctx context.Context, rights auth.Rights, method string, req any, err error) {
	action, isAdmin := strings.CutPrefix(method, adminMethods)
	switch {
	case !isAdmin, action == "Status", action == "GetSequence", action == "ListSequences", action == "ListTokens":
		return
	case !rights.Admin && !a.refusals.Allow():
		return
	}
	outcome := "ok"
	if errors.Is(err, ids.ErrUnavailable) {
		outcome = "unknown: " + err.Error()
	} else if err != nil {
		outcome = "refused: " + err.Error()
	}
	var from string
	if p, ok := peer.FromContext(ctx); ok {
		from = p.Addr.String()
	}
	a.log.Info("audit", "action", action, "token", rights.Name, "from", from, "request", describe(req), "outcome", outcome)
}

func describe(req any) string {
	if create, ok := req.(*idraftv1.CreateTokenRequest); ok {
		req = create.GetToken() // without the secret
	}
	message, ok := req.(proto.Message)
	if !ok {
		return ""
	}
	text, _ := protojson.Marshal(message)
	return string(text[:min(len(text), maxAuditedRequest)])
}
