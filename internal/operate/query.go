package operate

import (
	"context"
	"math"

	"google.golang.org/protobuf/proto"

	"github.com/idraft/idraft/fsm"
	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/rpc/idraftv1"
)

// CheckUnderstood refuses a definition with an attribute that some member does not know.
// Nodes check this themselves, except those of the first release: if one of them takes the
// call and one leads, the attribute is dropped in silence.
func CheckUnderstood(ctx context.Context, admin idraftv1.AdminServiceClient, d ids.Definition) error {
	return CheckFeature(ctx, admin, fsm.Needs(&fsm.Update{Definition: d}))
}

// CheckFeature refuses a feature that some member does not know.
func CheckFeature(ctx context.Context, admin idraftv1.AdminServiceClient, feature fsm.Feature) error {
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

// ListSeries returns the series that a request selects, reading page by page, but no more than
// limit of them. more reports whether it left some out.
func ListSeries(ctx context.Context, admin idraftv1.AdminServiceClient, request *idraftv1.ListSeriesRequest, limit int) (list []*idraftv1.Series, more bool, err error) {
	request = proto.CloneOf(request)
	for more = true; more && len(list) < limit; more = request.GetPageToken() != "" {
		request.PageSize = int32(min(limit-len(list), math.MaxInt32))
		page, err := admin.ListSeries(ctx, request)
		if err != nil {
			return nil, false, err
		}
		list, request.PageToken = append(list, page.GetSeries()...), page.GetNextPageToken()
	}
	return list, more, nil
}

// EachToken calls visit for every token of the cluster, reading page by page.
func EachToken(ctx context.Context, admin idraftv1.AdminServiceClient, visit func(*idraftv1.Token)) error {
	_, err := ListTokens(ctx, admin, visit)
	return err
}

// ListTokens is [EachToken], and also returns the shares of anonymous callers, if any are set.
func ListTokens(ctx context.Context, admin idraftv1.AdminServiceClient, visit func(*idraftv1.Token)) (anonymous *idraftv1.Token, err error) {
	for next := ""; ; {
		page, err := admin.ListTokens(ctx, &idraftv1.ListTokensRequest{PageToken: next})
		if err != nil {
			return nil, err
		}
		for _, token := range page.GetTokens() {
			visit(token)
		}
		if next = page.GetNextPageToken(); next == "" {
			return page.GetAnonymous(), nil
		}
	}
}
