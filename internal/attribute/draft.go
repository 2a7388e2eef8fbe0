package attribute

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"google.golang.org/protobuf/types/known/durationpb"
	"google.golang.org/protobuf/types/known/timestamppb"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/rpc/idraftv1"
)

// Draft collects the attributes that a user gives. Its message holds only those, and the
// cluster fills in the rest.
type Draft struct {
	// Dashes goes before the name of an attribute in an error: "--" if it is a flag.
	Dashes string
	// Layout is what has been given of a Snowflake layout.
	Layout struct {
		Name  string
		Tick  time.Duration
		Epoch time.Time
	}

	given   []string
	message idraftv1.Definition
	// These join the message only if the sequence is a Snowflake sequence.
	snowflake   idraftv1.Snowflake
	clockPolicy ids.ClockPolicy
	datacenter  int64
}

// Set gives a the value that text stands for.
func (d *Draft) Set(a Attribute, text string) error {
	d.given = append(d.given, a.Name)
	return a.store(d, text)
}

// Empty reports whether no attribute has been given.
func (d *Draft) Empty() bool { return d.given == nil }

// ChangesSnowflake reports whether an update would change what only a Snowflake sequence has.
func (d *Draft) ChangesSnowflake() bool { return d.among("workers", "datacenter", "horizon") != nil }

// ForCreate returns the message that creates a sequence, and the valid definition that it stands for.
func (d *Draft) ForCreate(name string) (*idraftv1.Definition, ids.Definition, error) {
	d.message.Name = name
	if err := d.storeKind(); err != nil {
		return nil, ids.Definition{}, err
	}
	def, err := d.message.AsDefinition()
	return &d.message, def, err
}

// kindAttributes each choose a kind.
var kindAttributes = []string{"scramble-bits", "scramble-digits", "snowflake", "uuid"}

// storeKind checks the attributes that choose a kind, and completes the message for Snowflake.
func (d *Draft) storeKind() error {
	if err := d.exclusive(kindAttributes...); err != nil {
		return err
	}
	if d.among("snowflake") == nil {
		if stray := d.among("epoch", "tick", "workers", "datacenter", "horizon", "clock-policy", "max-wait"); stray != nil {
			return fmt.Errorf("%s needs %ssnowflake", stray[0], d.Dashes)
		}
		return nil
	}
	layout, err := ids.NewLayout(d.Layout.Name, d.Layout.Tick, d.Layout.Epoch)
	if err != nil {
		return err
	}
	s := &d.snowflake
	if s.MaxWait != nil && d.clockPolicy != ids.ClockWait {
		return fmt.Errorf("%[1]smax-wait needs %[1]sclock-policy wait", d.Dashes)
	}
	s.ClockPolicy = idraftv1.NewClockPolicy(d.clockPolicy)
	s.Layout, s.Tick, s.Epoch = layout.Fields(), durationpb.New(layout.Tick()), timestamppb.New(layout.Epoch())
	return d.storeSnowflake(layout)
}

// ForUpdate returns the message that changes the sequence with the definition old.
func (d *Draft) ForUpdate(old ids.Definition) (*idraftv1.Definition, error) {
	d.message.Name = old.Name
	if err := d.exclusive(kindAttributes...); err != nil {
		return nil, err
	}
	if d.ChangesSnowflake() {
		return &d.message, d.storeSnowflake(old.Snowflake.Layout)
	}
	return &d.message, nil
}

// storeSnowflake puts the Snowflake attributes into the message. It needs the layout to turn
// a datacenter into a range of workers.
func (d *Draft) storeSnowflake(layout ids.Layout) error {
	if err := d.exclusive("workers", "datacenter"); err != nil {
		return err
	}
	if d.among("datacenter") != nil {
		first, last, err := layout.Datacenter(d.datacenter)
		if err != nil {
			return err
		}
		d.snowflake.Workers = workerRange{first, last}.message()
	}
	d.message.Kind = &idraftv1.Definition_Snowflake{Snowflake: &d.snowflake}
	return nil
}

// among returns those of the named attributes that have been given, as an error names them.
func (d *Draft) among(names ...string) (given []string) {
	for _, name := range names {
		if slices.Contains(d.given, name) {
			given = append(given, d.Dashes+name)
		}
	}
	return given
}

func (d *Draft) exclusive(names ...string) error {
	if given := d.among(names...); len(given) > 1 {
		return fmt.Errorf("%s exclude each other: give one", strings.Join(given, " and "))
	}
	return nil
}
