package bench

import (
	"bufio"
	"bytes"
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"strconv"

	"github.com/idraft/idraft/client"
	"github.com/idraft/idraft/ids"
)

// Redis returns a target that sends INCR key over one connection a caller, with
// no pipelining. The server may be idraft or Redis itself.
func Redis(address, token, key string) Target {
	f := redisFront(Options{FrontAddress: address, Client: client.Config{Token: token}}, []string{key})
	return Target{Close: f.close, Open: func(int) (Call, error) {
		draw := f.open()
		return func(ctx context.Context) (ids.Range, error) { return draw(ctx, 0) }, nil
	}}
}

func redisFront(o Options, names []string) front {
	commands := make([][]byte, len(names))
	for i, name := range names {
		if o.Count > 0 {
			commands[i] = redisCommand("INCRBY", name, strconv.FormatInt(o.Count, 10))
		} else {
			commands[i] = redisCommand("INCR", name)
		}
	}
	count := max(o.Count, 1)
	var conns []*redisConn
	return front{
		open: func() draw {
			c := &redisConn{address: o.FrontAddress, token: o.Client.Token, tls: o.Client.TLS}
			conns = append(conns, c)
			return func(ctx context.Context, sequence int) (ids.Range, error) {
				last, err := c.integer(ctx, commands[sequence])
				return ids.Range{First: last - count + 1, Count: count, Increment: 1}, err
			}
		},
		close: func() {
			for _, c := range conns {
				c.close()
			}
		},
	}
}

func redisCommand(words ...string) []byte {
	command := fmt.Appendf(nil, "*%d\r\n", len(words))
	for _, word := range words {
		command = fmt.Appendf(command, "$%d\r\n%s\r\n", len(word), word)
	}
	return command
}

// redisConn connects on first use, and again after a broken connection.
type redisConn struct {
	address, token string
	tls            *tls.Config

	conn    net.Conn
	reader  *bufio.Reader
	done    <-chan struct{} // of the context whose end closes conn
	unwatch func() bool
}

func (c *redisConn) integer(ctx context.Context, command []byte) (int64, error) {
	if c.conn == nil || c.done != ctx.Done() {
		if err := c.connect(ctx); err != nil {
			return 0, err
		}
	}
	reply, err := c.exchange(command, ':')
	if err != nil {
		return 0, err
	}
	return strconv.ParseInt(string(reply), 10, 64)
}

func (c *redisConn) connect(ctx context.Context) error {
	c.close()
	dial := new(net.Dialer).DialContext
	if c.tls != nil {
		dial = (&tls.Dialer{Config: c.tls}).DialContext
	}
	conn, err := dial(ctx, "tcp", c.address)
	if err != nil {
		return err
	}
	c.conn, c.reader, c.done = conn, bufio.NewReader(conn), ctx.Done()
	// Watching the run's context spares each call a deadline.
	c.unwatch = context.AfterFunc(ctx, func() { conn.Close() })
	if c.token != "" {
		if _, err = c.exchange(redisCommand("AUTH", c.token), '+'); err != nil {
			c.close()
		}
	}
	return err
}

// exchange returns the content of a one-line reply of that kind.
func (c *redisConn) exchange(command []byte, kind byte) (line []byte, err error) {
	if _, err = c.conn.Write(command); err == nil {
		line, err = c.reader.ReadSlice('\n')
	}
	if err != nil {
		c.close()
		return nil, err
	}
	content := bytes.TrimSpace(line[1:])
	switch line[0] {
	case kind:
		return content, nil
	case '-':
		return nil, fmt.Errorf("%s", content)
	default:
		c.close()
		return nil, fmt.Errorf("unexpected reply %.100q", line)
	}
}

func (c *redisConn) close() {
	if c.conn != nil {
		c.unwatch()
		c.conn.Close()
		c.conn = nil
	}
}
