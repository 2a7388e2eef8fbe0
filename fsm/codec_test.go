package fsm

import (
	"errors"
	"maps"
	"math"
	"reflect"
	"strings"
	"testing"
	"time"

	"github.com/hashicorp/raft"

	"github.com/idraft/idraft/ids"
)

// The bytes in this file are on users' disks. Add to them; never change them.

var pinnedDefinition = ids.Definition{
	Name: "s", Mode: ids.Gapless, Start: 3, Increment: 4, Max: math.MaxInt64, RangeSize: 5, MaxRange: 6, KeyRetention: 300, Description: "d",
}

const (
	definitionBytes = "\x01s\x02\x03\x04\xff\xff\xff\xff\xff\xff\xff\xff\x7f\x05\x06\xac\x02\x01d\x00\x00\x00\x00\x00\x00"
	// entryHeader is version 1, term 7, time 8, uptime 9 and one command.
	entryHeader = "\x01\x07\x08\x09\x01"
)

var pinnedCommands = map[string]Command{
	"\x01": &Open{},
	"\x02" + definitionBytes + "\x01\x01r\x01K\x01":     &Create{Definition: pinnedDefinition, IfMissing: true, Request: "r", ScrambleKey: "K", StartStated: true},
	"\x03" + definitionBytes:                            &Update{Definition: pinnedDefinition},
	"\x04\x01s\x01r":                                    &Delete{Name: "s", Request: "r"},
	"\x05\x01s\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01": &Raise{Name: "s", To: -1},
	"\x06\x01s\x80\x01":                                 &Reserve{Name: "s", Count: 128},
	"\x07\x01s\x01k\x02\x03":                            &Grant{Name: "s", Key: "k", Count: 2, Seen: 3},
	"\x08\x01s":                                         &ExpireKeys{Name: "s"},
	"\x09\x01s\x01i\x01r\x01h\x02":                      &Acquire{Name: "s", ID: "i", Request: "r", Holder: "h", Now: 2},
	"\x0a\x01s\x02\x01i\x03\x01":                        &Renew{Name: "s", Worker: 2, ID: "i", Now: 3, Grow: true},
	"\x0b\x01s\x02\x01i\x03":                            &Release{Name: "s", Worker: 2, ID: "i", Last: 3},
	"\x0c\x01n\x01h\x01\x02\x01a\x01b\x03\x04":          &PutToken{Token{Name: "n", Hash: "h", Role: RoleAdmin, Patterns: []string{"a", "b"}, Rate: 3, Created: 4}},
	"\x0d\x01n":                                         &RevokeToken{Name: "n"},
	"\x0e":                                              &LiftGuard{},
	"\x0f" + definitionBytes + "\x02\x03\x01":           &Import{Definition: pinnedDefinition, Next: 2, Skip: 3, Force: true},
}

var (
	pinnedSettings = ArchiveSettings{URL: "u", Headroom: 1, Interval: 2, Keep: 3}
	pinnedRecord   = Record{Number: 4, Nonce: "n", Time: 5, Closing: true, index: 6}
)

const (
	settingsBytes = "\x01u\x01\x02\x03"
	recordBytes   = "\x04\x01n\x05\x01\x06"
)

// pinnedArchiveCommands are those of version 2.
var pinnedArchiveCommands = map[string]Command{
	"\x10" + settingsBytes + "\x01i" + recordBytes: &EnableArchive{Settings: pinnedSettings, ID: "i", After: pinnedRecord},
	"\x11" + settingsBytes:                         &ChangeArchive{Settings: pinnedSettings},
	"\x12\x02\x01n\x01":                            &PlanRecord{Number: 2, Nonce: "n", Closing: true},
	"\x13\x01n\x01\x02":                            &ConfirmRecord{Nonce: "n", Full: true, Bytes: 2},
	"\x14\x01i":                                    &DetachArchive{ID: "i"},
	"\x15\x01a":                                    &NoteAddresses{Addresses: "a"},
	"\x16\x01s\x80\x01":                            &LiftCeiling{Name: "s", To: 128},
	"\x17\x01s\x02\x03\x04\x05":                    &CoverWorkers{Name: "s", Workers: []ids.Worker{3, 4}, To: 5},

	"\x18": &BeginShares{},
	"\x19\x01n\x01\x01a\x01\x02\x00\x01\x01\x03": &UpdateToken{Name: "n", Patterns: []string{"a"}, Rate: new(int64(2)), Keys: &Share{Set: true, Max: 3}},

	"\x1a\x01s\x02": &ClosePeriods{Name: "s", Current: 2},
	"\x1d\x01s":     &ReleaseHold{Name: "s"},

	"\x1b\x01s\x01x\x02\x03\x01r\x04\x01t\x01": &Void{Name: "s", Number: Number{in("x", 2), 3}, Reason: "r", Stamp: Stamp{4, "t"}, Admin: true},
	"\x1c\x01s\x02\x03\x04":                    &TrimLedger{Name: "s", Before: 2, First: 3, Last: 4},

	"\x1e": &BeginDigests{},
}

// pinnedEntries returns each pinned command by the bytes of an entry that holds only it.
func pinnedEntries() map[string]Command {
	entries := make(map[string]Command)
	for data, cmd := range pinnedCommands {
		entries[entryHeader+data] = cmd
	}
	for data, cmd := range pinnedArchiveCommands {
		entries["\x02"+entryHeader[1:]+data] = cmd
	}
	return entries
}

func wantEncoding(t *testing.T, v coded, want string) {
	t.Helper()
	if got := string(encode(v)); got != want {
		t.Errorf("%+v is written as %x, want %x", v, got, want)
	}
	blank := func() coded { return reflect.New(reflect.TypeOf(v).Elem()).Interface().(coded) }
	got := blank()
	if err := decode([]byte(want), got); err != nil || !reflect.DeepEqual(got, v) {
		t.Errorf("%x is read as %+v, %v", want, got, err)
	}
	for size := range len(want) {
		if err := decode([]byte(want[:size]), blank()); !errors.Is(err, errMalformed) {
			t.Errorf("%x cut to %d bytes: got %v", want, size, err)
		}
	}
	if err := decode([]byte(want+"\x00"), blank()); !errors.Is(err, errMalformed) {
		t.Errorf("%x with a byte added: got %v", want, err)
	}
}

func TestCommandEncodingsArePinned(t *testing.T) {
	entries := pinnedEntries()
	if len(entries) != len(commands) {
		t.Errorf("%d of %d commands are pinned", len(entries), len(commands))
	}
	for data, cmd := range entries {
		wantEncoding(t, &Entry{Term: 7, Time: 8, Uptime: 9, Commands: []Command{cmd}}, data)
	}
}

func TestTheLimitOfAnExpiryIsPinned(t *testing.T) {
	want := "\x02" + entryHeader[1:] + "\x08\x01s" + string([]byte{optionalMarker}) + "\x0cexpiry limit\x05"
	if got := string(encode(&Entry{Term: 7, Time: 8, Uptime: 9, Commands: []Command{&ExpireKeys{Name: "s", Limit: 5}}})); got != want {
		t.Errorf("it is written as %x, want %x", got, want)
	}
}

func TestRecordEncodingsArePinned(t *testing.T) {
	wantEncoding(t, &Meta{
		Version: 1, Index: 2, Open: true, Sequences: 3, keys: 4, workers: 6, uptime: 5, Time: 7, Guarded: true, tokens: 8, restored: 9,
	}, "\x01\x02\x01\x03\x04\x06\x05\x07\x01\x08\x09")
	wantEncoding(t, &Backup{Time: Millis(2).Time(), Cluster: "c", Release: "r"}, "\x02\x01c\x01r")
	wantEncoding(t, &worker{number: 1, mark: 2, lease: lease{id: "i", request: "r", holder: "h", from: 3, until: 4, length: 5}},
		"\x01\x02\x01i\x01r\x01h\x03\x04\x05")
	wantEncoding(t, &grantedRange{from: 1, to: 2}, "\x01\x02")
	wantEncoding(t, &keyAge{key: "k", uptime: 2}, "\x01k\x02")
	wantEncoding(t, &Sequence{
		Definition: pinnedDefinition, Mark: 2, Created: 3, ScrambleKey: "K", deleted: true, request: "r", keys: 4,
		usage: usage{older: checkpoint{5, 6}, newer: checkpoint{7, 8}, window: 9}, pendingSkip: 10, longestHorizon: 11, leaseFloor: 12,
		OldCeiling: 13, imported: true,
	}, definitionBytes+"\x02\x03\x01K\x01\x01r\x04\x05\x06\x07\x08\x09\x0a\x0b\x0c\x0d\x01")
}

func TestOptionalFieldsOfAnArchiveArePinned(t *testing.T) {
	archive := Archive{
		ArchiveSettings: pinnedSettings, ID: "i", Stored: pinnedRecord, Pending: Record{Number: 7},
		Base: 8, ChangeBytes: 9, Addresses: "a", plans: 10, applied: 11,
	}
	markCeiling := ceiling[ids.Position]{earlier: 1, planned: 2, plan: 3}
	for _, test := range []struct {
		without, with coded
		added         string
	}{
		{&Meta{}, &Meta{Archive: archive}, "\x00\x07archive" + settingsBytes + "\x01i" + recordBytes + "\x07\x00\x00\x00\x00\x08\x09\x01a\x0a\x0b"},
		{&Sequence{}, &Sequence{ceiling: markCeiling}, "\x00\x07ceiling\x01\x02\x03"},
		{&Sequence{}, &Sequence{Held: true}, "\x00\x04held\x01"},
		{&Sequence{}, &Sequence{ceiling: markCeiling, Held: true}, "\x00\x07ceiling\x01\x02\x03\x00\x04held\x01"},
		{&worker{}, &worker{ceiling: ceiling[ids.Tick]{earlier: 1, planned: 2, plan: 3}}, "\x00\x07ceiling\x01\x02\x03"},
	} {
		want := string(encode(test.without)) + test.added
		if got := string(encode(test.with)); got != want {
			t.Errorf("%+v is written as %x, want %x", test.with, got, want)
		}
		if err := decode([]byte(want), test.without); err != nil || !reflect.DeepEqual(test.without, test.with) {
			t.Errorf("%x is read as %+v, %v", want, test.without, err)
		}
		if since := newestField(test.with).Since; since != 2 {
			t.Errorf("%+v needs version %d", test.with, since)
		}
	}
}

func TestEncodingsOfKindsArePinned(t *testing.T) {
	layout, err := ids.NewLayout("time:9,worker:8,sequence:7", time.Millisecond, time.UnixMilli(6))
	if err != nil {
		t.Fatal(err)
	}
	const common = "\x01s\x00\x00\x00\x00\x00\x00\x00\x00"
	for data, def := range map[string]ids.Definition{
		"\x02\x00\x00\x00\x00\x00\x1atime:9,worker:8,sequence:7\xc0\x84\x3d\x06\x01\x02\x03\x04\x05": {
			Kind:      ids.Snowflake,
			Snowflake: ids.SnowflakeSettings{Layout: layout, ClockPolicy: ids.ClockWait, MaxWait: 2, FirstWorker: 3, LastWorker: 4, Horizon: 5},
		},
		"\x01\x01p\x03\x04\x05\x00": {Kind: ids.Scrambled, Prefix: "p", Width: 3, ScrambleBits: 4, ScrambleDigits: 5},
		"\x03\x00\x00\x00\x00\x07":  {Kind: ids.UUID, UUIDVersion: 7},
	} {
		def.Name = "s"
		wantEncoding(t, &Update{Definition: def}, common+data)
	}
	if got := string(workerKey("s", 258)); got != "ws\x00\x00\x00\x00\x00\x00\x00\x01\x02" {
		t.Errorf("a worker is kept under %q", got)
	}
}

func TestRecordKeysArePinned(t *testing.T) {
	m := newMachine(t)
	m.now, m.uptime = 8, 9
	m.commit(&Create{Definition: pinnedDefinition}, &Raise{Name: "s", To: 11}, grant("s", "key"), putToken("n", "h"))
	want := map[string]string{
		"ss":                                     definitionBytes + "\x03\x08\x00\x00\x00\x01\x08\x02\x08\x02\x00\x00\x00\x00\x00\x00",
		"th":                                     "\x01n\x01h\x00\x00\x00\x08",
		"un":                                     "\x01h",
		"ks\x00key":                              "\x02\x03",
		"os\x00\x00\x00\x00\x00\x00\x00\x00\x02": "\x03key\x09",
	}
	if got := m.records(); !maps.Equal(got, want) || string(metaKey) != "m" {
		t.Errorf("got %q and Meta under %q", got, metaKey)
	}
}

func FuzzDecodeEntry(f *testing.F) {
	for data := range pinnedEntries() {
		f.Add([]byte(data))
	}
	f.Add([]byte(entryHeader + "\x08\xff\xff\xff\xff\xff\xff\xff\xff\xff\x01")) // a name of length -1
	f.Fuzz(func(t *testing.T, data []byte) {
		var entry, again Entry
		if decode(data, &entry) != nil {
			return
		}
		if err := decode(entry.Encode(), &again); err != nil || !reflect.DeepEqual(entry, again) {
			t.Fatalf("%+v came back as %+v, %v", entry, again, err)
		}
	})
}

// widget is a record as a later release might have it, with two optional fields.
type widget struct {
	size, weight int
	color        string
}

func (w *widget) fields(c *codec) { number(c, &w.size) }

func (w *widget) optionalFields(c *codec) {
	optional(c, Feature{Name: "weight", Since: 3}, &w.weight, number)
	optional(c, Feature{Name: "color", Since: 2}, &w.color, text)
}

// oldWidget is the same record before it had them.
type oldWidget struct{ size int }

func (w *oldWidget) fields(c *codec) { number(c, &w.size) }

func TestOnlyOptionalFieldsInUseAreStoredAndRaiseTheVersion(t *testing.T) {
	for _, test := range []struct {
		record widget
		data   string
		newest Feature
	}{
		{widget{}, "\x00", Feature{}},
		{widget{size: 1}, "\x01", Feature{}},
		{widget{color: "red"}, "\x00\x00\x05color\x03red", Feature{"color", 2}},
		{widget{size: 1, weight: 7}, "\x01\x00\x06weight\x07", Feature{"weight", 3}},
		{widget{size: 1, weight: 7, color: "red"}, "\x01\x00\x06weight\x07\x00\x05color\x03red", Feature{"weight", 3}},
	} {
		var got widget
		if err := decode([]byte(test.data), &got); err != nil || got != test.record || string(encode(&got)) != test.data {
			t.Errorf("%q is read as %+v, %v, and written as %q", test.data, got, err, encode(&got))
		}
		if newest := newestField(&test.record); newest != test.newest {
			t.Errorf("%+v needs %+v, want %+v", test.record, newest, test.newest)
		}
		err := decode([]byte(test.data), new(oldWidget))
		if plain := test.newest == (Feature{}); plain && err != nil ||
			!plain && (!errors.Is(err, ErrUnknownCommand) || !strings.Contains(err.Error(), test.newest.Name)) {
			t.Errorf("an older release reads %q with %v", test.data, err)
		}
	}
}

func TestDamagedOptionalFieldsAreRefused(t *testing.T) {
	for name, data := range map[string]string{
		"no name":      "\x01\x00",
		"short name":   "\x01\x00\x05col",
		"no value":     "\x01\x00\x05color",
		"zero value":   "\x01\x00\x05color\x00",
		"twice":        "\x01\x00\x05color\x01a\x00\x05color\x01b",
		"out of order": "\x01\x00\x05color\x01a\x00\x06weight\x07",
	} {
		if decode([]byte(data), new(widget)) == nil {
			t.Errorf("%s: accepted", name)
		}
	}
}

func TestARecordCannotBeNewerThanTheLog(t *testing.T) {
	for version, allowed := range map[Version]bool{1: false, 2: true} {
		m := newMachine(t)
		err := m.update(func(t *txn) {
			t.meta.Version = version
			t.put([]byte("widget"), &widget{color: "red"})
		})
		if allowed {
			m.check(err)
		} else {
			m.wantStopped(`uses "color" at command version 1`)
		}
	}
}

// An attribute that is left out of the encoding would vanish on its way through the log.
func TestEveryAttributeIsEncodedWhereverADefinitionIs(t *testing.T) {
	for _, attribute := range reflect.VisibleFields(reflect.TypeFor[ids.Definition]()) {
		var def ids.Definition
		switch v := reflect.ValueOf(&def).Elem().FieldByIndex(attribute.Index); {
		case attribute.Name == "Kind" || attribute.Name == "Snowflake":
			continue // they depend on each other; see TestEncodingsOfKindsArePinned
		case v.CanInt():
			v.SetInt(1)
		case v.CanUint():
			v.SetUint(1)
		case v.Kind() == reflect.Bool:
			v.SetBool(true)
		default:
			v.SetString("x")
		}
		for _, holder := range []coded{&Create{Definition: def}, &Update{Definition: def}, &Import{Definition: def}, &Sequence{Definition: def}} {
			got := reflect.New(reflect.TypeOf(holder).Elem()).Interface().(coded)
			if err := decode(encode(holder), got); err != nil || !reflect.DeepEqual(got, holder) {
				t.Errorf("%T loses %s: %v", holder, attribute.Name, err)
			}
		}
	}
}

// An entry of a deposed Leadership may follow one that was never committed, and proves nothing.
func TestOnlyAnEntryLoggedInItsOwnTermHasCommands(t *testing.T) {
	data := (&Entry{Term: 5, Commands: []Command{&Open{}}}).Encode()
	if !HasCommands(&raft.Log{Term: 5, Data: data}) || HasCommands(&raft.Log{Term: 7, Data: data}) || HasCommands(&raft.Log{Term: 5, Data: (&Entry{Term: 5}).Encode()}) {
		t.Error("HasCommands does not go by the term and the commands")
	}
}
