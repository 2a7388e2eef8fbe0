package resp

import (
	"context"
	"net"
	"strings"
	"testing"

	"google.golang.org/grpc"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/gateway/internal/backend"
)

// refusing fails every call.
type refusing struct {
	grpc.ClientConnInterface
	err error
}

func (r refusing) Invoke(context.Context, string, any, any, ...grpc.CallOption) error { return r.err }

func TestATokenThatCannotBeCheckedYetIsKept(t *testing.T) {
	for refusal, want := range map[error]string{ids.ErrUnavailable: "secret", ids.ErrLimit: "secret", ids.ErrUnauthenticated: ""} {
		socket, _ := net.Pipe()
		c := newConn(NewServer(backend.New(refusing{err: refusal}), false), accept(socket))
		if err := c.authenticate([]byte("secret")); err == nil || !strings.HasSuffix(err.Error(), refusal.Error()) || c.pending.token != want {
			t.Errorf("after %q, AUTH gave %v and the token is %q", refusal, err, c.pending.token)
		}
	}
}
