// Package redisclient speaks as much of the Redis protocol as taking IDs needs:
// it sends commands, singly or pipelined, and reads integer replies. The server
// may be idraft or Redis itself.
//
// It never retries a command, so its caller sees every failure, and a call that
// succeeds on an open connection allocates nothing.
package redisclient

import (
	"bufio"
	"bytes"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"strconv"
	"strings"
)

// ErrorReply is the text of a server's error reply, such as "NOTFOUND no such sequence".
type ErrorReply string

func (e ErrorReply) Error() string { return string(e) }

// ErrUnexpectedReply means that the server answered, but not with an error or with
// the type of reply that the command has. Any error besides this and [ErrorReply]
// is the connection's, and does not tell whether the server ran the command.
var ErrUnexpectedReply = errors.New("unexpected reply")

// Client is one connection, for one goroutine. It connects on first use, and again
// after the connection has broken or been closed.
type Client struct {
	// Address is HOST:PORT or unix:PATH.
	Address string
	// Token, if set, is sent with AUTH on each new connection.
	Token string
	TLS   *tls.Config
	// SharedContext says that many calls get the same context. The connection is then
	// closed when that context ends, which costs a call nothing. Otherwise each call
	// sets its context's deadline on the connection, and does not notice a cancellation.
	SharedContext bool

	conn   net.Conn
	reader *bufio.Reader
	// With SharedContext, watched is the Done channel of the context that closes conn.
	watched <-chan struct{}
	unwatch func() bool
}

// Command encodes one command. To pipeline commands, send them concatenated.
func Command(words ...string) []byte {
	command := fmt.Appendf(nil, "*%d\r\n", len(words))
	for _, word := range words {
		command = fmt.Appendf(command, "$%d\r\n%s\r\n", len(word), word)
	}
	return command
}

// Do sends one command and returns its integer reply.
func (c *Client) Do(ctx context.Context, command []byte) (int64, error) {
	if err := c.Send(ctx, command); err != nil {
		return 0, err
	}
	return c.Receive()
}

// Send writes commands, each of which then needs a [Client.Receive]. If Send fails,
// those calls fail too.
func (c *Client) Send(ctx context.Context, commands []byte) error {
	if c.conn == nil || c.SharedContext && c.watched != ctx.Done() {
		if err := c.connect(ctx); err != nil {
			c.Close()
			return err
		}
	}
	if !c.SharedContext {
		deadline, _ := ctx.Deadline()
		_ = c.conn.SetDeadline(deadline) // if the connection is broken, Write fails
	}
	_, err := c.conn.Write(commands)
	if err != nil {
		c.Close()
	}
	return err
}

// Receive reads the integer reply to the oldest unanswered command.
func (c *Client) Receive() (int64, error) {
	digits, err := c.readReply(':')
	if err != nil {
		return 0, err
	}
	value, err := strconv.ParseInt(string(digits), 10, 64)
	if err != nil {
		return 0, fmt.Errorf("%w: %w", ErrUnexpectedReply, err)
	}
	return value, nil
}

// Close closes the connection, if there is one. The client can still be used.
func (c *Client) Close() {
	if c.conn == nil {
		return
	}
	if c.SharedContext {
		c.unwatch()
	}
	c.conn.Close()
	c.conn = nil
}

func (c *Client) connect(ctx context.Context) error {
	c.Close()
	network, address := "tcp", c.Address
	if path, ok := strings.CutPrefix(address, "unix:"); ok {
		network, address = "unix", path
	}
	dial := new(net.Dialer).DialContext
	if c.TLS != nil {
		dial = (&tls.Dialer{Config: c.TLS}).DialContext
	}
	conn, err := dial(ctx, network, address)
	if err != nil {
		return err
	}
	c.conn, c.reader = conn, bufio.NewReader(conn)
	if c.SharedContext {
		c.watched, c.unwatch = ctx.Done(), context.AfterFunc(ctx, func() { conn.Close() })
	}
	if c.Token == "" {
		return nil
	}
	if err = c.Send(ctx, Command("AUTH", c.Token)); err == nil {
		_, err = c.readReply('+')
	}
	return err
}

// readReply returns the content of a one-line reply that begins with the byte kind.
// Unless it has read a whole reply it closes the connection, since whatever is left
// or comes late would be taken for the reply to the next command.
func (c *Client) readReply(kind byte) ([]byte, error) {
	if c.conn == nil {
		return nil, net.ErrClosed
	}
	line, err := c.reader.ReadSlice('\n')
	if err != nil {
		c.Close()
		// The start of an overlong line still shows what type of reply it is.
		if !errors.Is(err, bufio.ErrBufferFull) {
			return nil, err
		}
	}
	content := bytes.TrimSpace(line[1:])
	switch line[0] {
	case kind:
		return content, nil
	case '-':
		return nil, ErrorReply(content)
	default:
		c.Close()
		return nil, fmt.Errorf("%w %.100q", ErrUnexpectedReply, line)
	}
}
