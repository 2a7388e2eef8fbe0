package operate

import (
	"context"
	"errors"
	"slices"
	"sync"
	"time"

	"github.com/idraft/idraft/client"
	"github.com/idraft/idraft/rpc/idraftv1"
)

// Without these bounds, one dead endpoint would cost the whole timeout.
const (
	// statusGrace is how long to wait for a better answer after one from a node that
	// cannot serve.
	statusGrace = 2 * time.Second
	// surveyGrace is how long Survey waits for the other endpoints after an answer from a
	// node that can serve.
	surveyGrace = time.Second
)

// Answer is what one endpoint said when it was asked for its status.
type Answer struct {
	Endpoint string
	// Status is nil if the endpoint gave none. Err is nil if it gave a whole one.
	Status *idraftv1.StatusResponse
	Err    error
}

// Status asks all endpoints at once and returns the most useful answer: that of a node
// that can serve, or else of any member, or else of an empty node. It fails only if no
// node answers.
func Status(ctx context.Context, cfg client.Config) (*idraftv1.StatusResponse, error) {
	best, _, err := survey(ctx, cfg, 0)
	return best, err
}

// Survey is like Status, but waits a moment for the other endpoints, and also returns what
// each has answered, in the order of cfg.Endpoints.
func Survey(ctx context.Context, cfg client.Config) (*idraftv1.StatusResponse, []Answer, error) {
	return survey(ctx, cfg, surveyGrace)
}

// survey goes on for grace after the first answer from a node that can serve.
func survey(ctx context.Context, cfg client.Config, grace time.Duration) (*idraftv1.StatusResponse, []Answer, error) {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	answers := make([]Answer, len(cfg.Endpoints))
	var (
		asking sync.WaitGroup
		mu     sync.Mutex
		best   *idraftv1.StatusResponse
	)
	stop := time.AfterFunc(time.Hour, cancel)
	stop.Stop() // it runs from the first answer
	defer stop.Stop()
	for i, endpoint := range cfg.Endpoints {
		asking.Go(func() {
			a := ask(ctx, cfg, endpoint)
			answers[i] = a
			mu.Lock()
			defer mu.Unlock()
			if a.Err != nil || usefulness(a.Status) <= usefulness(best) {
				return
			}
			if best = a.Status; usefulness(best) == fromServingNode {
				stop.Reset(grace)
			} else {
				stop.Reset(statusGrace)
			}
		})
	}
	asking.Wait()
	if best != nil {
		return best, answers, nil
	}
	var errs []error
	for _, a := range answers {
		if !slices.ContainsFunc(errs, func(seen error) bool { return seen.Error() == a.Err.Error() }) {
			errs = append(errs, a.Err)
		}
	}
	return nil, answers, errors.Join(errs...)
}

// The ranks of usefulness.
const (
	noAnswer = iota
	fromEmptyNode
	fromMember
	fromServingNode
)

func usefulness(status *idraftv1.StatusResponse) int {
	switch {
	case status == nil:
		return noAnswer
	case status.GetCluster() == "":
		return fromEmptyNode
	case status.GetProblem() != "":
		return fromMember
	}
	return fromServingNode
}

// ask gets the status of one endpoint. A node takes an election timeout to list members
// that are silent, so ask first gets the node's word on itself alone. If time runs out
// after that, the Answer has both that status and an error.
func ask(ctx context.Context, cfg client.Config, endpoint string) Answer {
	n, err := dial(cfg, endpoint)
	if err != nil {
		return Answer{Endpoint: endpoint, Err: err}
	}
	defer n.close()
	if n.status, err = n.admin.Status(ctx, &idraftv1.StatusRequest{SelfOnly: true}); err == nil {
		err = n.refresh(ctx)
	}
	return Answer{Endpoint: endpoint, Status: n.status, Err: err}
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
