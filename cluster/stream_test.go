package cluster

import (
	"net"
	"testing"
	"time"

	"github.com/idraft/idraft/internal/must"
)

func TestAnInboundConnectionMayIdleBetweenRequests(t *testing.T) {
	simulate(t, func(t *testing.T) {
		near, far := net.Pipe()
		defer near.Close()
		go func() {
			_, _ = far.Write([]byte("1"))
			_, _ = far.Read(make([]byte, 1))
			time.Sleep(2 * transportTimeout)
			_, _ = far.Write([]byte("2"))
		}()
		conn, data := &inboundConn{Conn: near}, make([]byte, 1)
		_, err := conn.Read(data)
		must.Succeed(t, err)
		_, err = conn.Write(data)
		must.Succeed(t, err)
		_, err = conn.Read(data)
		must.Succeed(t, err)
	})
}
