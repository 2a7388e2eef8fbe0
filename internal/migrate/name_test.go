package migrate

import (
	"strings"
	"testing"
)

func TestANameThatASpreadsheetMayHaveRespelledIsAmbiguous(t *testing.T) {
	const header = "biz_type;max_id\n"
	for _, name := range []string{"101.0", "101,00", "1E+5", "1.01E+02", "1.0E7", "1e-05", "1,234", "1 234 567", "1234567890123450000", "#NAME?"} {
		wantRefusal(t, header+name+";5\n", Options{}, "line 2: the name", name, "is ambiguous")
		wantRefusal(t, header+`"`+name+"\";5\n", Options{}, "is ambiguous")
		for _, exact := range []string{
			header + "\"\t" + name + "\";5\n",
			`{"biz_type":"` + name + `","max_id":5}`,
			"INSERT INTO t (biz_type, max_id) VALUES ('" + name + "', 5);",
		} {
			if got, _ := outcome(t, exact, Options{}); got != name+"=6" {
				t.Errorf("reading %q gave %s", exact, got)
			}
		}
	}
	wantRefusal(t, `{"biz_type":101.0,"max_id":5}`, Options{}, "may be the number 101")
	wantRefusal(t, "INSERT INTO t (biz_type, max_id) VALUES (101.0, 5);", Options{}, "may be the number 101")
	wantRefusal(t, "token,biz_type\nSECRET,101.0\n", Options{}, "may be the number 101")
	for _, name := range []string{"101", "007", "1.5", "12e34", "v1.0", "1234567890123456789"} {
		if got, _ := outcome(t, header+name+";5\n", Options{}); got != name+"=6" {
			t.Errorf("%s gave %s", name, got)
		}
	}
}

func TestARowOfTotalsIsNoCounter(t *testing.T) {
	const table = "name,max_id\na,5\nb,7\n"
	wantRefusal(t, table+"Total,12\n", Options{}, "line 4: this looks like the total")
	if got, _ := outcome(t, table+"total,13\n", Options{}); got != "a=6 b=8 total=14" {
		t.Errorf("got %s", got)
	}
}

func TestNamesThatLookAlike(t *testing.T) {
	const header, composed, decomposed = "biz_tag,max_id,description\n", "caf\u00e9", "cafe\u0301"
	for name, want := range map[string]string{composed: "", decomposed: `line 2: the name "cafe\u0301" is not in`, "a\u00a0b": "special space", "ｏｒｄ": `send "ord"`, "订单（新）": ""} {
		got, warnings := outcome(t, header+name+",5,\n", Options{From: Leaf})
		if got != name+"=5" || !strings.Contains(warnings, want) || (warnings == "") != (want == "") {
			t.Errorf("%+q gave %+q and %q", name, got, warnings)
		}
	}
	wantRefusal(t, header+composed+",5,\n"+decomposed+",5,\n", Options{}, "line 3", "on line 2 only in its Unicode normal form")
	wantRead(t, header+"a,5,le\u00a0"+decomposed+"\n", Leaf, "leaf\na next=5 start=1+1 range=1000 le "+composed)
	if got, _ := outcome(t, "name,"+decomposed+"\na,5\n", Options{Columns: Columns{Next: composed}}); got != "a=5" {
		t.Errorf("a heading in another normal form gave %s", got)
	}
}
