package rpc

import (
	"context"

	"github.com/idraft/idraft/cluster/alloc"
	"github.com/idraft/idraft/fsm"
	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/rpc/idraftv1"
)

const maxImport = 1000

func (s *adminService) Import(ctx context.Context, req *idraftv1.ImportRequest) (*idraftv1.ImportResponse, error) {
	commands, err := parseImport(req)
	if err != nil {
		return nil, err
	}
	return onLeader(ctx, s.router, idraftv1.AdminService_Import_FullMethodName, req,
		func(ctx context.Context, leader *alloc.Leader) (*idraftv1.ImportResponse, error) {
			results, err := runImport(ctx, leader, commands, req.GetDryRun())
			resp := new(idraftv1.ImportResponse)
			for _, result := range results {
				resp.Results = append(resp.Results, formatImport(result))
			}
			return resp, err
		})
}

func parseImport(req *idraftv1.ImportRequest) ([]*fsm.Import, error) {
	if n := len(req.GetCounters()); n > maxImport {
		return nil, ids.ErrInvalid.Errorf("the import has %d counters; the limit for one call is %d", n, maxImport)
	}
	var commands []*fsm.Import
	for _, counter := range req.GetCounters() {
		def, err := counter.GetDefinition().AsDefinition()
		if err != nil {
			return nil, err
		}
		if def.Kind != ids.Counter {
			return nil, ids.ErrInvalid.Errorf("%q is a %v sequence, and only counters can be imported", def.Name, def.Kind)
		}
		commands = append(commands, &fsm.Import{Definition: def, Next: counter.GetNext(), Skip: counter.GetSkip(), Force: req.GetForce()})
	}
	return commands, nil
}

func runImport(ctx context.Context, leader *alloc.Leader, commands []*fsm.Import, dryRun bool) ([]fsm.Result, error) {
	if !dryRun {
		return leader.Import(ctx, commands)
	}
	state, err := leader.Read(ctx)
	if err != nil {
		return nil, err
	}
	return state.PlanImport(commands)
}

func formatImport(r fsm.Result) *idraftv1.ImportResult {
	if r.Err != nil {
		return &idraftv1.ImportResult{Error: idraftv1.NewError(r.Err)}
	}
	result := &idraftv1.ImportResult{Action: idraftv1.ImportAction_IMPORT_ACTION_KEEP, Floor: r.Sequence.Value(r.From), Ceiling: r.Sequence.OldCeiling}
	if r.Created {
		result.Action = idraftv1.ImportAction_IMPORT_ACTION_CREATE
	} else if r.Raised {
		result.Action = idraftv1.ImportAction_IMPORT_ACTION_RAISE
	}
	return result
}
