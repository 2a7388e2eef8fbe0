// Package page serves the read-only status page. It is one HTML document with no script
// and no external asset. Names, descriptions and other text from users are always
// escaped.
package page

import (
	"context"
	"errors"
	"net/http"
	"net/url"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/gateway/internal/backend"
	"github.com/idraft/idraft/internal/view"
	"github.com/idraft/idraft/rpc/auth"
	"github.com/idraft/idraft/rpc/idraftv1"
)

// Routes returns the handlers by their patterns.
func Routes(api *backend.Client) map[string]http.Handler {
	return map[string]http.Handler{"GET /{$}": handler{api}}
}

type handler struct{ *backend.Client }

func (h handler) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	_, token, basic := r.BasicAuth()
	if !basic {
		token = auth.Bearer(r.Header.Get("Authorization"))
	}
	ctx, cancel := context.WithTimeout(backend.WithCaller(r.Context(), token, r.RemoteAddr), backend.Timeout)
	defer cancel()

	status, err := h.Admin.Status(ctx, new(idraftv1.StatusRequest))
	switch {
	case err == nil:
		render(w, http.StatusOK, h.load(ctx, view.NewStatus(status), parseQuery(r.URL.Query())))
	// A browser whose token lacks rights gets 401 too. After a 403 it would keep sending
	// that password, and never ask for another.
	case errors.Is(err, ids.ErrUnauthenticated), basic && errors.Is(err, ids.ErrDenied):
		w.Header().Set("WWW-Authenticate", `Basic realm="idraft", charset="UTF-8"`)
		render(w, http.StatusUnauthorized, content{
			Refusal: "This page needs a token with the role read, manage or admin. Give it as the password, with any user name.", RefusalCause: err.Error(),
		})
	case errors.Is(err, ids.ErrDenied):
		render(w, http.StatusForbidden, content{Refusal: err.Error()})
	default:
		render(w, http.StatusServiceUnavailable, content{Refusal: err.Error()})
	}
}

// query is the parameters of the page's URL. The page keeps no other state.
type query struct {
	Search, PageToken string
	// Name and ID are the fields of the form that decodes an ID.
	Name, ID string
}

func parseQuery(values url.Values) query {
	// Invalid UTF-8 is replaced, since a protocol buffer's string cannot carry it.
	get := func(name string) string { return strings.ToValidUTF8(values.Get(name), "\uFFFD") }
	return query{Search: get("search"), PageToken: get("page_token"), Name: get("name"), ID: strings.TrimSpace(get("id"))}
}

const (
	pageSize = 50
	// maxLeases bounds the leases shown for each Snowflake sequence.
	maxLeases = 100
	// maxSeries bounds the series shown for each sequence.
	maxSeries = 20
	// leaderlessWait bounds the calls that need a leader while there is none. It is
	// short, because the visitor then mostly wants the list of members, which needs no
	// leader.
	leaderlessWait = time.Second
)

// content is what the template shows. Each section has its own error, so that one failed
// call does not hide the others.
type content struct {
	// Refusal, if it is set, is shown with RefusalCause instead of everything else.
	Refusal, RefusalCause string

	Query  query
	Status view.Status
	Leader string

	Sequences     []view.Sequence
	NextPageToken string
	ListError     error
	Workers       []*workers
	Series        []*seriesList

	Decoded     *view.Decoded
	DecodeError error
}

// workers lists the leases of one Snowflake sequence.
type workers struct {
	Sequence string
	Leases   []view.Lease
	Omitted  int
	Error    error
}

// seriesList is a sequence with the first of its series.
type seriesList struct {
	view.Sequence
	Error error
}

// load fetches the rest of the page's content, with concurrent calls.
func (h handler) load(ctx context.Context, status view.Status, q query) content {
	c := content{Query: q, Status: status}
	if i := slices.IndexFunc(status.Members, func(m view.Member) bool { return m.Role == "leader" }); i >= 0 {
		c.Leader = status.Members[i].Name
	} else {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, leaderlessWait)
		defer cancel()
	}

	var calls sync.WaitGroup
	if q.ID != "" {
		calls.Go(func() { c.Decoded, c.DecodeError = h.decode(ctx, q) })
	}
	list, err := h.Admin.ListSequences(ctx, &idraftv1.ListSequencesRequest{PageSize: pageSize, PageToken: q.PageToken, Search: q.Search})
	c.NextPageToken, c.ListError = list.GetNextPageToken(), err
	for _, message := range list.GetSequences() {
		s := view.NewSequence(message)
		c.Sequences = append(c.Sequences, s)
		if s.Snowflake != nil {
			l := &workers{Sequence: s.Name}
			c.Workers = append(c.Workers, l)
			calls.Go(func() { h.loadLeases(ctx, l) })
		}
		if s.HasSeries() {
			l := &seriesList{Sequence: s}
			c.Series = append(c.Series, l)
			calls.Go(func() { h.loadSeries(ctx, l) })
		}
	}
	calls.Wait()
	return c
}

func (h handler) loadLeases(ctx context.Context, l *workers) {
	found, err := h.Admin.GetSequence(ctx, &idraftv1.GetSequenceRequest{Name: l.Sequence})
	if err != nil {
		l.Error = err
		return
	}
	all := view.NewSequenceInFull(found).Leases
	l.Leases = all[:min(len(all), maxLeases)]
	l.Omitted = len(all) - len(l.Leases)
}

func (h handler) loadSeries(ctx context.Context, l *seriesList) {
	page, err := h.Admin.ListSeries(ctx, &idraftv1.ListSeriesRequest{Name: l.Name, PageSize: maxSeries})
	l.Sequence, l.Error = l.WithSeries(page.GetSeries(), page.GetNextPageToken() != ""), err
}

func (h handler) decode(ctx context.Context, q query) (*view.Decoded, error) {
	decoded, err := h.Admin.Decode(ctx, &idraftv1.DecodeRequest{Name: q.Name, Id: q.ID})
	if err != nil {
		return nil, err
	}
	return new(view.NewDecoded(q.ID, decoded)), nil
}
