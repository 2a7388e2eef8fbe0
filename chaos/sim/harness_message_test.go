package sim

import (
	"bytes"
	"encoding/json"
	"fmt"
	"path"
	"slices"
	"strings"

	"github.com/hashicorp/go-msgpack/v2/codec"
	"github.com/hashicorp/raft"
	"golang.org/x/net/http2"
	"golang.org/x/net/http2/hpack"

	"github.com/idraft/idraft/internal/simnet"
)

// The kinds of Raft's messages. Any other is named after its call or its gRPC method.
const (
	heartbeatKind   = "heartbeat"
	emptyAppendKind = "empty append"
	appendKind      = "append"
	snapshotKind    = "snapshot"
	preVoteKind     = "pre-vote"
	voteKind        = "vote"
	timeoutNowKind  = "timeout-now"
)

// stateKind is a piece of the state that a member sends for a resume.
const stateKind = "state"

// message is a write to a connection, decoded far enough for a test to select it.
type message struct {
	from, to string
	// kind is the kind of the request. A reply has the kind of the request that it
	// answers.
	kind  string
	reply bool
	// raft is the request, if it is one of Raft's.
	raft any
}

// routine reports whether a healthy cluster sends such messages all the time.
func (m message) routine() bool {
	return !slices.Contains([]string{snapshotKind, preVoteKind, voteKind, timeoutNowKind}, m.kind)
}

// class names the message by its sender, receiver and kind. The sweep uses it to find
// the same message in another run.
func (m message) class() string {
	if m.reply {
		return fmt.Sprintf("%s to %s: reply to %s", m.from, m.to, m.kind)
	}
	return fmt.Sprintf("%s to %s: %s", m.from, m.to, m.kind)
}

func (m message) String() string {
	switch r := m.raft.(type) {
	case *raft.AppendEntriesRequest:
		return fmt.Sprintf("%s (term %d, %d entries after %d, commit %d)", m.class(), r.Term, len(r.Entries), r.PrevLogEntry, r.LeaderCommitIndex)
	case *raft.InstallSnapshotRequest:
		return fmt.Sprintf("%s (term %d, up to entry %d)", m.class(), r.Term, r.LastLogIndex)
	case *raft.RequestVoteRequest:
		return fmt.Sprintf("%s (term %d, last entry %d of term %d)", m.class(), r.Term, r.LastLogIndex, r.LastLogTerm)
	}
	return m.class()
}

func describeFate(fate simnet.Fate) string {
	if fate.Loss == 0 {
		return fmt.Sprint("DELAYED by ", fate.Delay)
	}
	return map[simnet.Loss]string{simnet.Silence: "LOST", simnet.Truncation: "CUT SHORT", simnet.Reset: "RESET"}[fate.Loss]
}

// decoder decodes the messages of one connection, which it must be given in order.
type decoder func(simnet.Message) message

func newDecoder(address string) decoder {
	if strings.HasSuffix(address, peerPort) {
		return newPeerDecoder()
	}
	return newGRPCDecoder("")
}

// newPeerDecoder decodes a connection between nodes: first the handshake, and then the
// protocol that the handshake names.
func newPeerDecoder() decoder {
	const frameHeader = 2
	var (
		hello         struct{ Protocol string }
		handshakeDone bool
		request       message
		awaitingReply bool
		forward       = newGRPCDecoder("forwarded ")
	)
	return func(raw simnet.Message) message {
		m := message{from: raw.From, to: raw.To, reply: raw.Reply}
		switch {
		case handshakeDone && hello.Protocol == "forward":
			return forward(raw)
		case handshakeDone && hello.Protocol == stateKind:
			m.kind = stateKind
			return m
		case raw.Reply:
			m.kind, m.raft, handshakeDone, awaitingReply = request.kind, request.raft, true, false
			return m
		case awaitingReply:
			m.kind = "more of " + request.kind
			return m
		case !handshakeDone:
			_ = json.Unmarshal(raw.Data[frameHeader:], &hello)
			m.kind = "handshake for " + hello.Protocol
		case hello.Protocol == "raft":
			m.kind, m.raft = decodeRaft(raw.Data)
		default:
			m.kind = map[byte]string{'t': "term call", 'r': "report call", 'h': "hash call", 'w': "write call", 'x': "exchange", 'm': "members call"}[raw.Data[frameHeader]]
		}
		request, awaitingReply = m, true
		return m
	}
}

var msgpack = new(codec.MsgpackHandle)

// decodeRaft decodes a request: its type in one byte, then MessagePack.
func decodeRaft(data []byte) (kind string, request any) {
	kind = []string{appendKind, voteKind, snapshotKind, timeoutNowKind, preVoteKind}[data[0]]
	switch kind {
	case appendKind:
		request = new(raft.AppendEntriesRequest)
	case voteKind:
		request = new(raft.RequestVoteRequest)
	case snapshotKind:
		request = new(raft.InstallSnapshotRequest)
	default:
		return kind, nil
	}
	_ = codec.NewDecoderBytes(data[1:], msgpack).Decode(request) // a long one goes on in the next write
	if r, ok := request.(*raft.AppendEntriesRequest); ok && len(r.Entries) == 0 {
		if kind = emptyAppendKind; r.PrevLogEntry == 0 {
			kind = heartbeatKind
		}
	}
	return kind, request
}

// newGRPCDecoder names a write after the method of its first frame that belongs to a call.
func newGRPCDecoder(prefix string) decoder {
	const frameHeader = 9
	var (
		// pending holds each direction's last frame until it is whole.
		pending = map[bool][]byte{}
		methods = map[uint32]string{}
		headers = hpack.NewDecoder(4096, nil)
	)
	return func(raw simnet.Message) message {
		m := message{from: raw.From, to: raw.To, reply: raw.Reply}
		data := slices.Concat(pending[raw.Reply], bytes.TrimPrefix(raw.Data, []byte(http2.ClientPreface)))
		for {
			frame, err := http2.ReadFrameHeader(bytes.NewReader(data))
			end := frameHeader + int(frame.Length)
			if err != nil || end > len(data) {
				break
			}
			if frame.Type == http2.FrameHeaders && !raw.Reply {
				fields, _ := headers.DecodeFull(data[frameHeader:end])
				if i := slices.IndexFunc(fields, func(f hpack.HeaderField) bool { return f.Name == ":path" }); i >= 0 {
					methods[frame.StreamID] = path.Base(fields[i].Value)
				}
			}
			if m.kind == "" && (frame.Type == http2.FrameHeaders || frame.Type == http2.FrameData) {
				m.kind = prefix + methods[frame.StreamID]
			}
			data = data[end:]
		}
		if pending[raw.Reply] = data; m.kind == "" {
			m.kind = prefix + "HTTP/2 control"
		}
		return m
	}
}
