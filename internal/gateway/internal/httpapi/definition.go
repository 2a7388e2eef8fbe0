package httpapi

import (
	"cmp"
	"slices"
	"strings"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/attribute"
)

// A definition in a body has the fields that [view.Sequence] shows. Most are attributes, with _ for -.

// snowflakeAttributes gives the attribute for each field of the object "snowflake". The attribute
// workers takes two more.
var snowflakeAttributes = map[string]string{
	"layout": "snowflake", "tick": "tick", "epoch": "epoch", "clock_policy": "clock-policy", "max_wait": "max-wait", "horizon": "horizon",
}

// writtenOtherwise lists the attributes that are no field of the body itself.
var writtenOtherwise = strings.Fields("uuid tick epoch clock-policy max-wait horizon workers datacenter")

// stateFields are shown with a definition. To ignore them would let a caller believe that a copy
// of a sequence goes on from the same mark.
var stateFields = strings.Fields(`mark ceiling held last_reserved used rate exhaust_time create_time
	oldest_period series_count series more_series ledger_rows leases end_time rate_per_worker`)

// definitionBody is what a request says of a sequence.
type definitionBody struct {
	attribute.Draft
	name, kind string
	// update is whether the sequence exists already.
	update bool
}

func parseDefinition(data []byte, update bool) (*definitionBody, error) {
	fields, err := parseObject("the body", data)
	b := &definitionBody{update: update}
	for _, f := range fields {
		err = cmp.Or(err, b.setField(f))
	}
	return b, err
}

func (b *definitionBody) setField(f field) (err error) {
	switch name := strings.ReplaceAll(f.name, "_", "-"); {
	case f.name == "name":
		b.name, err = f.text()
	case f.name == "kind":
		b.kind, err = f.text()
	case f.name == "snowflake":
		err = b.setSnowflake(f)
	case f.name == "uuid_version" && f.literal() != "4" && f.literal() != "7":
		err = ids.ErrInvalid.Errorf("uuid_version must be 4 or 7, not %.40s", f.value)
	case f.name == "uuid_version":
		err = b.set("uuid", f, "v"+f.literal())
	case strings.Contains(f.name, "-"), slices.Contains(writtenOtherwise, name):
		err = errUnknownField("the body", f)
	default:
		err = b.set(name, f, f.literal())
	}
	return err
}

func (b *definitionBody) setSnowflake(object field) error {
	fields, err := parseObject(object.name, object.value)
	if err != nil {
		return err
	}
	var first, last *field
	for _, f := range fields {
		switch name := snowflakeAttributes[f.name]; {
		case f.name == "first_worker":
			first = &f
		case f.name == "last_worker":
			last = &f
		case name == "":
			return errUnknownField(object.name, f)
		case b.update && name != "horizon": // a draft would leave it out of the update
			return ids.ErrConflict.Errorf("the %s of a sequence can never change: leave it out", f.name)
		default:
			if err := b.set(name, f, f.literal()); err != nil {
				return err
			}
		}
	}
	switch {
	case !b.update && b.Layout.Name == "":
		return ids.ErrInvalid.Errorf(`snowflake needs a layout, as in {"layout": "twitter"}`)
	case (first == nil) != (last == nil):
		return ids.ErrInvalid.Errorf("give first_worker and last_worker together")
	case first == nil:
		return nil
	}
	workers, _ := attribute.Named("workers")
	if b.Set(workers, first.literal()+"-"+last.literal()) != nil {
		return ids.ErrInvalid.Errorf("first_worker and last_worker must be whole numbers from 0 up, the first not above the last")
	}
	return nil
}

// set gives the named attribute the value that text stands for. It came from f.
func (b *definitionBody) set(name string, f field, text string) error {
	a, known := attribute.Named(name)
	if !known {
		return errUnknownField("the body", f)
	}
	if _, err := f.text(); err != nil && a.Type == attribute.TextType {
		return err
	}
	if err := b.Set(a, text); err != nil {
		return ids.ErrInvalid.Errorf("%s cannot be %.40s: %v", f.name, f.value, err)
	}
	return nil
}

func errUnknownField(object string, f field) error {
	if slices.Contains(stateFields, f.name) {
		return ids.ErrInvalid.Errorf("%s is shown, but cannot be set: leave it out; the route advance moves a sequence", f.name)
	}
	return ids.ErrInvalid.Errorf("%s takes no field %.40q: GET /v1/openapi.json lists its fields", object, f.name)
}
