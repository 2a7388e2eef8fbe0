package httpapi

import (
	"encoding/json"
	"net/http"
	"strconv"
)

const (
	typeJSON = "application/json"
	typeText = "text/plain; charset=utf-8"
)

// reply is the body of a response.
type reply struct {
	contentType string
	body        []byte
}

func textReply(text string) reply { return reply{typeText, []byte(text)} }

func jsonReply(value any) (reply, error) {
	body, err := json.Marshal(value)
	return reply{typeJSON, body}, err
}

// write forbids caching, since a cached reply would hand out its IDs again.
func (p reply) write(w http.ResponseWriter, status int) {
	header := w.Header()
	header.Set("Cache-Control", "no-store")
	header.Set("X-Content-Type-Options", "nosniff")
	header.Set("Content-Type", p.contentType)
	if len(p.body) > 0 {
		header.Set("Content-Length", strconv.Itoa(len(p.body)))
	}
	w.WriteHeader(status)
	_, _ = w.Write(p.body) // a caller that has gone leaves a gap, as with any lost reply
}
