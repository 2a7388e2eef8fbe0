package resp

import (
	"io"
	"net"
	"strings"
	"testing"
	"testing/synctest"
)

// A pipe has no buffer, like a socket whose client writes on and reads nothing.
func TestSmallRepliesNeverWaitForAClientThatIsStillWriting(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		server, client := net.Pipe()
		s := newSender(server)
		for _, reply := range []string{":1\r\n", ":2\r\n", ":3\r\n"} {
			if err := s.send([]byte(reply)); err != nil {
				t.Fatal(err)
			}
		}
		go func() { s.writing.Wait(); server.Close() }()
		if got, err := io.ReadAll(client); strings.Join(strings.Fields(string(got)), "") != ":1:2:3" {
			t.Errorf("got %q, %v", got, err)
		}
	})
}
