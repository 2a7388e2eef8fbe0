package migrate

import (
	"regexp"
	"strconv"
	"strings"

	"github.com/idraft/idraft/ids"
)

// table is what every format is parsed into, before its columns have a meaning.
type table struct {
	name string // in lower case, or "" if the file does not give it
	line int
	columns
	rows []row
	// assumed is set if the file has no header and the columns are assumed from the
	// source. Any column might then hold tokens.
	assumed bool
	// spreadsheet is set if a spreadsheet may have saved the file, as with CSV.
	spreadsheet bool
	// maybeEscaped is set if backslashes were read as they are, but look like a client's escapes.
	maybeEscaped bool
}

type row struct {
	line  int
	cells []cell
	// unterminated is set if the file ends in the last cell with no line break or
	// closing quote, so that the cell may be cut off.
	unterminated bool
}

type cell struct {
	text string
	kind cellKind
}

type cellKind uint8

const (
	literal cellKind = iota
	numeral          // written without quotes, in a format that quotes text
	null
	expression // computed or nested, so its value is unknown
)

// bareCell reads unquoted text, in which a client may have spelled out NULL.
func bareCell(text string) cell {
	text = strings.TrimSpace(text)
	if text == "NULL" || text == `\N` || text == "[NULL]" {
		return cell{kind: null}
	}
	return cell{text: text}
}

func errorAt(line int, format string, args ...any) error {
	return ids.ErrInvalid.Errorf("line %d: "+format, append([]any{line}, args...)...)
}

// maxPreambleLines is how many lines parse searches for one that shows the format.
const maxPreambleLines = 1000

var (
	jsonStart     = regexp.MustCompile(`^\s*(\{\s*["}]|\[\s*([\[\]{]|$))`)
	sqlStart      = regexp.MustCompile(`(?i)^\s*((insert|replace)\s+(ignore\s+)?into\b|create\s+table\b|copy\s.*\sfrom\s+stdin|-- (mysql|mariadb|postgresql database) dump)`)
	slashComments = regexp.MustCompile(`^(\s*//.*\n)*`)
	openingFence  = regexp.MustCompile("^\\s*```\\w* *\n")
	// A query or a comment may list the columns without being a header.
	queryLine = regexp.MustCompile(`(?i)^\s*((.*[>#]\s*)?select\s|->|-- )`)
	footer    = regexp.MustCompile(`^\s*(?:\((\d+) (?:rows?|行记录)\)|(\d+) rows? in set\b.*)\s*$`)
)

// parse recognises the format of text and splits it into tables.
func parse(text string, o Options) ([]table, error) {
	text = unfence(text)
	if comments := slashComments.FindString(text); jsonStart.MatchString(text[len(comments):]) {
		return parseJSON(onlyLineBreaks(comments)+text[len(comments):], o)
	}
	lines, offset := firstLines(text), 0
	for i, line := range lines {
		if sqlStart.MatchString(line) {
			return parseSQL(text, o)
		}
		if isBorder(line) || startsGrid(lines[i:]) {
			return parseGrids(text, o)
		}
		if separator := headerSeparator(line, o.isHeader); separator != 0 && !queryLine.MatchString(plainSpaces(line)) {
			if err := checkTitles(lines[:i]); err != nil {
				return nil, err
			}
			return parseDelimited(text[offset:], i+1, separator, o.isHeader)
		}
		offset += len(line) + 1
	}
	return parseHeaderless(text, o)
}

// unfence removes Markdown's code fence from text that was copied with it.
func unfence(text string) string {
	opening := openingFence.FindString(text)
	inner, closed := strings.CutSuffix(strings.TrimRight(text[len(opening):], " \n"), "```")
	if opening == "" || !closed {
		return text
	}
	return onlyLineBreaks(opening) + inner
}

// onlyLineBreaks stands in for text that is skipped, so that later lines keep their numbers.
func onlyLineBreaks(text string) string { return strings.Repeat("\n", strings.Count(text, "\n")) }

// plainSpaces replaces the no-break spaces of a line that was copied from a web page.
func plainSpaces(line string) string { return strings.ReplaceAll(line, "\u00a0", " ") }

// firstLines returns the lines of text that are searched for a header.
func firstLines(text string) []string {
	lines := strings.SplitN(text, "\n", maxPreambleLines+1)
	return lines[:min(len(lines), maxPreambleLines)]
}

// checkTitles checks the lines above a header, which are skipped as titles. It fails
// if one of them looks like a row of data.
func checkTitles(lines []string) error {
	for i, line := range lines {
		if looksLikeData(line) {
			return errorAt(i+1, "this looks like a row of data, but the header comes after it: put the header first")
		}
	}
	return nil
}

func looksLikeData(line string) bool {
	filled, numbers := 0, 0
	for field := range strings.FieldsFuncSeq(line, func(r rune) bool { return strings.ContainsRune(separators, r) }) {
		if field = strings.Trim(field, ` "`); field != "" {
			filled++
		}
		if isDigits(field) {
			numbers++
		}
	}
	return filled > 1 && numbers > 0
}

// readFooter reports whether line is the row count that a client prints below a table.
// It fails if that count differs from the rows of t.
func readFooter(line string, number int, t *table) (bool, error) {
	if !strings.Contains(line, " row") && !strings.Contains(line, " 行") {
		return false, nil
	}
	match := footer.FindStringSubmatch(line)
	if match == nil {
		return false, nil
	}
	if count := match[1] + match[2]; count != strconv.Itoa(len(t.rows)) {
		return true, errorAt(number, "the footer counts %s rows, but the table has %d: export it again", count, len(t.rows))
	}
	return true, nil
}

// unquote reads the quoted string at the start of text, whose first byte is the quote
// character. Inside the string that character is doubled or, if escapes is set,
// follows a backslash.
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

// onlyClientEscapes reports whether every backslash in text begins an escape that a
// database client writes. If not, the file probably comes from a spreadsheet, where a
// backslash is an ordinary character.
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
