package migrate

import "strings"

// unquote reads the string that text opens with its first byte. Inside, the
// quote is doubled or, with escapes, behind a backslash.
func unquote(text string, escapes bool) (value, rest string, closed bool) {
	quote := text[0]
	var out []byte
	for i := 1; i < len(text); i++ {
		switch c, more := text[i], i+1 < len(text); {
		case c == '\\' && escapes && more:
			i++
			out = append(out, escaped(text[i]))
		case c != quote:
			out = append(out, c)
		case more && text[i+1] == quote:
			i++
			out = append(out, quote)
		default:
			return string(out), text[i+1:], true
		}
	}
	return "", "", false
}

func unescape(text string) string {
	if !strings.Contains(text, `\`) {
		return text
	}
	var out []byte
	for i := 0; i < len(text); i++ {
		c := text[i]
		if c == '\\' && i+1 < len(text) {
			i++
			c = escaped(text[i])
		}
		out = append(out, c)
	}
	return string(out)
}

// escaped returns the byte that c stands for behind a backslash.
func escaped(c byte) byte {
	if i := strings.IndexByte("0bnrtZ", c); i >= 0 {
		return "\x00\b\n\r\t\x1a"[i]
	}
	return c
}

// onlyClientEscapes reports whether a database client could have written every
// backslash in text. A spreadsheet writes them as they are.
func onlyClientEscapes(text string) bool {
	for {
		_, rest, found := strings.Cut(text, `\`)
		if !found {
			return true
		}
		if rest == "" || strings.IndexByte(`\0nrtN`, rest[0]) < 0 {
			return false
		}
		text = rest[1:]
	}
}
