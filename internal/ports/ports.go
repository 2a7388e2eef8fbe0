// Package ports reserves loopback ports for servers that a test, a chaos run or a
// benchmark starts as child processes.
//
// Listening on port 0 does not serve there: the address must be known before the
// server starts, and must stay free while the server is down between restarts.
package ports

import (
	"fmt"
	"math/rand/v2"
	"net"
	"strconv"
)

const (
	// The ports lie above idraft's defaults and below the ephemeral range, so that
	// no outgoing connection takes one while its server is down.
	lowest, highest = 10_000, 32_000
	// All blocks have one size, so two reservations overlap only if they want the
	// same lock port.
	blockSize = 64
	attempts  = 100
)

// Block is a run of consecutive ports on 127.0.0.1. Until it is released, no other
// call of [Reserve], in this process or another, returns any of them.
type Block struct {
	// First is the port of Addresses[0].
	First     int
	Addresses []string

	// lock listens on the port below First. The kernel gives that port to one
	// process at a time, and frees it however the process ends.
	lock net.Listener
}

// Reserve returns count free ports, at most 63. The caller must keep the block
// until it calls [Block.Release]: the garbage collector would close the lock.
func Reserve(count int) (*Block, error) {
	if count < 1 || count >= blockSize {
		return nil, fmt.Errorf("cannot reserve %d ports: a block holds from 1 to %d", count, blockSize-1)
	}
	var err error
	for range attempts {
		var block *Block
		if block, err = reserveAt(lowest+blockSize*rand.N((highest-lowest)/blockSize), count); err == nil {
			return block, nil
		}
	}
	return nil, fmt.Errorf("no %d free ports in a row from %d to %d: %w", count, lowest, highest, err)
}

func reserveAt(lockPort, count int) (*Block, error) {
	lock, err := net.Listen("tcp", loopback(lockPort))
	if err != nil {
		return nil, err
	}
	block := &Block{First: lockPort + 1, lock: lock}
	for i := range count {
		// A program that knows nothing of the lock may be using the port.
		probe, err := net.Listen("tcp", loopback(block.First+i))
		if err != nil {
			block.Release()
			return nil, err
		}
		probe.Close()
		block.Addresses = append(block.Addresses, probe.Addr().String())
	}
	return block, nil
}

// Release lets others reserve the ports. It may be called more than once.
func (b *Block) Release() { b.lock.Close() }

func loopback(port int) string { return "127.0.0.1:" + strconv.Itoa(port) }
