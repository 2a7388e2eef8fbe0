package migrate

import (
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/idraft/idraft/ids"
)

// outcome reads text, and returns each counter's name and next ID, and the warnings.
func outcome(t *testing.T, text string, o Options) (counters, warnings string) {
	t.Helper()
	dump, err := Read(strings.NewReader(text), o)
	if err != nil {
		t.Errorf("reading %q gave %v", text, err)
	}
	var all []string
	for _, c := range dump.Counters {
		all = append(all, fmt.Sprintf("%s=%d", c.Definition.Name, c.Next))
	}
	return strings.Join(all, " "), strings.Join(dump.Warnings, "\n")
}

func wantRefusal(t *testing.T, text string, o Options, parts ...string) {
	t.Helper()
	_, err := Read(strings.NewReader(text), o)
	for _, part := range parts {
		if !errors.Is(err, ids.ErrInvalid) || !strings.Contains(err.Error(), part) || strings.Contains(err.Error(), "SECRET") {
			t.Errorf("reading %q gave %v, want %q", text, err, part)
		}
	}
}

func TestAnUncertainSourceIsReadTheHigherWay(t *testing.T) {
	const (
		values = " (biz_tag,max_id,step) VALUES ('parcels',2000,1000);"
		object = `{"biz_tag":"parcels","max_id":2000}`
		psql   = " biz_tag | max_id\n---------+-------\n parcels |   2000\n"
		higher = "read the higher way"
	)
	for _, c := range []struct {
		text    string
		options Options
		next    int
		warning string
	}{
		{"INSERT INTO `id_generator`" + values, Options{}, 2001, `table "id_generator" could come from any service`},
		{"INSERT INTO leaf_alloc_copy" + values, Options{}, 2001, higher},
		{"INSERT INTO db.LEAF_ALLOC" + values, Options{}, 2000, ""},
		{"INSERT INTO id_generator" + values, Options{From: Leaf}, 2000, ""},
		{"INSERT INTO leaf_alloc" + values, Options{From: Segment}, 2001, ""},
		{"INSERT INTO leaf_alloc" + values, Options{Columns: Columns{Last: "max_id"}}, 2001, ""},
		{"INSERT INTO id_generator" + values, Options{Columns: Columns{Next: "max_id"}}, 2000, ""},
		{"INSERT INTO id_generator" + values, Options{Columns: Columns{Name: "biz_tag"}}, 2001, higher},
		{"biz_tag,max_id,step,description,update_time\nparcels,2000,1,,\n", Options{}, 2001, "--from leaf"},

		{object, Options{}, 2001, higher},
		{`{"leaf_alloc":[` + object + `]}`, Options{}, 2000, ""},
		{`{"id_generator":[` + object + `]}`, Options{}, 2001, higher},
		{`{"data":[` + object + `],"name":"leaf_alloc","type":"table"}`, Options{}, 2000, ""},
		{`{"type":"table","name":"ids","database":"leaf_alloc","data":[` + object + `]}`, Options{}, 2001, higher},
		{`{"leaf_alloc":[],"ids":[` + object + `]}`, Options{}, 2001, higher},

		{psql, Options{}, 2001, higher},
		{"leaf=# SELECT * FROM public.leaf_alloc ORDER BY 1;\n" + psql, Options{}, 2000, ""},
		{strings.ReplaceAll("leaf=# SELECT biz_tag, max_id, step FROM leaf_alloc;\n", " ", "\u00a0") + psql, Options{}, 2000, ""},
		{"leaf=# SELECT * FROM ids;\n" + psql, Options{}, 2001, higher},
		{"leaf=# SELECT biz_tag, max_id-1 AS max_id FROM leaf_alloc;\n" + psql, Options{}, 2001, higher},
		{"leaf=# SELECT * FROM leaf_alloc;\nERROR: no such table\nleaf=# TABLE ids;\n" + psql, Options{}, 2001, higher},

		{"biz_type,max_id\nparcels,2000\n", Options{}, 2001, "--column next=max_id"},
		{"biz_type,max_id,delta,remainder\nparcels,2000,2,0\n", Options{}, 2002, "--from tinyid"},
		{"INSERT INTO tiny_id_info VALUES (1,'parcels',1,2000,10,2,0);", Options{}, 2002, ""},
		{"name,last_max_id\nparcels,2000\n", Options{}, 2001, "--from cosid"},
		{"INSERT INTO cosid VALUES ('parcels',2000,0);", Options{}, 2001, ""},
		{"name,max_id,last_max_id\nparcels,1000,2000\n", Options{}, 2001, higher},
		{"name,max_id,last_max_id\nparcels,2000,1000\n", Options{}, 2001, higher},
		{"INSERT INTO id_generator VALUES (1,2000,10,'parcels');", Options{}, 2001, "taken to be id, max_id, step, biz_type."},
		{"biz_tag,max_id,description\nparcels,2000,two\\nlines\n", Options{From: Leaf}, 2000, "backslashes are read as they are"},
		{"biz_tag,max_id,description\nparcels,2000,\\N\n", Options{From: Leaf}, 2000, ""},
		{"biz_type,biz_tag,max_id\nshop,parcels,2000\n", Options{}, 2001, "--column name=biz_type"},
	} {
		got, warnings := outcome(t, c.text, c.options)
		if got != fmt.Sprint("parcels=", c.next) || !strings.Contains(warnings, c.warning) || (warnings == "") != (c.warning == "") {
			t.Errorf("reading %q with %+v gave %s and %q, want %d and %q", c.text, c.options, got, warnings, c.next, c.warning)
		}
	}
	// One table's name says nothing about the next.
	wantRefusal(t, `{"leaf_alloc":[`+object+`],"ids":[{"biz_tag":"b","max_id":1}]}`, Options{}, "separate files")
}

func TestOnlyTinyidsTokensBecomeCredentials(t *testing.T) {
	const devices = "INSERT INTO push_devices (token, biz_type) VALUES ('SECRET', 'a');"
	wantRefusal(t, devices, Options{}, `table "push_devices" may not hold Tinyid's tokens`)
	wantRead(t, devices, Tinyid, "tinyid\nSECRET[a]")
	if _, warnings := outcome(t, "token,biz_type\nSECRET,a\n", Options{}); !strings.Contains(warnings, "taken for Tinyid's tokens") {
		t.Errorf("the warnings are %q", warnings)
	}
}

var ownColumns = Columns{Name: "sequence_name", Next: "next_val", Step: "increment_by"}

const ownSample = "segment\norders next=1234567 start=1+1 range=50 Web orders\n用户 next=9007199254740993 start=1+1 range=20"

func TestNamedColumnsInEveryFormat(t *testing.T) {
	for name, text := range samples(t, "own.*") {
		dump, err := Read(strings.NewReader(text), Options{Columns: ownColumns})
		if got := summary(dump); err != nil || got != ownSample || dump.Warnings != nil {
			t.Errorf("%s gave %v, %q and\n%s", name, err, dump.Warnings, got)
		}
		flags := "--column name=sequence_name --column next=next_val --column step=increment_by"
		if name == "own.jsonl" {
			flags = "--column name=sequenceName --column next=nextVal --column step=incrementBy"
		}
		wantRefusal(t, text, Options{}, flags)
		wantRefusal(t, text, Options{From: Segment}, flags)
		wantRefusal(t, text, Options{Columns: Columns{Name: "sequence_name", Next: "next_value"}}, "does not have the column next_value", flags)
		wantRefusal(t, text, Options{Columns: Columns{Name: "seq", Next: "next_val"}}, "does not have the column seq", flags)
		wantRefusal(t, text, Options{Columns: Columns{Name: "sequence_name", Next: "next_val", Step: "size"}}, "does not have the column size")
	}
}

func TestNamedColumns(t *testing.T) {
	for _, c := range []struct {
		text    string
		columns Columns
		want    string
	}{
		{"business_id,max_id\n7,2000\n", Columns{Name: "business_id"}, "7=2001"},
		{"biz_type,current_max_id\na,2000\n", Columns{Last: "Current Max ID"}, "a=2001"},
		{"biz_type,max_id,current,delta\na,9999,2000,5\n", Columns{Last: "current"}, "a=2001"},
		{"kind,top,delta,remainder\na,2000,10,3\n", Columns{Name: "kind", Last: "top"}, "a=2003"},
		{"description,name\na,2000\n", Columns{Name: "description", Next: "name"}, "a=2000"},
		{"名称,当前值\na,0\n", Columns{Name: "名称", Next: "当前值"}, "a=1"},
		{`[{"type":"header"},{"type":"table","name":"t","data":[{"name":"a","n":"5"}]}]`, Columns{Name: "name", Last: "n"}, "a=6"},
	} {
		if got, _ := outcome(t, c.text, Options{Columns: c.columns}); got != c.want {
			t.Errorf("reading %q gave %s, want %s", c.text, got, c.want)
		}
	}
	named := Options{Columns: Columns{Name: "k", Next: "n"}}
	wantRefusal(t, "k,n\na,\n", named, "line 2: n is empty")
	wantRefusal(t, "k,n,N\na,1,2\n", named, "two columns named n")
	wantRefusal(t, `[{"k":"a","n":1},{"k":"b","tags":[]}]`, named, "does not have the column n")
}

func TestARefusalSuggestsTheFilesOwnColumns(t *testing.T) {
	for text, want := range map[string]string{
		"id,business_id,max_id,step\n1,7,2000,10\n":            "--column name=business_id --column last=max_id --column step=step\n",
		"Report\n\nbiz_type;current_max_id\na;2000\n":          "--column name=biz_type --column last=current_max_id\n",
		"\"Key, $(x)\",Counter Value\na,2000\n":                "--column name='Key, $(x)' --column last='Counter Value'\n",
		"名称,当前值\na,5\n":                                        "Its columns are 名称, 当前值.",
		"INSERT INTO t (id, current) VALUES (7, 5);":           "--column name=id --column last=current\n",
		"SECRET0f673adf80504e2e,a\nSECRET1f673adf80504e,101\n": "found no header",
		`{"SECRET":"a","b":"c"}`:                               "name the columns with --column",
	} {
		wantRefusal(t, text, Options{}, want)
	}
}

func TestColumnsAsAFlag(t *testing.T) {
	for args, want := range map[string]string{
		"name=a last=b step=c": "", "name=a=b next=c": "",
		"name": "must be", "name=": "must be", "name=#": "must be", "max=a": "must be",
		"name=a name=b": "given twice", "last=a next=b": "not both", "name=a_b last=AB": "already given as name",
	} {
		var c Columns
		var err error
		for arg := range strings.FieldsSeq(args) {
			err = errors.Join(err, c.Set(arg))
		}
		if (err == nil) != (want == "") || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("%s gave %v, want %q", args, err, want)
		}
	}
}

func TestSpacesAtTheEndsOfLines(t *testing.T) {
	for pattern, c := range map[string]struct {
		options Options
		want    string
	}{"leaf.*": {Options{From: Leaf}, leafSample}, "own.*": {Options{Columns: ownColumns}, ownSample}} {
		for name, text := range samples(t, pattern) {
			for _, spaces := range []string{" ", strings.Repeat(" ", 40)} {
				dump, err := Read(strings.NewReader(strings.ReplaceAll(text, "\n", spaces+"\n")), c.options)
				if got := summary(dump); err != nil || got != c.want {
					t.Errorf("%s gave %v\n%s", name, err, got)
				}
			}
		}
	}
	wantRefusal(t, "-- PostgreSQL database dump \nINSERT INTO leaf_alloc VALUES ('a',1,1); \n", Options{}, "cut off")
}
