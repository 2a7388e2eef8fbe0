package migrate

import (
	"regexp"
	"strconv"
	"strings"

	"github.com/idraft/idraft/ids"
)

// table is what every format is parsed into, before its columns have a meaning.
type table struct {
	name    string // in SQL only
	line    int
	columns []string // as columnKey gives them
	rows    []row
	// assumed is set if the file does not name the columns. Any might then hold tokens.
	assumed bool
	// editable is set for the formats that spreadsheets save.
	editable bool
}

type row struct {
	line  int
	cells []cell
	// open is set if nothing shows that the last cell is whole.
	open bool
}

type cell struct {
	text string
	kind cellKind
}

type cellKind uint8

const (
	literal cellKind = iota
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

func faultAt(line int, format string, args ...any) error {
	return ids.ErrInvalid.Errorf("line %d: "+format, append([]any{line}, args...)...)
}

// maxPreambleLines bounds the search for the line that gives the format away.
const maxPreambleLines = 1000

var (
	jsonStart = regexp.MustCompile(`^\s*(\{\s*["}]|\[\s*([\[\]{]|$))`)
	sqlStart  = regexp.MustCompile(`(?i)^\s*((insert|replace)\s+(ignore\s+)?into\b|create\s+table\b|copy\s.*\sfrom\s+stdin|-- (mysql|mariadb|postgresql database) dump)`)
	// A query or a comment may list the columns without being a header.
	queryLine = regexp.MustCompile(`(?i)^\s*((.*[>#]\s*)?select\s|->|-- )`)
	footer    = regexp.MustCompile(`^\s*(?:\((\d+) (?:rows?|行记录)\)|(\d+) rows? in set\b.*)\s*$`)
)

// parse recognises the format of text and splits it into tables.
func parse(text string, from Source) ([]table, error) {
	if jsonStart.MatchString(text) {
		return parseJSON(text)
	}
	lines := strings.SplitN(text, "\n", maxPreambleLines+1)
	lines = lines[:min(len(lines), maxPreambleLines)]
	offset := 0
	for i, line := range lines {
		if sqlStart.MatchString(line) {
			return parseSQL(text, from)
		}
		if isBorder(line) || startsGrid(lines[i:]) {
			return parseGrids(text, from)
		}
		if separator := headerSeparator(line); separator != 0 && !queryLine.MatchString(line) {
			if err := checkTitles(lines[:i]); err != nil {
				return nil, err
			}
			return parseDelimited(text[offset:], i+1, separator)
		}
		offset += len(line) + 1
	}
	return parseHeaderless(text, from)
}

// checkTitles makes sure that no data is passed over with the lines above a header.
func checkTitles(lines []string) error {
	for i, line := range lines {
		if looksLikeData(line) {
			return faultAt(i+1, "this looks like a row of data, but the header comes after it: put the header first")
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

// readFooter reports whether line is a client's row count, and checks it against t.
func readFooter(line string, number int, t *table) (bool, error) {
	if !strings.Contains(line, " row") && !strings.Contains(line, " 行") {
		return false, nil
	}
	match := footer.FindStringSubmatch(line)
	if match == nil {
		return false, nil
	}
	if count := match[1] + match[2]; count != strconv.Itoa(len(t.rows)) {
		return true, faultAt(number, "the footer counts %s rows, but the table has %d: export it again", count, len(t.rows))
	}
	return true, nil
}
