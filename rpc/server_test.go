package rpc

import (
	"context"
	"io"
	"net"
	"testing"
	"time"

	"google.golang.org/grpc"

	"github.com/idraft/idraft/internal/must"
)

func TestASilentClientDoesNotHoldUpAStop(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	must.Succeed(t, err)
	ctx, closeConns := context.WithCancel(t.Context())
	server := grpc.NewServer(grpc.ConnectionTimeout(time.Hour))
	go func() { _ = server.Serve(closingListener{listener, ctx}) }()
	silent, err := net.Dial("tcp", listener.Addr().String())
	must.Succeed(t, err)
	defer silent.Close()
	_ = silent.SetDeadline(time.Now().Add(must.Timeout))
	_, err = silent.Read(make([]byte, 1)) // waits until the server has begun its handshake
	must.Succeed(t, err)

	closeConns()
	if _, err := io.Copy(io.Discard, silent); err != nil {
		t.Fatalf("the connection was not closed: %v", err)
	}
	server.Stop()
}
