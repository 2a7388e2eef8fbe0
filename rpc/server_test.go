package rpc

import (
	"context"
	"io"
	"net"
	"testing"
	"time"

	"google.golang.org/grpc"
)

func TestASilentClientDoesNotHoldUpAStop(t *testing.T) {
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	ctx, cutOff := context.WithCancel(t.Context())
	server := grpc.NewServer(grpc.ConnectionTimeout(time.Hour))
	go func() { _ = server.Serve(cutOffListener{listener, ctx}) }()
	silent, err := net.Dial("tcp", listener.Addr().String())
	if err != nil {
		t.Fatal(err)
	}
	defer silent.Close()
	_ = silent.SetDeadline(time.Now().Add(time.Minute))
	if _, err := silent.Read(make([]byte, 1)); err != nil { // the server has begun its handshake
		t.Fatal(err)
	}

	cutOff()
	if _, err := io.Copy(io.Discard, silent); err != nil {
		t.Fatalf("the connection was not closed: %v", err)
	}
	server.Stop()
}
