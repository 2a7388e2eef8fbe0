package client

import (
	"context"

	"github.com/idraft/idraft/ids"
)

// NextText returns one ID of any kind as text, with the sequence's prefix and
// width. UUIDs are made in this process.
func (s *Sequence) NextText(ctx context.Context) (string, error) {
	ctx, cancel := s.boundColdCall(ctx)
	defer cancel()
	d, err := s.learn(ctx)
	if err != nil {
		return "", err
	}
	if d.Kind == ids.UUID {
		return d.NewUUID(), nil
	}
	id, err := s.Next(ctx)
	if err != nil {
		return "", err
	}
	return d.Format(id), nil
}

// NextTextN returns n IDs, from 1 to [ids.MaxListed], or none, in the form of
// [Sequence.NextText].
func (s *Sequence) NextTextN(ctx context.Context, n int) ([]string, error) {
	if err := checkListed(n); err != nil {
		return nil, err
	}
	ctx, cancel := s.boundColdCall(ctx)
	defer cancel()
	d, err := s.learn(ctx)
	if err != nil {
		return nil, err
	}
	texts := make([]string, n)
	if d.Kind == ids.UUID {
		for i := range texts {
			texts[i] = d.NewUUID()
		}
		return texts, nil
	}
	numbers, err := s.NextN(ctx, n)
	if err != nil {
		return nil, err
	}
	for i, id := range numbers {
		texts[i] = d.Format(id)
	}
	return texts, nil
}
