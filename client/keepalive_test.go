package client

import (
	"context"
	"io"
	"net"
	"sync/atomic"
	"testing"
	"time"
)

// muffled drops what is written to it once it is frozen.
type muffled struct {
	io.Writer
	frozen func() bool
}

func (m muffled) Write(data []byte) (int, error) {
	if m.frozen() {
		return len(data), nil
	}
	return m.Writer.Write(data)
}

// balance relays to a node. After freeze, only newer connections get answers.
func balance(t *testing.T, to *fakeNode) (endpoint string, freeze func()) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	check(t, err)
	t.Cleanup(func() { listener.Close() })
	var era atomic.Int64
	go func() {
		for front, err := listener.Accept(); err == nil; front, err = listener.Accept() {
			back, err := net.Dial("tcp", to.endpoint)
			if err != nil {
				front.Close()
				continue
			}
			born := era.Load()
			go func() { _, _ = io.Copy(back, front); back.Close() }()
			go func() { _, _ = io.Copy(muffled{front, func() bool { return era.Load() > born }}, back); front.Close() }()
		}
	}()
	return listener.Addr().String(), func() { era.Add(1) }
}

func TestASilentConnectionToTheOnlyEndpointIsReplaced(t *testing.T) {
	t.Parallel()
	endpoint, freeze := balance(t, newFakeCluster().start(t))
	s := connect(t, Config{Endpoints: []string{endpoint}}).Sequence("ordered")
	next(t, s)
	freeze()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	check(t, nextError(ctx, s))
}
