package ports

import (
	"net"
	"testing"

	"github.com/idraft/idraft/internal/must"
)

func TestABlockIsConsecutiveFreeAndExclusive(t *testing.T) {
	block, err := Reserve(blockSize - 1)
	must.Succeed(t, err)
	defer block.Release()
	if len(block.Addresses) != blockSize-1 {
		t.Fatalf("got %d addresses", len(block.Addresses))
	}
	if _, err := reserveAt(block.First-1, 1); err == nil {
		t.Error("a block was reserved twice")
	}
	for i, address := range block.Addresses {
		if want := loopback(block.First + i); address != want {
			t.Errorf("address %d is %s, want %s", i, address, want)
		}
		listener, err := net.Listen("tcp", address)
		must.Succeed(t, err)
		listener.Close()
	}
}

func TestABlockWithAPortInUseIsPassedOver(t *testing.T) {
	block, err := Reserve(2)
	must.Succeed(t, err)
	listener, err := net.Listen("tcp", block.Addresses[1])
	must.Succeed(t, err)
	defer listener.Close()
	block.Release()
	if _, err := reserveAt(block.First-1, 2); err == nil {
		t.Error("a port in use was reserved")
	}
}

func TestACountThatFitsNoBlockIsRefused(t *testing.T) {
	for _, count := range []int{0, blockSize} {
		if _, err := Reserve(count); err == nil {
			t.Errorf("reserved %d ports", count)
		}
	}
}
