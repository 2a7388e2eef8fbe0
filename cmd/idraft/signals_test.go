package main

import (
	"os"
	"syscall"
	"testing"
	"testing/synctest"
	"time"
)

func TestTheEchoOfASignalIsNoSecondSignal(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		signals, second := make(chan os.Signal), make(chan struct{})
		go func() { awaitAnother(signals); close(second) }()
		signals <- syscall.SIGTERM
		time.Sleep(time.Second)
		select {
		case <-second:
			t.Fatal("a signal at the same moment counted")
		default:
		}
		signals <- syscall.SIGTERM
		<-second
	})
}
