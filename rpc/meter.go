package rpc

import (
	"bufio"
	"context"
	"encoding/binary"
	"net"
	"sync"

	"google.golang.org/grpc/credentials"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/tap"

	"github.com/idraft/idraft/internal/budget"
	"github.com/idraft/idraft/rpc/idraftv1"
)

// gRPC queues requests that no handler has read, and replies whose handlers have returned.
// It bounds neither for a whole server, and does not say when they are gone. So a meter
// reads the headers of the HTTP/2 frames that pass, and holds those bytes in the budget.

const (
	// freeStreams is how many calls a connection may have open whatever the state of the
	// budget. It lets probes, admins and batching clients through.
	freeStreams = 4
	// streamBytes is about what each further call costs, and handlerBytes the part of that
	// which is its goroutine.
	streamBytes  = 12 << 10
	handlerBytes = 10 << 10
	// messageBytes is what gRPC adds to a queued message, and prefixBytes what it adds on
	// the wire.
	messageBytes = 192
	prefixBytes  = 5

	readBufferBytes = 4 << 10
)

// meteredCredentials puts a meter on each connection, above TLS.
type meteredCredentials struct {
	credentials.TransportCredentials
}

// meteredInfo carries a connection's meter to its calls.
type meteredInfo struct {
	credentials.AuthInfo
	meter *meter
}

func (c meteredCredentials) ServerHandshake(raw net.Conn) (net.Conn, credentials.AuthInfo, error) {
	conn, info, err := c.TransportCredentials.ServerHandshake(raw)
	if err != nil {
		return nil, nil, err
	}
	m := &meter{
		Conn: conn, client: budget.ConnOf(raw), reader: bufio.NewReaderSize(conn, readBufferBytes),
		received: frameScanner{skip: prefaceBytes}, streams: make(map[uint32]*meteredStream),
	}
	return m, meteredInfo{info, m}, nil
}

// meter is a connection that knows what gRPC keeps for each of its streams.
type meter struct {
	net.Conn
	client *budget.Conn
	// reader takes the place of gRPC's read buffer. Since gRPC then never reads ahead, the
	// stream that it announces to openStream is that of the last HEADERS frame, opening.
	reader  *bufio.Reader
	opening uint32
	// bulk is whether the next frame to be read adds to a stream that holds much already.
	bulk bool

	mu             sync.Mutex
	received, sent frameScanner
	// streams holds the open streams by their IDs.
	streams map[uint32]*meteredStream
}

// meteredStream is one call. The meter's lock guards its counts.
type meteredStream struct {
	meter *meter
	claim *budget.Claim
	// charged is whether the stream costs streamBytes.
	charged bool
	ended   bool
	held    int64
	// unsent holds the sizes of the queued replies, and sent how much of them has left.
	unsent []int64
	sent   int64
}

type streamKey struct{}

// streamOf returns the stream of a call from a gRPC client.
func streamOf(ctx context.Context) *meteredStream { return ctx.Value(streamKey{}).(*meteredStream) }

// openStream is gRPC's tap, which sees each call before it has a goroutine.
func openStream(ctx context.Context, info *tap.Info) (context.Context, error) {
	caller, _ := peer.FromContext(ctx)
	m := caller.AuthInfo.(meteredInfo).meter
	var bytes int64
	for name, values := range info.Header {
		for _, value := range values {
			bytes += int64(len(name) + len(value))
		}
	}
	m.mu.Lock()
	defer m.mu.Unlock()
	charged := len(m.streams) >= freeStreams
	if charged {
		if err := m.client.AllowCall(); err != nil {
			return ctx, idraftv1.NewError(err).AsStatus().Err()
		}
		bytes += streamBytes
	}
	s := &meteredStream{meter: m, claim: m.client.NewClaim(), charged: charged}
	m.streams[m.opening] = s
	s.hold(bytes)
	return budget.WithClaim(context.WithValue(ctx, streamKey{}, s), s.claim), nil
}

func (m *meter) Read(p []byte) (int, error) {
	if m.bulk {
		m.bulk = false
		m.client.TakeTurn()
	}
	n, err := m.reader.Read(p)
	m.mu.Lock()
	defer m.mu.Unlock()
	m.received.scan(p[:n], func(f frame) {
		switch s := m.streams[f.stream]; {
		case f.kind == frameHeaders:
			m.opening = f.stream
		case s != nil && f.kind == frameData:
			s.hold(min(f.length, maxFrameBytes))
			m.bulk = s.held >= budget.BulkBytes
		case s != nil && f.kind == frameReset:
			m.end(f.stream)
		}
	})
	return n, err
}

func (m *meter) Write(p []byte) (int, error) {
	n, err := m.Conn.Write(p)
	m.mu.Lock()
	defer m.mu.Unlock()
	m.sent.scan(p[:n], func(f frame) {
		switch s := m.streams[f.stream]; {
		case s == nil:
		case f.kind == frameData:
			s.wrote(f.length)
		case f.kind == frameReset, f.kind == frameHeaders && f.flags&flagEndStream != 0:
			m.end(f.stream)
		}
	})
	return n, err
}

// end frees all that a stream holds. The caller holds m.mu, as for the next three methods.
func (m *meter) end(id uint32) {
	s := m.streams[id]
	delete(m.streams, id)
	s.free(s.held)
	s.ended = true
}

func (s *meteredStream) hold(bytes int64) {
	if !s.ended {
		s.held += bytes
		s.meter.client.Hold(bytes)
	}
}

func (s *meteredStream) free(bytes int64) {
	if bytes = min(bytes, s.held); bytes > 0 {
		s.held -= bytes
		s.meter.client.Free(bytes)
	}
}

// wrote frees each reply once the last of its bytes has left.
func (s *meteredStream) wrote(bytes int64) {
	for s.sent += bytes; len(s.unsent) > 0 && s.sent >= s.unsent[0]; s.unsent = s.unsent[1:] {
		s.sent -= s.unsent[0]
		s.free(s.unsent[0] + messageBytes)
	}
}

// queued holds a reply of this size until it has been written.
func (s *meteredStream) queued(size int) {
	s.meter.mu.Lock()
	defer s.meter.mu.Unlock()
	s.unsent = append(s.unsent, int64(size+prefixBytes))
	s.hold(int64(size + prefixBytes + messageBytes))
}

// received notes that a unary call no longer waits for its client. It may now wait for a
// leader, which must not make its connection look slow.
func (s *meteredStream) received() {
	s.meter.mu.Lock()
	defer s.meter.mu.Unlock()
	if s.charged && !s.ended {
		s.held -= handlerBytes
		s.claim.TakeOver(handlerBytes)
	}
}

// handled frees a request that had this size on the wire.
func (s *meteredStream) handled(size int) {
	s.meter.mu.Lock()
	defer s.meter.mu.Unlock()
	s.free(int64(size))
}

// HTTP/2's framing, from RFC 9113.
const (
	prefaceBytes     = 24
	frameHeaderBytes = 9
	// maxFrameBytes is the longest frame that gRPC accepts.
	maxFrameBytes = 16 << 10

	frameData     = 0
	frameHeaders  = 1
	frameReset    = 3
	flagEndStream = 1
)

type frame struct {
	length      int64
	kind, flags byte
	stream      uint32
}

// frameScanner finds the frames in one direction of a connection.
type frameScanner struct {
	header [frameHeaderBytes]byte
	// filled is how much of header has been seen, and skip how many bytes come before it.
	filled, skip int
}

// scan visits each frame whose header ends in data.
func (s *frameScanner) scan(data []byte, visit func(frame)) {
	for len(data) > s.skip {
		n := copy(s.header[s.filled:], data[s.skip:])
		data, s.skip, s.filled = data[s.skip+n:], 0, s.filled+n
		if s.filled == frameHeaderBytes {
			s.skip, s.filled = int(binary.BigEndian.Uint32(s.header[:])>>8), 0
			visit(frame{int64(s.skip), s.header[3], s.header[4], binary.BigEndian.Uint32(s.header[5:]) &^ (1 << 31)})
		}
	}
	s.skip -= len(data)
}
