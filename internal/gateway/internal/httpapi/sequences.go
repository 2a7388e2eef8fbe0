package httpapi

import (
	"cmp"
	"context"
	"math"
	"unicode/utf8"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/view"
	"github.com/idraft/idraft/rpc/idraftv1"
)

type sequencePage struct {
	view.Sequences
	NextPageToken string `json:"next_page_token,omitempty"`
}

func (a v1) show(ctx context.Context, c call) (reply, error) {
	if err := ids.CheckName(c.name); err != nil {
		return reply{}, err
	}
	found, err := a.Admin.GetSequence(ctx, &idraftv1.GetSequenceRequest{Name: c.name})
	if err != nil {
		return reply{}, err
	}
	return jsonLine(view.NewSequenceInFull(found))
}

func (a v1) list(ctx context.Context, c call) (reply, error) {
	size, sizeErr := optionalCount(c.query, "page_size")
	token, tokenErr := single(c.query, "page_token")
	search, searchErr := single(c.query, "search")
	if err := cmp.Or(sizeErr, tokenErr, searchErr); err != nil {
		return reply{}, err
	}
	if !utf8.ValidString(token) || !utf8.ValidString(search) {
		return reply{}, ids.ErrInvalid.Errorf("search and page_token must be valid UTF-8")
	}
	request := &idraftv1.ListSequencesRequest{PageToken: token, Search: search}
	if size != nil {
		request.PageSize = int32(min(*size, math.MaxInt32))
	}
	found, err := a.Admin.ListSequences(ctx, request)
	if err != nil {
		return reply{}, err
	}
	list := make([]view.Sequence, len(found.GetSequences()))
	for i, s := range found.GetSequences() {
		list[i] = view.NewSequence(s)
	}
	return jsonLine(sequencePage{view.Sequences{Sequences: list}, found.GetNextPageToken()})
}
