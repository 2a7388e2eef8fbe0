package e2e

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"os/exec"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/process"
	"github.com/idraft/idraft/internal/redisclient"
	"github.com/idraft/idraft/rpc/idraftv1"
)

// flood is the misbehaving callers of one node or agent. They take IDs from the sequence
// "bulk".
type flood struct {
	Load              string
	Callers           int
	GRPC, HTTP, Redis string
	Token             string
	// served counts the answers that were read in full, the echoes that were sent, or the
	// idle connections that were opened.
	served *atomic.Int64
}

// loads are what a flood can do. Each returns when its context has ended.
var loads = map[string]func(*flood, context.Context, int){
	"lists": (*flood).lists, "http-lists": (*flood).httpLists,
	"unread-lists": (*flood).unreadLists, "unread-streams": (*flood).unreadStreams, "unread-http-lists": (*flood).unreadHTTPLists,
	"huge-batches": (*flood).hugeBatches, "huge-names": (*flood).hugeNames, "echoes": (*flood).echoes, "idlers": (*flood).idlers,
}

const (
	floodTime = 15 * time.Second
	// floodVariable holds a flood as JSON, and makes the test binary run it in place of tests.
	floodVariable = "E2E_FLOOD"
)

// runApart runs the flood in a process of its own, where its thousands of goroutines delay
// none of the test's, and returns its count of served.
func (f flood) runApart() (float64, error) {
	settings, _ := json.Marshal(f)
	var out bytes.Buffer
	cmd := exec.Command(os.Args[0])
	cmd.Env, cmd.Stdout, cmd.Stderr = append(os.Environ(), floodVariable+"="+string(settings)), &out, os.Stderr
	if err := process.Run(cmd); err != nil {
		return 0, err
	}
	return strconv.ParseFloat(out.String(), 64)
}

func runFlood(settings string) error {
	f := flood{served: new(atomic.Int64)}
	if err := json.Unmarshal([]byte(settings), &f); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(context.Background(), floodTime)
	defer cancel()
	loads[f.Load](&f, ctx, f.Callers)
	fmt.Print(f.served.Load())
	return nil
}

// retryPause is how long a caller of a flood waits after an error.
const retryPause = 100 * time.Millisecond

var largestList = &idraftv1.NextRequest{Sequence: "bulk", Count: new(int64(ids.MaxListed))}

// repeat has count callers repeat call until ctx ends.
func repeat(ctx context.Context, count int, call func(caller int) error) {
	var callers sync.WaitGroup
	for caller := range count {
		callers.Go(func() {
			for ctx.Err() == nil {
				if call(caller) != nil {
					time.Sleep(retryPause)
				}
			}
		})
	}
	callers.Wait()
}

// overGRPC spreads the callers over connections with the smallest flow-control window.
func (f *flood) overGRPC(ctx context.Context, count, connections int, call func(context.Context, *grpc.ClientConn) error) {
	conns := make([]*grpc.ClientConn, connections)
	for i := range conns {
		conn, err := grpc.NewClient(f.GRPC, grpc.WithTransportCredentials(insecure.NewCredentials()), grpc.WithNoProxy(),
			grpc.WithStaticStreamWindowSize(1<<16), grpc.WithStaticConnWindowSize(1<<20))
		if err != nil {
			panic(err)
		}
		defer conn.Close()
		conns[i] = conn
	}
	ctx = metadata.AppendToOutgoingContext(ctx, "authorization", "Bearer "+f.Token)
	repeat(ctx, count, func(caller int) error { return call(ctx, conns[caller%connections]) })
}

// lists asks for the largest lists over gRPC, each caller on its own connection, and reads them.
func (f *flood) lists(ctx context.Context, count int) {
	f.overGRPC(ctx, count, count, func(ctx context.Context, conn *grpc.ClientConn) error {
		// An empty message keeps the reply as unknown fields, which spares the work of decoding it.
		err := conn.Invoke(ctx, idraftv1.IDService_Next_FullMethodName, largestList, new(emptypb.Empty))
		if err == nil {
			f.served.Add(1)
		}
		return err
	})
}

// unreadLists asks for the largest lists over gRPC, and never reads one.
func (f *flood) unreadLists(ctx context.Context, count int) {
	f.overGRPC(ctx, count, count, func(ctx context.Context, conn *grpc.ClientConn) error {
		stream, err := conn.NewStream(ctx, new(grpc.StreamDesc), idraftv1.IDService_Next_FullMethodName)
		if err == nil {
			_ = stream.SendMsg(largestList)
			<-ctx.Done()
		}
		return err
	})
}

// unreadStreams sends batches on the streams of ten connections, and never reads a reply.
func (f *flood) unreadStreams(ctx context.Context, count int) {
	batch := new(idraftv1.BatchRequest)
	for range ids.MaxBatch {
		batch.Requests = append(batch.Requests, &idraftv1.RangeRequest{Sequence: "bulk", Count: new(int64(1))})
	}
	f.overGRPC(ctx, count, 10, func(ctx context.Context, conn *grpc.ClientConn) error {
		ctx, cancel := context.WithCancel(ctx)
		defer cancel()
		stream, err := idraftv1.NewIDServiceClient(conn).Stream(ctx)
		for err == nil {
			err = stream.Send(&idraftv1.StreamRequest{Batch: batch})
		}
		return err
	})
}

// hugeBatches sends the messages that take the most memory to decode.
func (f *flood) hugeBatches(ctx context.Context, count int) {
	f.sendHuge(ctx, count, idraftv1.IDService_Batch_FullMethodName, &idraftv1.BatchRequest{Requests: slices.Repeat([]*idraftv1.RangeRequest{{}}, 500_000)}, codes.InvalidArgument)
}

// hugeNames sends the largest messages that are decoded.
func (f *flood) hugeNames(ctx context.Context, count int) {
	f.sendHuge(ctx, count, idraftv1.IDService_Next_FullMethodName, &idraftv1.NextRequest{Sequence: strings.Repeat("x", 1_000_000)}, codes.PermissionDenied)
}

func (f *flood) sendHuge(ctx context.Context, count int, method string, req proto.Message, want codes.Code) {
	// As unknown fields, the request is encoded only once.
	data, _ := proto.Marshal(req)
	raw := new(emptypb.Empty)
	raw.ProtoReflect().SetUnknown(data)
	f.overGRPC(ctx, count, count, func(ctx context.Context, conn *grpc.ClientConn) error {
		err := conn.Invoke(ctx, method, raw, new(emptypb.Empty))
		if status.Code(err) == want {
			f.served.Add(1)
		}
		return err
	})
}

// overTCP gives each caller a connection of its own, and a new one whenever talk returns.
func overTCP(ctx context.Context, address string, count int, talk func(net.Conn) error) {
	repeat(ctx, count, func(int) error {
		conn, err := new(net.Dialer).DialContext(ctx, "tcp", address)
		if err != nil {
			return err
		}
		defer conn.Close()
		defer context.AfterFunc(ctx, func() { conn.Close() })()
		return talk(conn)
	})
}

// writeForever never reads. It counts its writes in written.
func writeForever(written *atomic.Int64, data []byte) func(net.Conn) error {
	return func(conn net.Conn) (err error) {
		// Small kernel buffers leave more for the server to hold.
		_ = conn.(*net.TCPConn).SetReadBuffer(16 << 10)
		_ = conn.(*net.TCPConn).SetWriteBuffer(64 << 10)
		for err == nil {
			if _, err = conn.Write(data); err == nil {
				written.Add(1)
			}
		}
		return err
	}
}

var largestListPath = fmt.Sprint("/v1/sequences/bulk/next?count=", ids.MaxListed)

// httpLists asks for the largest lists over HTTP, and reads them.
func (f *flood) httpLists(ctx context.Context, count int) {
	transport := &http.Transport{MaxIdleConnsPerHost: count}
	defer transport.CloseIdleConnections()
	repeat(ctx, count, func(int) error {
		req, _ := http.NewRequestWithContext(ctx, http.MethodPost, "http://"+f.HTTP+largestListPath, nil)
		req.Header.Set("Authorization", "Bearer "+f.Token)
		reply, err := transport.RoundTrip(req)
		if err != nil {
			return err
		}
		defer reply.Body.Close()
		if _, err := io.Copy(io.Discard, reply.Body); err != nil || reply.StatusCode != http.StatusOK {
			return fmt.Errorf("%s: %w", reply.Status, err)
		}
		f.served.Add(1)
		return nil
	})
}

// unreadHTTPLists pipelines requests for the largest lists, and never reads a reply.
func (f *flood) unreadHTTPLists(ctx context.Context, count int) {
	request := fmt.Appendf(nil, "POST %s HTTP/1.1\r\nHost: %s\r\nAuthorization: Bearer %s\r\n\r\n", largestListPath, f.HTTP, f.Token)
	overTCP(ctx, f.HTTP, count, writeForever(new(atomic.Int64), bytes.Repeat(request, 100)))
}

// echoes pipelines ECHO without a token, and never reads a reply.
func (f *flood) echoes(ctx context.Context, count int) {
	overTCP(ctx, f.Redis, count, writeForever(f.served, redisclient.Command("ECHO", strings.Repeat("x", 60_000))))
}

// idlers keeps count silent connections open, a third on each front, and replaces each that
// the server closes.
func (f *flood) idlers(ctx context.Context, count int) {
	var fronts sync.WaitGroup
	for _, address := range []string{f.GRPC, f.HTTP, f.Redis} {
		fronts.Go(func() {
			overTCP(ctx, address, count/3, func(conn net.Conn) error {
				f.served.Add(1)
				_, err := io.Copy(io.Discard, conn)
				return err
			})
		})
	}
	fronts.Wait()
}
