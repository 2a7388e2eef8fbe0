package operate

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/idraft/idraft/client"
	"github.com/idraft/idraft/fsm"
	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/rpc/idraftv1"
)

// statusGrace is how long Status waits for a better answer once it has one from a node
// that cannot serve. Without this bound, one dead endpoint would cost the whole
// timeout.
const statusGrace = 2 * time.Second

// Status asks all endpoints at once and returns the most useful answer: that of a node
// that can serve, or else of any member, or else of an empty node. It fails only if no
// node answers.
func Status(ctx context.Context, cfg client.Config) (*idraftv1.StatusResponse, error) {
	type answer struct {
		status *idraftv1.StatusResponse
		err    error
	}
	var asking sync.WaitGroup
	defer asking.Wait()
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	answers := make(chan answer, len(cfg.Endpoints))
	for _, endpoint := range cfg.Endpoints {
		asking.Go(func() {
			status, err := StatusAt(ctx, cfg, endpoint)
			answers <- answer{status, err}
		})
	}

	var best *idraftv1.StatusResponse
	var errs []error
	var grace <-chan time.Time
	for range cfg.Endpoints {
		select {
		case <-grace:
			return best, nil
		case a := <-answers:
			switch {
			case a.err != nil:
				if !slices.ContainsFunc(errs, func(seen error) bool { return seen.Error() == a.err.Error() }) {
					errs = append(errs, a.err)
				}
			case a.status.GetCluster() != "" && a.status.GetProblem() == "":
				return a.status, nil
			case best.GetCluster() == "":
				best, grace = a.status, time.After(statusGrace)
			}
		}
	}
	if best == nil {
		return nil, errors.Join(errs...)
	}
	return best, nil
}

// StatusAt returns the status of the node at endpoint, and asks no other node.
func StatusAt(ctx context.Context, cfg client.Config, endpoint string) (*idraftv1.StatusResponse, error) {
	n, err := dial(cfg, endpoint)
	if err != nil {
		return nil, err
	}
	defer n.close()
	err = n.refresh(ctx)
	return n.status, err
}

// CheckUnderstood refuses a definition with an attribute that some member does not know.
// Nodes check this themselves, except those of the first release: if one of them takes the
// call and one leads, the attribute is dropped in silence.
func CheckUnderstood(ctx context.Context, admin idraftv1.AdminServiceClient, d ids.Definition) error {
	feature := fsm.Needs(&fsm.Update{Definition: d})
	if feature.Since == fsm.FirstVersion {
		return nil
	}
	status, err := admin.Status(ctx, &idraftv1.StatusRequest{})
	var behind []string
	for _, m := range status.GetMembers() {
		if fsm.Version(m.GetMember().GetCommandVersion()) < feature.Since {
			behind = append(behind, m.GetMember().GetName())
		}
	}
	if behind != nil {
		return fsm.ErrNotUnderstood(feature, behind)
	}
	return err
}

// EachSequence calls visit for every sequence of the cluster, reading page by page.
func EachSequence(ctx context.Context, admin idraftv1.AdminServiceClient, visit func(*idraftv1.Sequence)) error {
	for next := ""; ; {
		page, err := admin.ListSequences(ctx, &idraftv1.ListSequencesRequest{PageToken: next})
		if err != nil {
			return err
		}
		for _, s := range page.GetSequences() {
			visit(s)
		}
		if next = page.GetNextPageToken(); next == "" {
			return nil
		}
	}
}

// EachToken calls visit for every token of the cluster, reading page by page.
func EachToken(ctx context.Context, admin idraftv1.AdminServiceClient, visit func(*idraftv1.Token)) error {
	for next := ""; ; {
		page, err := admin.ListTokens(ctx, &idraftv1.ListTokensRequest{PageToken: next})
		if err != nil {
			return err
		}
		for _, token := range page.GetTokens() {
			visit(token)
		}
		if next = page.GetNextPageToken(); next == "" {
			return nil
		}
	}
}
