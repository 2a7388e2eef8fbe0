// Package httpapi is the HTTP front: idraft's JSON API, and Leaf's and Tinyid's routes.
//
// A request is read and checked in full before anything is allocated, so one that
// is malformed costs no ID. Neither does HEAD, whose reply could not carry one.
package httpapi

import (
	"net/http"
	"path"
	"strings"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/gateway/internal/source"
)

// Routes returns the handlers by their patterns. Leaf's Snowflake route draws on
// the sequence named leafSnowflake, which may be empty.
func Routes(src *source.Source, leafSnowflake string) map[string]http.Handler {
	api, leaf, tinyid := v1{src}, leaf{src, leafSnowflake}, tinyid{src}
	return map[string]http.Handler{
		"/v1":  api,
		"/v1/": api,

		"/api/segment/get/{key...}":   leafRoute(leaf.segment),
		"/api/snowflake/get/{key...}": leafRoute(leaf.snowflake),
		"/decodeSnowflakeId":          leafRoute(leaf.decode),

		"/tinyid/id/nextId":              tinyidRoute{tinyid.list, writeEnvelope},
		"/tinyid/id/nextIdSimple":        tinyidRoute{tinyid.list, writeSimple},
		"/tinyid/id/nextSegmentId":       tinyidRoute{tinyid.segment, writeEnvelope},
		"/tinyid/id/nextSegmentIdSimple": tinyidRoute{tinyid.segment, writeSimple},
	}
}

// RefuseUnclean keeps a mux from redirecting a//b to a/b, which is another sequence.
func RefuseUnclean(next http.Handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if raw := r.URL.EscapedPath(); raw != "/" && path.Clean(raw) != strings.TrimSuffix(raw, "/") {
			writeError(w, ids.ErrInvalid.Errorf("the path has an empty, . or .. segment: percent-encode the slashes and dots of a name"))
			return
		}
		next.ServeHTTP(w, r)
	}
}
