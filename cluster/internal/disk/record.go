package disk

import (
	"crypto/rand"
	"encoding/binary"
	"encoding/hex"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"

	"github.com/hashicorp/raft"
	raftboltdb "github.com/hashicorp/raft-boltdb/v2"
)

var (
	recordKey  = []byte("idraft")
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
)

// Identity says who a node is. It lives in the log's file, so that neither
// outlasts the other.
type Identity struct {
	// Member is random.
	Member raft.ServerID `json:"member"`
	// Cluster is empty until the node is enlisted, and then never changes.
	Cluster string `json:"cluster,omitempty"`
	// Founders are the first members, if this node is one of them.
	Founders []raft.ServerAddress `json:"founders,omitempty"`
}

// record is all that is stored beside the log. It is written whole.
type record struct {
	Identity
	Term     uint64 `json:"term"`
	VoteTerm uint64 `json:"voteTerm"`
	VoteFor  []byte `json:"voteFor"`

	Snapshot receipt `json:"snapshot,omitzero"`
}

func newRecord() record {
	id := make([]byte, 8)
	_, _ = rand.Read(id) // never fails
	return record{Identity: Identity{Member: raft.ServerID(hex.EncodeToString(id))}}
}

func (d *Dir) readRecord() error {
	data, err := d.bolt.Get(recordKey)
	if err != nil {
		return fmt.Errorf("%s holds no identity: %w", logFile, err)
	}
	if len(data) < 4 || binary.BigEndian.Uint32(data) != crc32.Checksum(data[4:], castagnoli) {
		return errors.New("the identity and vote have a bad checksum")
	}
	r := new(record)
	err = json.Unmarshal(data[4:], r)
	d.record.Store(r)
	return err
}

func (d *Dir) writeRecord(r record) error {
	data, err := json.Marshal(r)
	if err != nil {
		return err
	}
	sealed := append(binary.BigEndian.AppendUint32(nil, crc32.Checksum(data, castagnoli)), data...)
	return d.guard.sync(func() error { return d.bolt.Set(recordKey, sealed) })
}

func (d *Dir) current() record { return *d.record.Load() }

func (d *Dir) update(change func(*record)) error {
	d.updating.Lock()
	defer d.updating.Unlock()
	next := d.current()
	change(&next)
	if err := d.writeRecord(next); err != nil {
		return err
	}
	d.record.Store(&next)
	return nil
}

// Identity returns who the node is.
func (d *Dir) Identity() Identity { return d.current().Identity }

// Enlist makes an empty node part of a cluster, for good.
func (d *Dir) Enlist(cluster string, founders []raft.ServerAddress) error {
	return d.update(func(r *record) { r.Cluster, r.Founders = cluster, founders })
}

// Votes returns Raft's stable store.
func (d *Dir) Votes() raft.StableStore { return &voteStore{dir: d} }

// The keys that Raft uses.
const (
	keyTerm     = "CurrentTerm"
	keyVoteTerm = "LastVoteTerm"
	keyVoteFor  = "LastVoteCand"
)

// voteStore makes a vote one write. Raft sets its term and then its candidate,
// and a crash in between would leave a vote that was never cast.
type voteStore struct {
	dir      *Dir
	voteTerm uint64
}

func (s *voteStore) SetUint64(key []byte, value uint64) error {
	switch string(key) {
	case keyTerm:
		if value != s.dir.current().Term {
			halt(s.dir.update(func(r *record) { r.Term = value }))
		}
	case keyVoteTerm:
		s.voteTerm = value
	default:
		return fmt.Errorf("unknown key %q", key)
	}
	return nil
}

func (s *voteStore) Set(key, value []byte) error {
	if string(key) != keyVoteFor {
		return fmt.Errorf("unknown key %q", key)
	}
	halt(s.dir.update(func(r *record) { r.VoteTerm, r.VoteFor = s.voteTerm, value }))
	return nil
}

func (s *voteStore) GetUint64(key []byte) (uint64, error) {
	switch string(key) {
	case keyTerm:
		return s.dir.current().Term, nil
	case keyVoteTerm:
		return s.dir.current().VoteTerm, nil
	}
	return 0, raftboltdb.ErrKeyNotFound
}

func (s *voteStore) Get(key []byte) ([]byte, error) {
	if vote := s.dir.current().VoteFor; string(key) == keyVoteFor && vote != nil {
		return vote, nil
	}
	return nil, raftboltdb.ErrKeyNotFound
}
