package e2e

import (
	"fmt"
	"math/rand/v2"
	"net"
	"testing"
)

// The ports lie above idraft's defaults and below those that kernels give to
// outgoing connections, so none is taken while its node is down.
const (
	firstPort = 20000
	lastPort  = 32000
	// blockSize leaves room for the three nodes of `idraft dev`.
	blockSize = 25
)

// reserveAddresses returns blockSize-1 free loopback addresses. It listens on the
// block's first port until the test ends, which keeps other tests, and other runs
// of this package, out of the rest.
func reserveAddresses(t testing.TB) []string {
	t.Helper()
	for range 100 {
		block := make([]string, blockSize)
		base := firstPort + blockSize*rand.N((lastPort-firstPort)/blockSize)
		for i := range block {
			block[i] = fmt.Sprint("127.0.0.1:", base+i)
		}
		lock, err := net.Listen("tcp", block[0])
		if err != nil {
			continue
		}
		t.Cleanup(func() { lock.Close() })
		if allFree(block[1:]) {
			return block[1:]
		}
	}
	t.Fatalf("no free ports from %d to %d", firstPort, lastPort)
	return nil
}

func allFree(addresses []string) bool {
	for _, address := range addresses {
		listener, err := net.Listen("tcp", address)
		if err != nil {
			return false
		}
		listener.Close()
	}
	return true
}
