package rpc

import (
	"cmp"
	"context"
	"iter"
	"slices"
	"strings"
	"sync/atomic"
	"time"

	"google.golang.org/protobuf/encoding/protowire"
	"google.golang.org/protobuf/reflect/protoreflect"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/idraft/idraft/cluster/alloc"
	"github.com/idraft/idraft/fsm"
	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/rpc/auth"
	"github.com/idraft/idraft/rpc/idraftv1"
)

// maxSequencePage is small enough that a page fits in one message, even if every name
// and description has the greatest length.
const maxSequencePage = 1000

// adminService implements AdminService, which manages sequences, tokens and the cluster.
type adminService struct {
	idraftv1.UnimplementedAdminServiceServer
	*router
	authorizer *authorizer
	now        func() time.Time
	// backups counts the backups in progress.
	backups atomic.Int32
	// ledgerScans counts the ledgers that are being read.
	ledgerScans atomic.Int64
}

// clock returns this node's time, for a reply.
func (s *adminService) clock() *timestamppb.Timestamp { return timestamppb.New(s.now()) }

func (s *adminService) CreateSequence(ctx context.Context, req *idraftv1.CreateSequenceRequest) (*idraftv1.CreateSequenceResponse, error) {
	def, err := s.parseDefinition(req.GetDefinition())
	if err != nil {
		return nil, err
	}
	if err := ensureRequestID(&req.RequestId); err != nil {
		return nil, err
	}
	return onLeader(ctx, s.router, idraftv1.AdminService_CreateSequence_FullMethodName, req,
		func(ctx context.Context, leader *alloc.Leader) (*idraftv1.CreateSequenceResponse, error) {
			return s.create(ctx, leader, req, def)
		})
}

// create is CreateSequence on the leader. def is the request's definition with the defaults.
func (s *adminService) create(ctx context.Context, leader *alloc.Leader, req *idraftv1.CreateSequenceRequest, def ids.Definition) (*idraftv1.CreateSequenceResponse, error) {
	caller, err := s.limitsOf(ctx)
	if err := cmp.Or(err, checkTakeover(s.node.State(), caller, def.Name)); err != nil {
		return nil, err
	}
	stated := req.GetDefinition()
	old, deleted := s.node.State().Tombstone(def.Name)
	revives := deleted && old.Revives(def)
	if revives && req.GetIfMissing() {
		// Such a call asks for no change, and often comes from a program that shows no warning.
		if kept, err := stated.Overlay(old.Definition); err == nil {
			def = kept
		}
	}
	takeover := takeoverWarnings(s.node.State(), def.Name)
	// A script or a CI job states the start that the sequence first had, which after a restore repeats IDs.
	byHand := caller.Role == auth.Admin && !req.GetUnattended()
	result, err := leader.Create(ctx, fsm.Create{
		Definition: def, IfMissing: req.GetIfMissing(), Request: req.GetRequestId(), StartStated: stated.Start != nil && byHand,
	})
	if err != nil {
		return nil, err
	}
	var warnings []string
	switch {
	case !result.Created:
		warnings = notAppliedWarnings(result.Sequence.Definition, stated, def)
	case revives:
		warnings = resetWarnings(old.Definition, stated, def)
	}
	if result.Created {
		warnings = slices.Concat(warnings, takeover, takenKeyWarnings(s.node.State(), caller, result.Sequence.Definition))
	}
	warnings = append(warnings, definitionWarnings(result.Sequence.Definition)...)
	return &idraftv1.CreateSequenceResponse{
		Sequence: s.format(result.Sequence), Created: result.Created,
		Warnings: append(warnings, overlapWarnings(s.node.State(), caller, result.Sequence)...),
	}, nil
}

// parseDefinition returns the definition of a new sequence.
func (s *adminService) parseDefinition(message *idraftv1.Definition) (ids.Definition, error) {
	def, err := message.AsDefinition()
	return def, cmp.Or(checkKnownFields(message), err, s.checkUnderstood(def))
}

// checkUnderstood refuses an attribute that some member does not know. The node that takes
// the call checks this before it forwards, because a leader of the first release would drop
// the attribute and go on.
func (s *adminService) checkUnderstood(def ids.Definition) error {
	return s.node.Require(fsm.Needs(&fsm.Update{Definition: def}))
}

// checkKnownFields refuses a definition with an attribute of a later release. To ignore
// it, as protobuf does, would give the caller another sequence than it asked for.
func checkKnownFields(d *idraftv1.Definition) error {
	for _, message := range []protoreflect.Message{d.ProtoReflect(), d.GetSnowflake().ProtoReflect()} {
		if number, _, size := protowire.ConsumeTag(message.GetUnknown()); size > 0 {
			return ids.ErrInvalid.Errorf("this node's release has no field %d in %s: upgrade the cluster first", number, message.Descriptor().Name())
		}
	}
	return nil
}

func (s *adminService) GetSequence(ctx context.Context, req *idraftv1.GetSequenceRequest) (*idraftv1.GetSequenceResponse, error) {
	if err := ids.CheckName(req.GetName()); err != nil {
		return nil, err
	}
	return onLeader(ctx, s.router, idraftv1.AdminService_GetSequence_FullMethodName, req,
		func(ctx context.Context, leader *alloc.Leader) (*idraftv1.GetSequenceResponse, error) {
			sequence, err := leader.Sequence(ctx, req.GetName())
			if err != nil {
				return nil, err
			}
			held, err := leaseStatuses(ctx, leader, sequence)
			return &idraftv1.GetSequenceResponse{Sequence: s.format(sequence), Leases: held}, err
		})
}

func (s *adminService) ListSequences(ctx context.Context, req *idraftv1.ListSequencesRequest) (*idraftv1.ListSequencesResponse, error) {
	size := int(req.GetPageSize())
	if size < 0 {
		return nil, ids.ErrInvalid.Errorf("page size %d is negative", size)
	}
	if size == 0 || size > maxSequencePage {
		size = maxSequencePage
	}
	return onLeader(ctx, s.router, idraftv1.AdminService_ListSequences_FullMethodName, req,
		func(ctx context.Context, leader *alloc.Leader) (*idraftv1.ListSequencesResponse, error) {
			state, err := leader.Read(ctx)
			if err != nil {
				return nil, err
			}
			caller, err := s.limitsOf(ctx)
			if err != nil {
				return nil, err
			}
			page := search(ctx, state.After(req.GetPageToken()), caller, req.GetSearch(), size+1)
			resp := new(idraftv1.ListSequencesResponse)
			if len(page) > size {
				page, resp.NextPageToken = page[:size], page[size-1].Name
			}
			for _, sequence := range page {
				resp.Sequences = append(resp.Sequences, s.format(sequence))
			}
			if ctx.Err() != nil || leader.Leadership().Context().Err() != nil { // the search may have stopped early
				return nil, ids.ErrUnavailable.Errorf("the list could not be read in time")
			}
			return resp, nil
		})
}

// search returns up to limit of the caller's sequences whose name or description contains text,
// ignoring case. It stops early if ctx ends.
func search(ctx context.Context, all iter.Seq[fsm.Sequence], caller auth.Rights, text string, limit int) (found []fsm.Sequence) {
	text = strings.ToLower(text)
	for s := range all {
		if caller.Covers(s.Name) && (strings.Contains(strings.ToLower(s.Name), text) || strings.Contains(strings.ToLower(s.Description), text)) {
			found = append(found, s)
		}
		if len(found) == limit || ctx.Err() != nil {
			break
		}
	}
	return found
}

func (s *adminService) UpdateSequence(ctx context.Context, req *idraftv1.UpdateSequenceRequest) (*idraftv1.UpdateSequenceResponse, error) {
	patch := req.GetDefinition()
	if err := cmp.Or(ids.CheckName(patch.GetName()), checkKnownFields(patch)); err != nil {
		return nil, err
	}
	// This node's copy of the sequence may be stale or missing, so only the leader can
	// say whether the change is valid.
	current, _ := s.node.State().Sequence(patch.GetName())
	patched, _ := patch.Overlay(current.Definition)
	if err := s.checkUnderstood(patched); err != nil {
		return nil, err
	}
	return onLeader(ctx, s.router, idraftv1.AdminService_UpdateSequence_FullMethodName, req,
		func(ctx context.Context, leader *alloc.Leader) (*idraftv1.UpdateSequenceResponse, error) {
			caller, err := s.limitsOf(ctx)
			if err != nil {
				return nil, err
			}
			result, err := leader.Update(ctx, patch.GetName(), func(old ids.Definition) (ids.Definition, error) {
				def, err := patch.Overlay(old)
				// A change to a fixed attribute often makes the rest invalid, which is not the cause to name.
				return def, cmp.Or(old.CheckFixed(def), err)
			})
			if err != nil {
				return nil, err
			}
			return &idraftv1.UpdateSequenceResponse{Sequence: s.format(result.Sequence), Warnings: overlapWarnings(s.node.State(), caller, result.Sequence)}, nil
		})
}

func (s *adminService) AdvanceSequence(ctx context.Context, req *idraftv1.AdvanceSequenceRequest) (*idraftv1.AdvanceSequenceResponse, error) {
	if err := ids.CheckName(req.GetName()); err != nil {
		return nil, err
	}
	if req.GetTo() < 0 {
		return nil, ids.ErrInvalid.Errorf("%d is negative, and IDs never are", req.GetTo())
	}
	choice, err := parseChoice(req.GetSeries())
	if err := cmp.Or(err, s.requireSeries(req.GetSeries())); err != nil {
		return nil, err
	}
	return onLeader(ctx, s.router, idraftv1.AdminService_AdvanceSequence_FullMethodName, req,
		func(ctx context.Context, leader *alloc.Leader) (*idraftv1.AdvanceSequenceResponse, error) {
			result, err := leader.Raise(ctx, req.GetName(), choice, req.GetTo())
			if err != nil {
				return nil, err
			}
			resp := &idraftv1.AdvanceSequenceResponse{Sequence: s.format(result.Sequence)}
			// The raise stands even if the period has closed since.
			if _, series, err := s.node.State().Series(req.GetName(), result.Series); err == nil && result.Sequence.HasSeries() {
				resp.Series = s.formatSeries(&result.Sequence, series)
			}
			return resp, nil
		})
}

func (s *adminService) ReleaseSequence(ctx context.Context, req *idraftv1.ReleaseSequenceRequest) (*idraftv1.ReleaseSequenceResponse, error) {
	if err := ids.CheckName(req.GetName()); err != nil {
		return nil, err
	}
	return onLeader(ctx, s.router, idraftv1.AdminService_ReleaseSequence_FullMethodName, req,
		func(ctx context.Context, leader *alloc.Leader) (*idraftv1.ReleaseSequenceResponse, error) {
			sequence, err := leader.ReleaseHold(ctx, req.GetName())
			if err != nil {
				return nil, err
			}
			return &idraftv1.ReleaseSequenceResponse{Sequence: s.format(sequence)}, nil
		})
}

func (s *adminService) DeleteSequence(ctx context.Context, req *idraftv1.DeleteSequenceRequest) (*idraftv1.DeleteSequenceResponse, error) {
	if err := ids.CheckName(req.GetName()); err != nil {
		return nil, err
	}
	if err := ensureRequestID(&req.RequestId); err != nil {
		return nil, err
	}
	return onLeader(ctx, s.router, idraftv1.AdminService_DeleteSequence_FullMethodName, req,
		func(ctx context.Context, leader *alloc.Leader) (*idraftv1.DeleteSequenceResponse, error) {
			result, err := leader.Delete(ctx, fsm.Delete{Name: req.GetName(), Request: req.GetRequestId()})
			if err != nil {
				return nil, err
			}
			return &idraftv1.DeleteSequenceResponse{NameFreed: s.node.State().FreesName(result.Sequence)}, nil
		})
}

func (s *adminService) format(sequence fsm.Sequence) *idraftv1.Sequence {
	now := s.now()
	message := &idraftv1.Sequence{
		Definition: idraftv1.NewDefinition(sequence.Definition),
		Mark:       uint64(sequence.Mark),
		Used:       sequence.Used(now),
		Rate:       sequence.Rate(now),
		CreateTime: timestamppb.New(sequence.Created.Time()),
		Held:       sequence.Held,

		SeriesCount:  int64(sequence.SeriesCount()),
		OldestPeriod: sequence.Floor().String(),
		LedgerRows:   sequence.LedgerRows(),
	}
	if a := s.node.State().Archive(); a.On() && sequence.HasCeiling() {
		message.Ceiling = new(uint64(min(a.Ceiling(&sequence), sequence.Capacity())))
	}
	if at, ok := sequence.ExhaustTime(now); ok {
		message.ExhaustTime = timestamppb.New(at)
	}
	return message
}

// maxImport bounds the counters of one call, which become one log entry.
const maxImport = 1000

func (s *adminService) Import(ctx context.Context, req *idraftv1.ImportRequest) (*idraftv1.ImportResponse, error) {
	commands, err := s.parseImport(req)
	if err != nil {
		return nil, err
	}
	if req.GetForce() && limitingToken(ctx) != "" {
		return nil, ids.ErrDenied.Errorf("only an admin may force an import, since that can repeat IDs")
	}
	return onLeader(ctx, s.router, idraftv1.AdminService_Import_FullMethodName, req,
		func(ctx context.Context, leader *alloc.Leader) (*idraftv1.ImportResponse, error) {
			if req.GetDryRun() {
				return planImport(ctx, leader, commands)
			}
			results, err := leader.Import(ctx, commands)
			return formatImports(results), err
		})
}

func (s *adminService) parseImport(req *idraftv1.ImportRequest) ([]*fsm.Import, error) {
	if n := len(req.GetCounters()); n > maxImport {
		return nil, ids.ErrInvalid.Errorf("the import has %d counters; the limit for one call is %d", n, maxImport)
	}
	var commands []*fsm.Import
	for _, counter := range req.GetCounters() {
		def, err := s.parseDefinition(counter.GetDefinition())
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

func planImport(ctx context.Context, leader *alloc.Leader, commands []*fsm.Import) (*idraftv1.ImportResponse, error) {
	state, err := leader.Read(ctx)
	if err != nil {
		return nil, err
	}
	results, err := state.PlanImport(commands)
	if err != nil {
		return nil, err
	}
	resp := formatImports(results)
	needed, room, err := state.ImportRoom(commands)
	resp.NewSequences, resp.Room = int64(needed), new(int64(room))
	return resp, err
}

func formatImports(results []fsm.Result) *idraftv1.ImportResponse {
	resp := new(idraftv1.ImportResponse)
	for _, result := range results {
		resp.Results = append(resp.Results, formatImport(result))
	}
	return resp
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
