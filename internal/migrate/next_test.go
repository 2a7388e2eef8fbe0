package migrate

import (
	"encoding/binary"
	"errors"
	"fmt"
	"strings"
	"testing"

	"github.com/idraft/idraft/ids"
)

func TestEveryWayToSaveANextFileGivesTheSame(t *testing.T) {
	const clean = "name,next\ninvoices,10452\nrécus,7\n"
	for form, text := range map[string]string{
		"clean":            clean,
		"BOM and CRLF":     bom + strings.ReplaceAll(clean, "\n", "\r\n"),
		"UTF-16 with tabs": inUTF16(bom+strings.ReplaceAll(clean, ",", "\t"), binary.LittleEndian),
		"semicolons":       "sep=;\n" + strings.ReplaceAll(clean, ",", ";"),
		"other columns":    "Customer, NEXT ,Name\n\"Smith, Ltd\",10452,invoices\n,7,récus\n",
		"empty series":     "name,scope,period,next\ninvoices,,,10452\nrécus,NULL, ,7\n",
		"title and blanks": "Next numbers\n\nname,next\n\ninvoices,10452\n,\nrécus,7\n\n",
		"quoted":           "\"name\",\"next\"\n\"invoices\",\"10452\"\n\"récus\",\"7\"",
		"no last break":    strings.TrimSuffix(clean, "\n"),
		"formatted":        "name;next\ninvoices;10 452,00\nrécus;0007\n",
		"a repeated row":   clean + "invoices,10452\n",
		"two files joined": "name,next\ninvoices,10452\n" + bom + "next,name\n7,récus\n",
	} {
		rows, err := ReadNext(strings.NewReader(text))
		var got string
		for _, r := range rows {
			got += fmt.Sprintf("%s=%d ", r.Name, r.Next)
		}
		if err != nil || got != "invoices=10452 récus=7 " {
			t.Errorf("%s: got %q, %v", form, got, err)
		} else if unterminated := form == "no last break"; rows[1].Unterminated != unterminated {
			t.Errorf("%s: Unterminated is not %v", form, unterminated)
		}
	}
}

func TestANextFileInDoubtIsRefusedWithItsLine(t *testing.T) {
	for text, want := range map[string]string{
		"":                                               "the file is empty",
		"name,next\n":                                    "no rows",
		"\ninvoices,10452\n":                             "line 2: found no header",
		"name,last\ninvoices,10452\n":                    "line 1: found no header",
		"a,1\nname,next\nb,2\n":                          "line 1: this looks like a row of data",
		"name,next,Next\na,1,2\n":                        "line 1: there are two columns named next",
		"name,next\na,1.0452E+4\n":                       `line 2: next "1.0452E+4" is in scientific notation`,
		"name;next\na;10.452\n":                          `line 2: next "10.452" is ambiguous`,
		"name,next\na,10,452\n":                          "line 2: the row has 3 values for 2 columns",
		"name,next\na,1234567890123450000\n":             "line 2: next 1234567890123450000 has only zeros after digit 15",
		"name,next\na,9223372036854775808\n":             "above the highest ID",
		"name,next\na,-1\n":                              "is negative",
		"name,next\na,INV-7\n":                           `line 2: next "INV-7" is not a whole number`,
		"name,next\na,\n":                                "line 2: next is empty",
		"name,next\n,7\n":                                "line 2: name is empty",
		"name,next\na,1\n\nb,2\na,3\n":                   `line 5: "a" goes on from 3 here, and from 1 on line 2`,
		"name,next,scope\na,1,x\na,2,y\na,3,x\n":         `line 4: "a" goes on from 3 here, and from 1 on line 2`,
		"name,next,period\na,1,\nb,1,01/03/2027\n":       `line 3: period "01/03/2027" is not understood`,
		"name,next,period\na,1,2026-12-31 16:00:00+00\n": "no time of day",
		"name,next\nr\xe9cus,7\n":                        "line 2: the text is damaged",
		"name,next\n" + strings.Repeat("a,x\n", 25):      "and 15 more",
	} {
		rows, err := ReadNext(strings.NewReader(text))
		if rows != nil || !errors.Is(err, ids.ErrInvalid) || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v, %v; want %q", text, rows, err, want)
		}
	}
}

func TestAScopeLosesOnlyItsOuterSpaces(t *testing.T) {
	for written, want := range map[string]string{" acme ": "acme", `" acme ltd "`: "acme ltd", `"NULL"`: "NULL", "007": "007"} {
		if rows, err := ReadNext(strings.NewReader("name,scope,next\na," + written + ",1\n")); err != nil || rows[0].Scope != want {
			t.Errorf("%s: got %+v, %v", written, rows, err)
		}
	}
}

func TestEveryWayToWriteAPeriodGivesTheSame(t *testing.T) {
	for want, forms := range map[string][]string{
		"2027":       {"2027", " 2027 ", "2027.0", `"2027,00"`},
		"2027-03":    {"2027-03", "2027/3", "2027.03", "202703"},
		"2027-03-01": {"2027-03-01", "2027/3/1", "20270301", "2027-03-01 00:00:00+08", "2027-03-01T00:00:00.000Z", "2027/3/1 0:00"},
	} {
		for _, form := range forms {
			rows, err := ReadNext(strings.NewReader("Name,Scope,Period,Next\ninvoices,007," + form + ",5\n"))
			if err != nil || rows[0] != (NextID{Line: 2, Name: "invoices", Scope: "007", Period: want, Next: 5}) {
				t.Errorf("%s: got %+v, %v", form, rows, err)
			}
		}
	}
}
