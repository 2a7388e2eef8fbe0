package migrate

import (
	"bytes"
	"encoding/binary"
	"errors"
	"strings"
	"testing"
	"unicode/utf16"

	"github.com/idraft/idraft/ids"
	"github.com/idraft/idraft/internal/textfile"
)

const bom = "\ufeff"

func inUTF16(text string, order binary.AppendByteOrder) string {
	var data []byte
	for _, unit := range utf16.Encode([]rune(text)) {
		data = order.AppendUint16(data, unit)
	}
	return string(data)
}

func TestOversizedInput(t *testing.T) {
	if _, err := Read(bytes.NewReader(make([]byte, textfile.MaxBytes+1)), Options{}); err == nil || !strings.Contains(err.Error(), "larger than") {
		t.Errorf("got %v", err)
	}
}

const leafHeader = "biz_tag,max_id,description\n"

func TestUndecodableTextIsRefused(t *testing.T) {
	const (
		table   = leafHeader + "orders,12,Orders\n"
		advice  = "the file is neither UTF-8 nor UTF-16 with a byte-order mark: save it as UTF-8"
		damaged = "the text is damaged or cut off, or else " + advice
	)
	little := func(text string) string { return inUTF16(text, binary.LittleEndian) }
	for name, c := range map[string]struct{ text, want string }{
		"UTF-16LE with no mark":    {little(table), "line 1: " + advice},
		"UTF-16BE with no mark":    {inUTF16(table, binary.BigEndian), "line 1: " + advice},
		"UTF-32 with a mark":       {"\xff\xfe\x00\x00" + little(little(table)), "line 1: " + advice},
		"UTF-16 appended to UTF-8": {table + little(bom+table), "line 3: " + damaged},

		"Windows-1252 in a name":        {leafHeader + "caf\xe9,1,\n", "line 2: " + damaged},
		"the same behind a mark":        {bom + leafHeader + "caf\xe9,1,\n", "line 2: " + damaged},
		"Windows-1252 in a description": {leafHeader + "a,5,K\xf6ln\n", "line 2: " + damaged},
		"a stray byte in a token":       {"token,biz_type\nSECRET\xff,a\n", "line 2: " + damaged},
		// Read as UTF-8, the first description would run on and hide the row of b.
		"a backslash in Shift JIS": {"INSERT INTO leaf_alloc VALUES ('a',1,1,'\x95\\'),('b',1,1,'it\\'s');", "line 1: " + damaged},

		"a surrogate in a name":     {little(bom+leafHeader+"a") + "\x00\xd8" + little(",1,\n"), "line 2: the UTF-16 is damaged"},
		"UTF-16 cut in a number":    {little(bom+"biz_tag,max_id\na,1") + "2", "line 2: the UTF-16 is damaged or cut off"},
		"U+FFFD in UTF-16":          {little(bom + leafHeader + "a,5,K\ufffdln\n"), "line 2: the UTF-16 is damaged or cut off, or has the replacement character"},
		"a stray byte after U+FFFD": {leafHeader + "a,5,K\ufffdln\n" + strings.Repeat("b,1,\n", 500) + "c,1,caf\xe9\n", "line 503: " + damaged},

		"NUL in a name":   {leafHeader + "a\x00b,1,\n", "unprintable character U+0000"},
		"NUL in a number": {leafHeader + "a,1\x002,\n", `max_id "1\x002" is not a whole number`},
	} {
		_, err := Read(strings.NewReader(c.text), Options{})
		if !errors.Is(err, ids.ErrInvalid) || !strings.Contains(err.Error(), c.want) || strings.Contains(err.Error(), "SECRET") {
			t.Errorf("%s: got %v, want %q", name, err, c.want)
		}
	}
}

func TestOddCharactersInADescriptionStopNoImport(t *testing.T) {
	for description, stored := range map[string]string{"K\ufffdln": "K\ufffdln", "a\x00b": "a b"} {
		dump, err := Read(strings.NewReader(leafHeader+"订单,5,"+description+"\n"), Options{From: Leaf})
		if want := "leaf\n订单 next=5 start=1+1 range=1000 " + stored; err != nil || summary(dump) != want {
			t.Errorf("got %q and %v, want %q", summary(dump), err, want)
		}
	}
}
