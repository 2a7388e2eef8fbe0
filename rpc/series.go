package rpc

import (
	"cmp"
	"context"
	"strings"

	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/idraft/idraft/cluster/alloc"
	"github.com/idraft/idraft/fsm"
	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/rpc/idraftv1"
)

const maxSeriesPage = 1000

func parseChoice(m *idraftv1.SeriesChoice) (alloc.Choice, error) {
	date, err := ids.ParseDate(m.GetDate())
	return alloc.Choice{Made: m != nil, Scope: m.GetScope(), Date: date}, err
}

// requireSeries is requireIf for a scope or a date. An empty choice may be dropped without harm.
func (r *router) requireSeries(m *idraftv1.SeriesChoice) error {
	return r.requireIf(m.GetScope() != "" || m.GetDate() != "", fsm.SeriesFeature)
}

func formatPeriod(p alloc.Period) *idraftv1.Period {
	if p.First == 0 {
		return nil
	}
	return &idraftv1.Period{FirstDay: p.First.String(), EndTime: timestamppb.New(p.End)}
}

func (s *adminService) ListSeries(ctx context.Context, req *idraftv1.ListSeriesRequest) (*idraftv1.ListSeriesResponse, error) {
	if req.GetPageSize() < 0 {
		return nil, ids.ErrInvalid.Errorf("page size %d is negative", req.GetPageSize())
	}
	size := min(cmp.Or(int(req.GetPageSize()), maxSeriesPage), maxSeriesPage)
	date, dateErr := ids.ParseDate(req.GetDate())
	after, tokenErr := parseSeriesToken(req.GetPageToken())
	if err := cmp.Or(ids.CheckName(req.GetName()), dateErr, tokenErr, s.requireIf(true, fsm.SeriesFeature)); err != nil {
		return nil, err
	}
	return onLeader(ctx, s.router, idraftv1.AdminService_ListSeries_FullMethodName, req,
		func(ctx context.Context, leader *alloc.Leader) (*idraftv1.ListSeriesResponse, error) {
			sequence, err := leader.Sequence(ctx, req.GetName())
			if err != nil {
				return nil, err
			}
			if err := checkSeriesFilter(sequence.Definition, req.GetScope(), date); err != nil {
				return nil, err
			}
			filter := fsm.SeriesFilter{Series: ids.Series{Scope: req.GetScope(), Period: sequence.Reset.Period(date)}, After: after}
			page, err := s.node.State().ListSeries(sequence.Name, filter, size+1)
			resp := new(idraftv1.ListSeriesResponse)
			if len(page) > size {
				page, resp.NextPageToken = page[:size], seriesToken(page[size-1].Series)
			}
			for _, series := range page {
				resp.Series = append(resp.Series, s.formatSeries(&sequence, series))
			}
			return resp, err
		})
}

// checkSeriesFilter is [ids.Definition.CheckChoice] for a list, which needs no scope.
func checkSeriesFilter(def ids.Definition, scope string, date ids.Date) error {
	def.Scoped = def.Scoped && scope != ""
	return def.CheckChoice(scope, date)
}

// seriesToken returns the token for the page after a series.
func seriesToken(last ids.Series) string { return last.Period.String() + "/" + last.Scope }

func parseSeriesToken(token string) (ids.Series, error) {
	first, scope, _ := strings.Cut(token, "/")
	period, err := ids.ParseDate(first)
	if err != nil || len(scope) > ids.MaxScopeBytes {
		return ids.Series{}, ids.ErrInvalid.Errorf("the page token is not one that ListSeries returned")
	}
	return ids.Series{Scope: scope, Period: period}, nil
}

func (s *adminService) formatSeries(sequence *fsm.Sequence, series fsm.Series) *idraftv1.Series {
	message := &idraftv1.Series{Scope: series.Scope, Period: series.Period.String(), Mark: uint64(series.Mark), Held: series.Held}
	if a := s.node.State().Archive(); a.On() && sequence.Mode != ids.Gapless {
		period := s.node.State().Period(sequence.Name, series.Period)
		message.Ceiling = new(uint64(min(a.PeriodCeiling(sequence, &period), sequence.Capacity())))
	}
	return message
}
