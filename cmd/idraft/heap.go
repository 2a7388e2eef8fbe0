package main

import "runtime"

// heapFloor keeps a node with little state from collecting garbage hundreds of
// times a second under load. Unlike a higher GOGC, it costs a large heap no more.
const heapFloor = 12 << 20

// holdHeapFloor counts as live memory until release is called. It is never
// touched, so it takes none itself.
func holdHeapFloor() (release func()) {
	floor := make([]byte, heapFloor)
	return func() { runtime.KeepAlive(floor) }
}
