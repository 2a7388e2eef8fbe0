package httpapi

import (
	"bytes"
	"cmp"
	"io"
	"net"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strconv"
	"strings"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/gateway/internal/backend"
	"github.com/idraft/idraft/rpc/auth"
	"github.com/idraft/idraft/rpc/idraftv1"
)

// A caller without a token has rights because of where it is: it can reach an agent, an
// open node or an anonymous sequence. A browser lends its place to every page that it
// shows. A page need not read the reply to do harm, since the IDs are gone anyway.
//
// [http.CrossOriginProtection] does not fit. It passes every GET, by which Leaf's and
// Tinyid's routes allocate, and it does not see DNS rebinding.

// refuseOtherOrigins answers 403 to a request that a page of another origin has made,
// unless it has a token of its own. tokenOf must return the token that next will use.
//
// The status is the same on every route: no client of Leaf or Tinyid is there to read it.
func refuseOtherOrigins(api *backend.Client, tokenOf func(http.ResponseWriter, *http.Request) string, next http.Handler) http.HandlerFunc {
	return func(w http.ResponseWriter, r *http.Request) {
		if err := checkOrigin(r); err != nil && !isRealToken(api, r, tokenOf(w, r)) {
			writeError(w, err)
			return
		}
		next.ServeHTTP(w, r)
	}
}

func headerToken(_ http.ResponseWriter, r *http.Request) string { return bearer(r) }

// parameterToken returns the token of a request on Tinyid's routes, and leaves its body to
// be read again.
func parameterToken(w http.ResponseWriter, r *http.Request) string {
	var read bytes.Buffer
	r.Body = io.NopCloser(io.TeeReader(r.Body, &read))
	parameters, err := readParameters(w, r)
	r.Body = io.NopCloser(&read)
	if err != nil {
		return ""
	}
	return cmp.Or(parameters.Get("token"), bearer(r))
}

// isRealToken reports whether the cluster has checked token and accepted it. An open node
// accepts any text unseen, so there no token is real.
func isRealToken(api *backend.Client, r *http.Request, token string) bool {
	if token == "" {
		return false
	}
	caller, err := identify(api, r, token)
	return err == nil && caller.GetName() != auth.Anyone
}

func identify(api *backend.Client, r *http.Request, token string) (*idraftv1.Token, error) {
	ctx, cancel := callContext(r, token)
	defer cancel()
	identity, err := api.IDs.Identify(ctx, new(idraftv1.IdentifyRequest))
	return identity.GetToken(), err
}

var (
	errOtherOrigin = ids.ErrDenied.Errorf("a web page of another origin made this request: call from a server, or type the address")
	errPrefetch    = ids.ErrDenied.Errorf("a browser made this request in advance, and may never use the reply")
)

// checkOrigin returns an error if a browser has sent r for a page of another origin, or
// for nobody.
func checkOrigin(r *http.Request) error {
	// A page can neither set nor remove a header whose name begins with Sec-.
	site := r.Header.Get("Sec-Fetch-Site")
	switch {
	case r.Header.Get("Sec-Purpose") != "":
		return errPrefetch
	case site == "same-origin", site == "none": // none is the address bar or a bookmark
		return nil
	case site != "":
		return errOtherOrigin
	// Browsers send Sec-Fetch-Site only over HTTPS and to localhost, so weaker signs must do.
	// None speaks HTTP/1.0, which is what nginx passes a request on in by default.
	case !isBrowser(r), !r.ProtoAtLeast(1, 1):
		return nil
	case isRebound(r):
		return ids.ErrDenied.Errorf("a browser reached loopback by the name %.200q, which any web page could arrange: use localhost", r.Host)
	case isProxied(r): // Host may not be what the browser asked for
		return nil
	}
	if page := cmp.Or(r.Header.Get("Origin"), r.Referer()); page != "" {
		if u, err := url.Parse(page); err != nil || !strings.EqualFold(u.Host, r.Host) {
			return errOtherOrigin
		}
	}
	return nil
}

// isBrowser judges a request that has no Sec-Fetch-Site. Every browser sends Accept-Language,
// and few libraries do. Node's fetch does, but it also sends Sec-Fetch-Mode, which a browser
// never sends alone. User-Agent tells less: a page may change it, and PowerShell's says Mozilla.
func isBrowser(r *http.Request) bool {
	return r.Header["Origin"] != nil || r.Header["Accept-Language"] != nil && r.Header["Sec-Fetch-Mode"] == nil
}

// isRebound reports whether r came straight to a loopback port under a name that is not
// loopback's. Whoever owns a name can point it at 127.0.0.1, and the browser then takes
// that owner's page and this port for one origin.
//
// A proxy on this machine passes on a foreign name too, but with the proxy's port. Its
// headers prove nothing here, since a page may set them for its own origin. Under TLS the
// browser has checked the name against the certificate.
func isRebound(r *http.Request) bool {
	local, ok := r.Context().Value(http.LocalAddrContextKey).(*net.TCPAddr)
	asked := url.URL{Host: strings.ToLower(r.Host)}
	if !ok || !local.IP.IsLoopback() || r.TLS != nil || cmp.Or(asked.Port(), "80") != strconv.Itoa(local.Port) {
		return false
	}
	// 0.0.0.0 and ::ffff:127.0.0.1 reach loopback too, but get no Sec-Fetch-Site.
	if ip, err := netip.ParseAddr(asked.Hostname()); err == nil {
		return !ip.IsLoopback() || ip.Is4In6()
	}
	return !strings.HasSuffix("."+asked.Hostname(), ".localhost")
}

// isProxied reports whether r has a header that proxies add. A page can send one to another
// origin only after a preflight request, and none is ever approved.
func isProxied(r *http.Request) bool {
	return slices.ContainsFunc([]string{"Forwarded", "Via", "X-Forwarded-For", "X-Forwarded-Host", "X-Real-Ip"},
		func(name string) bool { return r.Header[name] != nil })
}
