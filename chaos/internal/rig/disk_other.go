//go:build !linux

package rig

import "errors"

var errNoDisks = errors.New("it needs Linux")

func newDisk(string) (*disk, error) { return nil, errNoDisks }

func (*disk) crash(string) (*disk, error) { return nil, errNoDisks }
