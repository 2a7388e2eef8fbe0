package client

import (
	"crypto/rand"
	"encoding/binary"
	"encoding/hex"
	"sync/atomic"
)

// keyMaker makes up request keys. Those of one client sort in the order made,
// so that a batch of them lands on few pages of the server's table.
type keyMaker struct {
	prefix [12]byte
	made   atomic.Uint64
}

func newKeyMaker() *keyMaker {
	k := &keyMaker{}
	_, _ = rand.Read(k.prefix[:]) // never fails
	return k
}

func (k *keyMaker) next() string {
	var raw [len(k.prefix) + 8]byte
	copy(raw[:], k.prefix[:])
	binary.BigEndian.PutUint64(raw[len(k.prefix):], k.made.Add(1))
	var text [2 * len(raw)]byte
	hex.Encode(text[:], raw[:])
	return string(text[:])
}
