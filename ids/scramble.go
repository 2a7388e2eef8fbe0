package ids

import (
	"crypto/aes"
	"crypto/cipher"
	"encoding/binary"
	"math/big"
	"math/bits"
	"sync"
)

// ScrambleKeyBytes is the length of a scrambled sequence's key.
const ScrambleKeyBytes = 16

const feistelRounds = 10

// Scrambler is a keyed one-to-one map of a sequence's values onto themselves. It
// is safe for concurrent use.
//
// It is a Feistel network with AES as its round function, on the smallest square
// that holds the values; a result outside them goes through again (cycle walking).
// Issued IDs depend on every detail of it, so it may never change.
type Scrambler struct {
	block  cipher.Block
	lowest int64
	// size is the number of values, and side² the smallest square that is no less.
	size, side uint64
	// scratch holds cipher blocks, which would escape to the heap if they were local.
	scratch sync.Pool
}

// NewScrambler returns the map of a Scrambled sequence.
func NewScrambler(d Definition, key []byte) (*Scrambler, error) {
	if d.Kind != Scrambled || len(key) != ScrambleKeyBytes {
		return nil, ErrInvalid.Errorf("scrambling needs a scrambled sequence and a key of %d bytes", ScrambleKeyBytes)
	}
	block, err := aes.NewCipher(key)
	if err != nil {
		return nil, err
	}
	s := &Scrambler{block: block, lowest: d.Start, size: uint64(d.Capacity())}
	s.side = new(big.Int).Sqrt(new(big.Int).SetUint64(s.size-1)).Uint64() + 1
	s.scratch.New = func() any { return new([2][aes.BlockSize]byte) }
	return s, nil
}

// Scramble returns the ID for a counter value, which must be one of the sequence's.
func (s *Scrambler) Scramble(value int64) int64 { return s.walk(value, s.forward) }

// Unscramble is the inverse of Scramble.
func (s *Scrambler) Unscramble(id int64) (int64, error) {
	if !s.holds(id) {
		return 0, ErrInvalid.Errorf("%d is no ID of this sequence, which has those from %d to %d", id, s.lowest, s.lowest+int64(s.size-1))
	}
	return s.walk(id, s.backward), nil
}

func (s *Scrambler) holds(value int64) bool {
	return value >= s.lowest && uint64(value-s.lowest) < s.size
}

type feistel func(blocks *[2][aes.BlockSize]byte, left, right uint64) (uint64, uint64)

func (s *Scrambler) walk(value int64, network feistel) int64 {
	if !s.holds(value) {
		panic("ids: a value from outside the sequence would be scrambled onto another's ID")
	}
	blocks := s.scratch.Get().(*[2][aes.BlockSize]byte)
	defer s.scratch.Put(blocks)
	for n := uint64(value - s.lowest); ; {
		left, right := network(blocks, n/s.side, n%s.side)
		if n = left*s.side + right; n < s.size {
			return s.lowest + int64(n)
		}
	}
}

func (s *Scrambler) forward(blocks *[2][aes.BlockSize]byte, left, right uint64) (uint64, uint64) {
	for round := range uint64(feistelRounds) {
		left, right = right, s.reduce(left+s.mix(blocks, round, right))
	}
	return left, right
}

func (s *Scrambler) backward(blocks *[2][aes.BlockSize]byte, left, right uint64) (uint64, uint64) {
	for round := uint64(feistelRounds); round > 0; round-- {
		left, right = s.reduce(right+s.side-s.mix(blocks, round-1, left)), left
	}
	return left, right
}

// mix is the round function; its result is below side.
func (s *Scrambler) mix(blocks *[2][aes.BlockSize]byte, round, half uint64) uint64 {
	binary.LittleEndian.PutUint64(blocks[0][:], round<<32|half)
	binary.LittleEndian.PutUint64(blocks[0][8:], s.size)
	s.block.Encrypt(blocks[1][:], blocks[0][:])
	scaled, _ := bits.Mul64(binary.LittleEndian.Uint64(blocks[1][:]), s.side)
	return scaled
}

// reduce is n modulo side, for n below twice that. If n is below side, the subtraction
// wraps to a huge number and min picks n, which needs no branch.
func (s *Scrambler) reduce(n uint64) uint64 { return min(n, n-s.side) }
