package workload

import (
	"math/rand/v2"
	"strconv"
	"sync"

	"github.com/idraft/idraft/ids"
)

// remembered bounds the answered requests that are kept for resending.
const remembered = 4096

// request is what a caller asks for. Its key is 0 unless the sequence is gapless.
type request struct {
	key   uint64
	count int64
	// resent marks a request that has been answered before.
	resent bool
}

func (r request) text() string {
	if r.key == 0 {
		return ""
	}
	return strconv.FormatUint(r.key, 10)
}

// requests is the keyed requests of one sequence. Any caller may pick one up,
// so a retry often goes through another client and node.
type requests struct {
	mu sync.Mutex
	// open may have been granted; without their answers the sequence has holes.
	open     []request
	answered []request
}

// request returns a retry if one is due, and otherwise a resend or a new request.
func (w *Workload) request(random *rand.Rand, s *sequence) request {
	fresh := request{count: 1 + random.Int64N(maxCount)}
	if s.Mode != ids.Gapless {
		return fresh
	}
	if retry, ok := s.requests.takeOpen(); ok {
		return retry
	}
	s.requests.mu.Lock()
	defer s.requests.mu.Unlock()
	if len(s.requests.answered) > 0 && random.IntN(8) == 0 {
		return anyOf(random, s.requests.answered)
	}
	fresh.key = w.keys.Add(1)
	return fresh
}

func (r *requests) takeOpen() (request, bool) {
	r.mu.Lock()
	defer r.mu.Unlock()
	if len(r.open) == 0 {
		return request{}, false
	}
	oldest := r.open[0]
	r.open = r.open[1:]
	return oldest, true
}

func (r *requests) settle(req request, answered bool) {
	if req.key == 0 || req.resent {
		return
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	if !answered {
		r.open = append(r.open, req)
		return
	}
	req.resent = true
	r.answered = append(r.answered, req)
	if len(r.answered) > remembered {
		r.answered = r.answered[1:]
	}
}
