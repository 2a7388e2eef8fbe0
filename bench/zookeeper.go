//go:build unix

package main

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"os"
	"path"
	"path/filepath"
	"strconv"
	"time"

	"github.com/go-zookeeper/zk"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/bench"
)

const zooKeeperJar = "/usr/share/java/zookeeper.jar"

// startZooKeeper returns the address of the leader of three nodes.
func (l *lab) startZooKeeper(ctx context.Context) (leader string, err error) {
	java, err := find("java")
	if err != nil {
		return "", err
	}
	if _, err := os.Stat(zooKeeperJar); err != nil {
		return "", fmt.Errorf("%s is %w", zooKeeperJar, errMissing)
	}
	a, err := l.reserve(9)
	if err != nil {
		return "", err
	}
	config := "tickTime=2000\ninitLimit=10\nsyncLimit=5\nadmin.enableServer=false\nclientPortAddress=127.0.0.1\n"
	for i := range 3 {
		config += fmt.Sprintf("server.%d=%s:%s\n", i+1, a[3+i], port(a[6+i]))
	}
	for i, address := range a[:3] {
		h, err := l.newHome("")
		if err != nil {
			return "", err
		}
		file := filepath.Join(h.dir, "zoo.cfg")
		if err := errors.Join(
			os.WriteFile(file, fmt.Appendf(nil, "%sdataDir=%s\nclientPort=%s\n", config, h.dir, port(address)), 0o600),
			os.WriteFile(filepath.Join(h.dir, "myid"), []byte(strconv.Itoa(i+1)), 0o600),
		); err != nil {
			return "", err
		}
		if _, err := l.start(h, nil, java, "-Xmx512m", "-XX:-UsePerfData", "-cp", zooKeeperJar, "org.apache.zookeeper.server.quorum.QuorumPeerMain", file); err != nil {
			return "", err
		}
	}
	err = l.awaitReady(ctx, func(context.Context) error {
		for _, address := range a[:3] {
			switch status := zooKeeperStatus(address); {
			case bytes.Contains(status, []byte("Mode: leader")):
				leader = address
			case !bytes.Contains(status, []byte("Mode: follower")):
				return errors.New("a node is not ready")
			}
		}
		return nil
	})
	return leader, err
}

// zooKeeperStatus is empty for a node that does not answer.
func zooKeeperStatus(address string) []byte {
	conn, err := net.DialTimeout("tcp", address, time.Second)
	if err != nil {
		return nil
	}
	defer conn.Close()
	_ = conn.SetDeadline(time.Now().Add(time.Second))
	fmt.Fprint(conn, "srvr")
	status, _ := io.ReadAll(conn)
	return status
}

func measureZooKeeper(ctx context.Context, l *lab) error {
	leader, err := l.startZooKeeper(ctx)
	if err != nil {
		return err
	}
	// One session pipelines the calls of all callers.
	conn, _, err := zk.Connect([]string{leader}, 30*time.Second, zk.WithLogger(log.New(io.Discard, "", 0)))
	if err != nil {
		return err
	}
	defer conn.Close()
	anyone := zk.WorldACL(zk.PermAll)
	open := func() (bench.Target, error) {
		parent, err := conn.Create("/ids", nil, zk.FlagSequence, anyone)
		return sharedCall(func(context.Context) (ids.Range, error) {
			name, err := conn.Create(parent+"/0", nil, zk.FlagSequence, anyone)
			if err != nil {
				return ids.Range{}, err
			}
			return single(strconv.ParseInt(path.Base(name), 10, 64))
		}), err
	}
	// The JVM is several times slower until it has compiled the hot paths.
	if _, err := load(ctx, bench.Load{Callers: manyCallers, Duration: 24 * l.duration}, open); err != nil {
		return err
	}
	return l.record(ctx, source{zooKeeperNode, open})
}
