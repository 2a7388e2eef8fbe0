// Package page is the read-only status page. It is one document with no script
// and no outside asset, in which all that users wrote stays text.
package page

import (
	"context"
	"errors"
	"net/http"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/gateway/internal/source"
	"github.com/idraft/idraft/internal/view"
	"github.com/idraft/idraft/rpc/auth"
	"github.com/idraft/idraft/rpc/idraftv1"
)

// Routes returns the handlers by their patterns.
func Routes(src *source.Source) map[string]http.Handler {
	return map[string]http.Handler{"GET /{$}": handler{src}}
}

type handler struct{ *source.Source }

func (h handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	_, token, basic := r.BasicAuth()
	if !basic {
		token = auth.Bearer(r.Header.Get("Authorization"))
	}
	ctx, cancel := context.WithTimeout(source.WithCaller(r.Context(), token, r.RemoteAddr), source.Timeout)
	defer cancel()

	status, err := h.Admin.Status(ctx, new(idraftv1.StatusRequest))
	switch {
	case err == nil:
		render(w, http.StatusOK, h.gather(ctx, view.NewStatus(status), parseQuery(r.URL.Query())))
	// After a 403 a browser would keep the password, and never ask for a better one.
	case errors.Is(err, ids.ErrUnauthenticated), basic && errors.Is(err, ids.ErrDenied):
		w.Header().Set("WWW-Authenticate", `Basic realm="idraft", charset="UTF-8"`)
		render(w, http.StatusUnauthorized, content{Refusal: "This page needs an admin token. Give it as the password, with any user name."})
	case errors.Is(err, ids.ErrDenied):
		render(w, http.StatusForbidden, content{Refusal: err.Error()})
	default:
		render(w, http.StatusServiceUnavailable, content{Refusal: err.Error()})
	}
}
