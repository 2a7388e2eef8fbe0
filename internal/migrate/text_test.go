package migrate

import (
	"bytes"
	"encoding/binary"
	"errors"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/idraft/idraft/ids"
)

func inUTF16(text string, order binary.AppendByteOrder) string {
	var data []byte
	for _, unit := range utf16.Encode([]rune(text)) {
		data = order.AppendUint16(data, unit)
	}
	return string(data)
}

func TestOversizedInput(t *testing.T) {
	if _, err := Read(bytes.NewReader(make([]byte, maxInputBytes+1)), ""); err == nil || !strings.Contains(err.Error(), "larger than") {
		t.Errorf("got %v", err)
	}
}

const leafHeader = "biz_tag,max_id,description\n"

func TestUndecodableTextIsRefusedWhereItMatters(t *testing.T) {
	const (
		table    = leafHeader + "orders,12,Orders\n"
		wide     = "the text is full of NUL bytes, as in UTF-16 without a byte-order mark or in UTF-32: save the file as UTF-8"
		codePage = "some text is damaged or is not UTF-8, as in a Windows code page: save the file as UTF-8, or convert it with iconv\n"
		box      = "+---------+--------+\n| biz_tag | max_id |\n+---------+--------+\n| a       |      1 |\n+---------+--------+\n"
	)
	little := func(text string) string { return inUTF16(text, binary.LittleEndian) }
	for name, c := range map[string]struct{ text, want string }{
		"UTF-16LE with no mark":    {little(table), "line 1: " + wide},
		"UTF-16BE with no mark":    {inUTF16(table, binary.BigEndian), "line 1: " + wide},
		"UTF-32 with a mark":       {"\xff\xfe\x00\x00" + little(little(table)), "line 1: " + wide},
		"UTF-16 appended to UTF-8": {box + little(bom+box), "line 6: " + wide},

		"Windows-1252 in a name":   {leafHeader + "caf\xe9,1,\n", "line 2: " + codePage + "line 2: name holds a character"},
		"the same behind a mark":   {bom + leafHeader + "caf\xe9,1,\n", "line 2: name holds a character"},
		"the same in JSON":         {"{\"biz_tag\":\"caf\xe9\",\"max_id\":1}", codePage + "line 1: name holds a character"},
		"U+FFFD in a name":         {leafHeader + "caf\ufffd,1,\n", "line 2: name holds a character"},
		"a surrogate in a name":    {little(bom+leafHeader+"a") + "\x00\xd8" + little(",1,\n"), "line 2: name holds a character"},
		"Windows-1252 in a number": {leafHeader + "a,1\xa0234,\n", codePage + "line 2: max_id holds a character"},
		"UTF-16 cut in a number":   {little(bom+"biz_tag,max_id\na,1") + "2", "line 2: " + codePage},
		"a stray byte in a token":  {"token,biz_type\nSECRET\xff,a\n", codePage + "line 2: token holds a character"},
		"a stray byte in a header": {"biz_tag,m\xe4x_id\na,1\n", "line 1: " + codePage + "found no header"},
		"a stray byte before SQL":  {"INSERT INTO leaf_alloc VALUES ('a',1,1);\n\xffINSERT INTO leaf_alloc VALUES ('b',1,1);", "line 2: " + codePage},
		// Read as UTF-8, the first description would run on and hide the row of b.
		"a backslash in Shift JIS": {"INSERT INTO leaf_alloc VALUES ('a',1,1,'\x95\\'),('b',1,1,'it\\'s');", "line 1: the text is not UTF-8"},

		"NUL in a name":   {leafHeader + "a\x00b,1,\n", "unprintable character U+0000"},
		"NUL in a number": {leafHeader + "a,1\x002,\n", `max_id "1\x002" is not a whole number`},
	} {
		_, err := Read(strings.NewReader(c.text), "")
		if !errors.Is(err, ids.ErrInvalid) || !strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), "SECRET") {
			t.Errorf("%s: got %v, want %q", name, err, c.want)
		}
	}
}

func TestUndecodableTextElsewhereOnlyWarns(t *testing.T) {
	const insert = "INSERT INTO leaf_alloc VALUES "
	for name, c := range map[string]struct{ text, description, warning string }{
		"a comment":               {"-- K\xf6ln\n" + insert + "('订单',5,1000);", "", "line 1: "},
		"a title":                 {"Z\xe4hler\n" + leafHeader + "订单,5,\n", "", "line 1: "},
		"an unread column":        {"biz_tag,max_id,owner\n订单,5,J\xfcrgen\n", "", "line 2: "},
		"a description":           {leafHeader + "订单,5,K\xf6ln\n", " K\ufffdln", "line 2: "},
		"the same behind a mark":  {bom + leafHeader + "订单,5,K\xf6ln\n", " K\ufffdln", "line 2: "},
		"U+FFFD before an escape": {insert + "('订单',5,1000,'\ufffd\\'s');", " \ufffd's", "line 1: "},
		"NUL in a description":    {leafHeader + "订单,5,a\x00b\n", " a b", ""},
	} {
		dump, err := Read(strings.NewReader(c.text), "")
		if want := "leaf\n订单 next=5 start=1+1 range=1000" + c.description; err != nil || summary(dump) != want {
			t.Errorf("%s: got %q and %v, want %q", name, summary(dump), err, want)
		}
		if got := strings.Join(dump.Warnings, ""); (got == "") != (c.warning == "") || !strings.HasPrefix(got, c.warning) {
			t.Errorf("%s: the warning is %q, want %q", name, got, c.warning)
		}
	}
}
