package workload

import (
	"bufio"
	"context"
	"fmt"
	"math/rand/v2"
	"net"
	"strconv"
	"strings"

	"github.com/idraft/idraft/chaos/internal/history"
	"github.com/idraft/idraft/ids"
)

// redisFront is one caller's connection to a Redis front.
type redisFront struct {
	address string
	conn    net.Conn
	replies *bufio.Reader
}

func (w *Workload) redisRoutes(address string) []route {
	f := &redisFront{address: address}
	w.cleanups = append(w.cleanups, f.hangUp)
	plain := func(s *sequence) bool { return counter(s) && keyless(s) && s.Increment == 1 }
	return []route{
		{"Redis INCR", keyless, func(ctx context.Context, _ *rand.Rand, c *connection, s *sequence) {
			w.pipeline(ctx, f, c, s, 1)
		}},
		{"Redis pipeline", keyless, func(ctx context.Context, random *rand.Rand, c *connection, s *sequence) {
			w.pipeline(ctx, f, c, s, 2+random.IntN(maxCount))
		}},
		{"Redis INCRBY", plain, func(ctx context.Context, random *rand.Rand, c *connection, s *sequence) {
			_ = w.take(ctx, taker{c, f.incrBy}, s, w.request(random, s))
		}},
	}
}

// pipeline sends count INCRs at once. It records each ID, and the first failure.
func (w *Workload) pipeline(ctx context.Context, f *redisFront, c *connection, s *sequence, count int) {
	lasting, failed := s.lasting(), false
	start := w.cfg.Recorder.Now()
	f.send(ctx, strings.Repeat(command("INCR", s.Name), count))
	for range count {
		id, err := f.receive()
		op := history.Op{Call: history.Next, Client: c.index, Sequence: s.index, Start: start, End: w.cfg.Recorder.Now(), Outcome: s.outcome(err, lasting)}
		if err == nil {
			op.First, op.Count = id, 1
		}
		if !failed || op.Outcome != history.Unknown {
			w.cfg.Recorder.Record(op)
		}
		failed = failed || err != nil
	}
}

func (f *redisFront) incrBy(ctx context.Context, name, _ string, count int64) (ids.Range, error) {
	f.send(ctx, command("INCRBY", name, strconv.FormatInt(count, 10)))
	last, err := f.receive()
	return ids.Range{First: last - count + 1, Count: count, Increment: 1}, err
}

func command(words ...string) string {
	text := fmt.Appendf(nil, "*%d\r\n", len(words))
	for _, word := range words {
		text = fmt.Appendf(text, "$%d\r\n%s\r\n", len(word), word)
	}
	return string(text)
}

// send connects if need be, and leaves a failure for receive to report.
func (f *redisFront) send(ctx context.Context, commands string) {
	if f.conn == nil {
		conn, err := dial(ctx, f.address)
		if err != nil {
			return
		}
		f.conn, f.replies = conn, bufio.NewReader(conn)
	}
	deadline, _ := ctx.Deadline()
	_ = f.conn.SetDeadline(deadline)
	if _, err := f.conn.Write([]byte(commands)); err != nil {
		f.hangUp()
	}
}

// receive reads an integer reply. Most prefixes of errors stand for several
// reasons, so their outcome is unknown.
func (f *redisFront) receive() (int64, error) {
	if f.conn == nil {
		return 0, unknown("no connection")
	}
	line, err := f.replies.ReadString('\n')
	switch {
	case err != nil:
		f.hangUp() // or a late reply would answer the next command
		return 0, unknown(err)
	case strings.HasPrefix(line, "-NOTFOUND "):
		return 0, ids.ErrNotFound
	case line[0] == '-':
		return 0, unknown(line)
	case line[0] != ':':
		f.hangUp()
		return 0, fmt.Errorf("the reply %q is no integer", line)
	}
	return strconv.ParseInt(strings.TrimSpace(line[1:]), 10, 64)
}

func (f *redisFront) hangUp() {
	if f.conn != nil {
		_ = f.conn.Close()
		f.conn = nil
	}
}
