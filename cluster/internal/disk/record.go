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

// Identity says which member of which cluster a node is. It is stored in the same file as
// the log, so a node that loses its log also loses its identity, and cannot vote as the
// member it was.
type Identity struct {
	// Member is drawn at random when the directory is created.
	Member raft.ServerID `json:"member"`
	// Cluster is empty until the node joins a cluster, and then never changes.
	Cluster string `json:"cluster,omitempty"`
	// Founders are the first members, if this node is one of them.
	Founders []raft.ServerAddress `json:"founders,omitempty"`
}

// record is the identity, the term and the vote. It is stored under one key as a
// checksum followed by JSON, so every update is atomic.
type record struct {
	Identity
	Term     uint64 `json:"term"`
	VoteTerm uint64 `json:"voteTerm"`
	VoteFor  []byte `json:"voteFor"`

	Snapshot snapshotInfo `json:"snapshot,omitzero"`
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
	data, intact := cutChecksum(data)
	if !intact {
		return errors.New("the identity and vote have a bad checksum")
	}
	r := new(record)
	err = json.Unmarshal(data, r)
	d.record.Store(r)
	return err
}

func withChecksum(data []byte) []byte {
	return append(binary.BigEndian.AppendUint32(nil, crc32.Checksum(data, castagnoli)), data...)
}

func cutChecksum(stored []byte) (data []byte, intact bool) {
	if len(stored) < 4 {
		return nil, false
	}
	return stored[4:], binary.BigEndian.Uint32(stored) == crc32.Checksum(stored[4:], castagnoli)
}

func (d *Dir) writeRecord(r record) error {
	if err := d.awaitPending(); err != nil {
		return err
	}
	data, err := json.Marshal(r)
	if err != nil {
		return err
	}
	return d.watchdog.sync(func() error { return d.bolt.Set(recordKey, withChecksum(data)) })
}

// current returns the record as it was last written.
func (d *Dir) current() record { return *d.record.Load() }

// update applies change to a copy of the record and stores it. Readers see the change only
// once it is synced.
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

// Identity returns the node's identity.
func (d *Dir) Identity() Identity { return d.current().Identity }

// SetCluster makes an empty node part of a cluster, permanently.
func (d *Dir) SetCluster(cluster string, founders []raft.ServerAddress) error {
	return d.update(func(r *record) { r.Cluster, r.Founders = cluster, founders })
}

// StableStore returns the store for Raft's term and vote.
func (d *Dir) StableStore() raft.StableStore { return &stableStore{dir: d} }

// The keys that Raft uses.
const (
	keyTerm     = "CurrentTerm"
	keyVoteTerm = "LastVoteTerm"
	keyVoteFor  = "LastVoteCand"
)

// stableStore keeps Raft's term and vote in the record.
//
// Invariant: a vote is stored in one write. Raft sets the vote's term and then its
// candidate, and a crash in between would pair the new term with the old candidate: a vote
// that was never cast. So the term is held in memory until the candidate is set.
type stableStore struct {
	dir      *Dir
	voteTerm uint64
}

func (s *stableStore) SetUint64(key []byte, value uint64) error {
	switch string(key) {
	case keyTerm:
		if value != s.dir.current().Term {
			exitOnFault(s.dir.update(func(r *record) { r.Term = value }))
		}
	case keyVoteTerm:
		s.voteTerm = value
	default:
		return fmt.Errorf("unknown key %q", key)
	}
	return nil
}

func (s *stableStore) Set(key, value []byte) error {
	if string(key) != keyVoteFor {
		return fmt.Errorf("unknown key %q", key)
	}
	exitOnFault(s.dir.update(func(r *record) { r.VoteTerm, r.VoteFor = s.voteTerm, value }))
	return nil
}

func (s *stableStore) GetUint64(key []byte) (uint64, error) {
	switch string(key) {
	case keyTerm:
		return s.dir.current().Term, nil
	case keyVoteTerm:
		return s.dir.current().VoteTerm, nil
	}
	return 0, raftboltdb.ErrKeyNotFound
}

func (s *stableStore) Get(key []byte) ([]byte, error) {
	if vote := s.dir.current().VoteFor; string(key) == keyVoteFor && vote != nil {
		return vote, nil
	}
	return nil, raftboltdb.ErrKeyNotFound
}
