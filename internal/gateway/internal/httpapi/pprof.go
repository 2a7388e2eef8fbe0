package httpapi

import (
	"net/http"
	"net/http/pprof" // also registers on http.DefaultServeMux, which nothing serves

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/gateway/internal/backend"
	"github.com/idraft/idraft/rpc/auth"
)

// profiles serves Go's profiles of this process to admins. The handlers of package pprof
// extend the server's write timeout by the seconds that they are asked for.
func profiles(api *backend.Client) http.HandlerFunc {
	mux := http.NewServeMux()
	mux.HandleFunc("/debug/pprof/", pprof.Index)
	mux.HandleFunc("/debug/pprof/cmdline", pprof.Cmdline)
	mux.HandleFunc("/debug/pprof/profile", pprof.Profile)
	mux.HandleFunc("/debug/pprof/symbol", pprof.Symbol)
	mux.HandleFunc("/debug/pprof/trace", pprof.Trace)
	return func(w http.ResponseWriter, r *http.Request) {
		if err := mayProfile(api, r); err != nil {
			writeError(w, err)
			return
		}
		w.Header().Set("Cache-Control", "no-store")
		mux.ServeHTTP(w, r)
	}
}

func mayProfile(api *backend.Client, r *http.Request) error {
	if err := checkOrigin(r); err != nil {
		return err
	}
	token := bearer(r)
	caller, err := identify(api, r, token)
	switch {
	case err != nil:
		return err
	case token == "" && caller.GetName() != auth.Anyone: // an agent does not lend its own token for this
		return ids.ErrUnauthenticated.Errorf("a profile needs an admin token: pass one as \"Authorization: Bearer TOKEN\"")
	}
	return auth.Rights{Name: caller.GetName(), Role: caller.GetRole()}.MayAdminister()
}
