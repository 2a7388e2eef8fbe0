package httpapi

import (
	"cmp"
	"context"
	"crypto/rand"
	"crypto/sha256"
	"fmt"
	"net/http"
	"net/url"
	"strings"

	"github.com/idraft/idraft/fsm"
	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/operate"
	"github.com/idraft/idraft/internal/view"
	"github.com/idraft/idraft/rpc/auth"
	"github.com/idraft/idraft/rpc/idraftv1"
)

// These routes change sequences. Each checks the members' versions itself: an agent may pass
// its call to a node of the first release, which would drop what it does not know.

// withOwnToken keeps an agent from lending its token for a change. An agent may have an admin's
// for the sake of Redis SET, and its callers must not gain the right to delete by that.
func withOwnToken(change handler) handler {
	return func(a v1, ctx context.Context, c call) (reply, error) {
		if bearer(c.Request) == "" {
			switch caller, err := identify(a.Client, c.Request, ""); {
			case err != nil:
				return reply{}, err
			case caller.GetName() != auth.Anyone:
				return reply{}, ids.ErrUnauthenticated.Errorf("a change needs a token with the role manage or admin: pass one as \"Authorization: Bearer TOKEN\"")
			}
		}
		return change(a, ctx, c)
	}
}

// changedSequence is a sequence after a change, with what its author should know.
type changedSequence struct {
	view.Sequence
	Warnings []string `json:"warnings,omitempty"`
}

func (a v1) create(ctx context.Context, c call) (reply, error) {
	body, bodyErr := parseDefinition(c.body, false)
	ifMissing, ifMissingErr := truthValue(c.query, "if_missing")
	requestID, keyErr := c.requestID()
	if err := cmp.Or(c.checkQuery("creating", "if_missing"), bodyErr, ifMissingErr, keyErr); err != nil {
		return reply{}, err
	}
	message, def, err := body.ForCreate(body.name)
	switch {
	case err != nil:
		return reply{}, ids.ErrInvalid.Errorf("%v", err)
	case body.kind != "" && body.kind != def.Kind.String():
		return reply{}, ids.ErrInvalid.Errorf("kind is %.40q, but the other fields describe a %v sequence: "+
			"scramble_bits, scramble_digits, snowflake or uuid_version chooses another kind", body.kind, def.Kind)
	}
	if err := operate.CheckUnderstood(ctx, a.Admin, def); err != nil {
		return reply{}, err
	}
	created, err := a.Admin.CreateSequence(ctx, &idraftv1.CreateSequenceRequest{Definition: message, IfMissing: ifMissing, RequestId: requestID, Unattended: true})
	if err != nil {
		return reply{}, err
	}
	result, err := jsonLine(changedSequence{view.NewSequence(created.GetSequence()), created.GetWarnings()})
	if created.GetCreated() {
		result.status = http.StatusCreated
	}
	return result, err
}

// requestID returns the text by which the cluster recognises a retry. It covers the body, since the
// cluster would take another definition under the same key for a retry too, and report success.
func (c call) requestID() (string, error) {
	key, err := c.requestKey()
	if key == "" {
		return rand.Text(), err // an agent may send the call twice
	}
	return fmt.Sprintf("%x", sha256.Sum256(append([]byte(key+"\n"), c.body...))), err
}

func (a v1) update(ctx context.Context, c call) (reply, error) {
	body, bodyErr := parseDefinition(c.body, true)
	switch err := cmp.Or(ids.CheckName(c.name), c.checkQuery("updating"), bodyErr); {
	case err != nil:
		return reply{}, err
	case body.name != "" && body.name != c.name:
		return reply{}, ids.ErrInvalid.Errorf("the body names sequence %.512q and the path %q: a sequence cannot be renamed", body.name, c.name)
	case body.Empty():
		return reply{}, ids.ErrInvalid.Errorf("nothing to change: give a field, such as max, range_size or description")
	}
	if err := a.checkKind(ctx, c.name, body.kind); err != nil {
		return reply{}, err
	}
	// The cluster says whether the change is valid. Any definition serves to find its features.
	blank := ids.DefineCounter(c.name)
	patch, err := body.ForUpdate(blank)
	if err != nil {
		return reply{}, ids.ErrInvalid.Errorf("%v", err)
	}
	patched, _ := patch.Overlay(blank)
	if err := operate.CheckUnderstood(ctx, a.Admin, patched); err != nil {
		return reply{}, err
	}
	updated, err := a.Admin.UpdateSequence(ctx, &idraftv1.UpdateSequenceRequest{Definition: patch})
	if err != nil {
		return reply{}, err
	}
	return jsonLine(changedSequence{view.NewSequence(updated.GetSequence()), updated.GetWarnings()})
}

// checkKind refuses a kind that is not the sequence's own. A message has no field for the kind alone.
func (a v1) checkKind(ctx context.Context, name, kind string) error {
	if kind == "" {
		return nil
	}
	def, err := a.readDefinition(ctx, name)
	if err == nil && kind != def.Kind.String() {
		return ids.ErrConflict.Errorf("sequence %q is a %v sequence, and its kind can never change", name, def.Kind)
	}
	return err
}

func (a v1) advance(ctx context.Context, c call) (reply, error) {
	if err := cmp.Or(ids.CheckName(c.name), addFields(c.query, c.body), c.checkQuery("advancing", "to", "scope", "date")); err != nil {
		return reply{}, err
	}
	to, toErr := wholeNumber(c.query, "to", 63)
	o, optionsErr := c.parseOptions(scopeOption, dateOption)
	switch text, err := c.query.Get("to"), cmp.Or(toErr, optionsErr); {
	case err != nil:
		return reply{}, err
	case text == "":
		return reply{}, ids.ErrInvalid.Errorf(`advancing needs the lowest ID to grant from now on, as in {"to": "5000"}`)
	case text != "0" && strings.HasPrefix(text, "0"): // it may be a whole ID, with a check digit
		return reply{}, ids.ErrInvalid.Errorf("to must be the number within an ID, without leading zeros, not %.40q", text)
	}
	if o.namesSeries() {
		if err := operate.CheckFeature(ctx, a.Admin, fsm.SeriesFeature); err != nil {
			return reply{}, err
		}
	}
	if err := a.resolveDate(ctx, c.name, o); err != nil {
		return reply{}, err
	}
	advanced, err := a.Admin.AdvanceSequence(ctx, &idraftv1.AdvanceSequenceRequest{Name: c.name, To: int64(to), Series: o.series})
	if err != nil {
		return reply{}, err
	}
	s := view.NewSequence(advanced.GetSequence())
	if advanced.GetSeries() != nil {
		s = s.WithSeries([]*idraftv1.Series{advanced.GetSeries()}, false)
	}
	return jsonLine(s)
}

// addFields adds the fields of a body, if there is one, to the parameters of the query.
func addFields(query url.Values, body []byte) error {
	if len(body) == 0 {
		return nil
	}
	fields, err := parseObject("the body", body)
	for _, f := range fields {
		if f.value[0] != '"' && (f.value[0] < '0' || f.value[0] > '9') {
			return ids.ErrInvalid.Errorf("the field %.40q must be a string or a number from 0 up, not %.40s", f.name, f.value)
		}
		query.Add(f.name, f.literal())
	}
	return err
}

func (a v1) delete(ctx context.Context, c call) (reply, error) {
	requestID, keyErr := c.requestID()
	if err := cmp.Or(ids.CheckName(c.name), c.checkQuery("deleting"), keyErr); err != nil {
		return reply{}, err
	}
	deleted, err := a.Admin.DeleteSequence(ctx, &idraftv1.DeleteSequenceRequest{Name: c.name, RequestId: requestID})
	if err != nil {
		return reply{}, err
	}
	return jsonLine(struct {
		Deleted   string `json:"deleted"`
		NameFreed bool   `json:"name_freed"`
	}{c.name, deleted.GetNameFreed()})
}
