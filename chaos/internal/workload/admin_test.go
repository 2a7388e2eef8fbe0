package workload

import (
	"context"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/idraft/idraft/chaos/internal/history"
	"github.com/idraft/idraft/client"
	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/simnet"
	"github.com/idraft/idraft/rpc/idraftv1"
)

// fakeAdmin keeps the names of sequences as a cluster would. It interrupts the run
// during the creation numbered creations, which takes effect but gets no answer.
type fakeAdmin struct {
	idraftv1.UnimplementedAdminServiceServer
	interrupt      context.CancelFunc
	creations      int
	refusesDeletes bool
	stallsDeletes  bool

	mu    sync.Mutex
	names map[string]bool
}

func (c *fakeAdmin) CreateSequence(ctx context.Context, req *idraftv1.CreateSequenceRequest) (*idraftv1.CreateSequenceResponse, error) {
	c.mu.Lock()
	c.names[req.GetDefinition().GetName()] = true
	last := len(c.names) == c.creations
	c.mu.Unlock()
	if last {
		c.interrupt()
		<-ctx.Done()
	}
	return &idraftv1.CreateSequenceResponse{}, ctx.Err()
}

func (c *fakeAdmin) DeleteSequence(ctx context.Context, req *idraftv1.DeleteSequenceRequest) (*idraftv1.DeleteSequenceResponse, error) {
	if c.stallsDeletes {
		<-ctx.Done()
		return nil, ctx.Err()
	}
	if c.refusesDeletes {
		return nil, status.Error(codes.PermissionDenied, "not with this token")
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	if !c.names[req.GetName()] {
		return nil, idraftv1.NewError(ids.ErrNotFound).AsStatus().Err()
	}
	delete(c.names, req.GetName())
	return &idraftv1.DeleteSequenceResponse{}, nil
}

// interruptSetup returns the number of sequences left behind, and the error of New.
func interruptSetup(t *testing.T, c *fakeAdmin) (int, error) {
	t.Helper()
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	c.interrupt, c.names = cancel, map[string]bool{}
	process := simnet.New(1, nil).Start("n1")
	listener, err := process.Listen("tcp", "n1:7400")
	if err != nil {
		t.Fatal(err)
	}
	server := grpc.NewServer()
	idraftv1.RegisterAdminServiceServer(server, c)
	go func() { _ = server.Serve(listener) }()
	defer server.Stop()
	recorder, err := history.NewRecorder(t.TempDir())
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = recorder.Close(history.Run{}) }()

	_, err = New(ctx, Config{
		Client:   client.Config{Endpoints: []string{listener.Addr().String()}, PinEndpoints: true, Dial: process.Dial},
		Duration: time.Minute, Recorder: recorder, External: true,
	})
	if ctx.Err() == nil || err == nil {
		t.Fatalf("the setup was not interrupted: %v", err)
	}
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(c.names), err
}

func TestAnInterruptedSetupLeavesNoSequence(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for _, creations := range []int{1, 3} {
			left, err := interruptSetup(t, &fakeAdmin{creations: creations})
			if left != 0 || strings.Contains(err.Error(), "may be left") {
				t.Errorf("%d of %d sequences are left after: %v", left, creations, err)
			}
		}
	})
}

func TestAnInterruptedSetupNamesWhatItLeaves(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, err := interruptSetup(t, &fakeAdmin{creations: 3, refusesDeletes: true})
		for _, part := range []string{`such as "chaos-`, "may be left", "not with this token"} {
			if !strings.Contains(err.Error(), part) {
				t.Errorf("%q is missing from: %v", part, err)
			}
		}
	})
}

// If the removal waited for all of longTimeout, it would end with a deadline error
// instead of a cancellation.
func TestAnInterruptGivesUpOnAStalledRemoval(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		_, err := interruptSetup(t, &fakeAdmin{creations: 3, stallsDeletes: true})
		if _, cause, _ := strings.Cut(err.Error(), "may be left"); !strings.Contains(cause, context.Canceled.Error()) {
			t.Errorf("the removal was not cancelled: %v", err)
		}
	})
}
