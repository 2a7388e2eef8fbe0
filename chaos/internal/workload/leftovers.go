package workload

import (
	"context"
	"math/rand/v2"
	"time"

	"github.com/idraft/idraft/rpc/idraftv1"
)

const keptLeftovers = 16

// leftovers is what earlier holders sent, to be delivered again as a slow network might.
type leftovers struct {
	renewals []*idraftv1.RenewLeaseRequest
	releases []*idraftv1.ReleaseLeaseRequest
}

func keep[T any](list []T, item T) []T {
	return append(list[max(0, len(list)+1-keptLeftovers):], item)
}

// resend sometimes repeats one of them. Any harm shows in the IDs of later holders.
func (l *leftovers) resend(ctx context.Context, random *rand.Rand, stub idraftv1.IDServiceClient) {
	ctx, cancel := context.WithTimeout(ctx, time.Second)
	defer cancel()
	switch roll := random.IntN(4); {
	case roll == 0 && len(l.renewals) > 0:
		_, _ = stub.RenewLease(ctx, anyOf(random, l.renewals))
	case roll == 1 && len(l.releases) > 0:
		_, _ = stub.ReleaseLease(ctx, anyOf(random, l.releases))
	}
}
