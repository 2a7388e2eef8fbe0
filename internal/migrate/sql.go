package migrate

import (
	"encoding/hex"
	"slices"
	"strings"
)

// sqlReader takes the rows of INSERT and COPY statements. It refuses any other
// statement that could have set a mark.
type sqlReader struct {
	scanner
	from    Source
	created map[string]columns // by table
	tables  []table
}

func parseSQL(text string, o Options) ([]table, error) {
	s := sqlReader{scanner: scanner{rest: text, line: 1}, from: o.From, created: map[string]columns{}}
	lines := "\n" + text
	for _, sign := range []string{"\n-- PostgreSQL database dump", "\nSET standard_conforming_strings = on", "\nINSERT INTO public."} {
		s.postgres = s.postgres || strings.Contains(lines, sign)
	}
	for s.take(); s.at.kind != endOfText; {
		s.statement()
	}
	// A dump that is cut between two statements is still valid SQL.
	for _, pair := range [][2]string{
		{"-- MySQL dump", "-- Dump completed"},
		{"-- MariaDB dump", "-- Dump completed"},
		{"-- PostgreSQL database dump", "-- PostgreSQL database dump complete"},
	} {
		// PostgreSQL's last line begins like its first, and then finds itself.
		if start := strings.LastIndex(lines, "\n"+pair[0]); start >= 0 && !strings.Contains(lines[start:], "\n"+pair[1]) {
			s.fail(s.line, "the dump does not end with %q: it is cut off", pair[1])
		}
	}
	return s.tables, s.err
}

func (s *sqlReader) statement() {
	switch first := s.take(); {
	case first.is(";"):
	case first.is("insert", "replace"):
		s.insert(first.line)
	case first.is("copy"):
		s.copyRows(first.line)
	case first.is("create"):
		if s.accept("unlogged"); s.accept("table") {
			s.createTable()
		}
		s.skipStatement(first.line)
	case first.is("set", "use", "drop", "lock", "unlock", "alter", "select", "begin", "start", "commit", "end",
		"grant", "revoke", "comment", "delimiter", "truncate", "delete", "pragma"):
		s.skipStatement(first.line)
	default:
		s.fail(first.line, "this statement is not part of a plain dump, and might change a mark: load the file into a database and dump the table")
	}
}

func (s *sqlReader) skipStatement(line int) {
	for !s.accept(";") {
		switch taken := s.take(); {
		case taken.kind == endOfText:
			s.fail(line, "the statement has no closing semicolon: the file may be cut off")
			return
		case taken.is("insert", "replace") && s.at.is("into", "ignore"):
			s.fail(taken.line, "the statement before this one has no closing semicolon")
		}
	}
}

// expect moves past one of options, or fails. The error does not quote the text that
// was found instead, which may be a token.
func (s *sqlReader) expect(options ...string) {
	switch {
	case s.accept(options...):
	case s.at.kind == endOfText:
		s.fail(s.at.line, "the file is cut off in the middle of a statement: expected %q", options[0])
	default:
		s.fail(s.at.line, "cannot read the statement: expected %q", options[0])
	}
}

// tableName reads the name of a table, and drops the database or schema before it.
func (s *sqlReader) tableName() string {
	name := s.take().text
	for s.accept(".") {
		name = s.take().text
	}
	return strings.ToLower(name)
}

func (s *sqlReader) createTable() {
	if s.accept("if") {
		s.expect("not")
		s.expect("exists")
	}
	name := s.tableName()
	if !s.accept("(") {
		return
	}
	var all columns
	for more := true; more; more = s.accept(",") {
		if !s.at.is("primary", "key", "unique", "index", "constraint", "foreign", "check", "fulltext", "spatial") {
			all = append(all, newColumn(s.at.text))
		}
		s.skipItem()
	}
	s.expect(")")
	s.created[name] = all
}

// skipItem moves to the comma or bracket that ends an item of a list.
func (s *sqlReader) skipItem() {
	for depth := 0; s.at.kind != endOfText && !s.at.is(";") && (depth > 0 || !s.at.is(",", ")")); {
		if taken := s.take(); taken.is("(") {
			depth++
		} else if taken.is(")") {
			depth--
		}
	}
}

// target reads the name of a table and its column list, if there is one.
func (s *sqlReader) target(line int) table {
	t := table{line: line, name: s.tableName()}
	if !s.accept("(") {
		t.columns = s.created[t.name]
		return t
	}
	for more := true; more; more = s.accept(",") {
		t.columns = append(t.columns, newColumn(s.take().text))
	}
	s.expect(")")
	return t
}

func (s *sqlReader) insert(line int) {
	s.accept("delayed", "low_priority")
	s.accept("ignore")
	s.accept("into")
	t := s.target(line)
	if s.accept("overriding") {
		s.expect("system")
		s.expect("value")
	}
	s.expect("VALUES", "value")
	for more := true; more; more = s.accept(",") {
		r := row{line: s.at.line}
		s.expect("(")
		for more := true; more; more = s.accept(",") {
			r.cells = append(r.cells, s.value())
		}
		s.expect(")")
		t.rows = append(t.rows, r)
	}
	if s.at.is("on") {
		s.skipStatement(line)
	} else {
		s.expect(";")
	}
	s.add(t)
}

func (s *sqlReader) value() cell {
	charset := s.accept("_binary", "_utf8", "_utf8mb4")
	sign := ""
	if s.accept("-") {
		sign = "-"
	}
	c := cell{kind: expression}
	switch {
	case s.accept("null"):
		c.kind = null
	case charset && s.accept("x"), charset && strings.HasPrefix(s.at.text, "0x") && s.at.kind == word:
		if text, err := hex.DecodeString(strings.TrimPrefix(s.take().text, "0x")); err == nil {
			c = cell{text: string(text)}
		}
	case s.at.kind == quotedText:
		c = cell{text: sign + s.take().text}
	case s.at.kind == word && isDigits(s.at.text[:1]) && !strings.HasPrefix(s.at.text, "0x"):
		c = cell{text: sign + s.take().text, kind: numeral}
	}
	if !s.at.is(",", ")") {
		s.skipItem()
		return cell{kind: expression}
	}
	return c
}

// copyRows reads the block of tab-separated rows that pg_dump writes by default.
func (s *sqlReader) copyRows(line int) {
	t := s.target(line)
	s.expect("FROM")
	s.expect("stdin")
	if s.moveTo(strings.TrimLeft(s.rest, " \t")); !s.at.is(";") || !strings.HasPrefix(s.rest, "\n") {
		s.fail(line, "cannot read this form of COPY: use pg_dump's own")
		return
	}
	for s.moveTo(s.rest[1:]); s.rest != ""; {
		text, rest, _ := strings.Cut(s.rest, "\n")
		r := row{line: s.line}
		s.moveTo(rest)
		if blank(text) {
			continue
		}
		if text = strings.TrimRight(text, " "); text == `\.` {
			s.add(t)
			s.take()
			return
		}
		for field := range strings.SplitSeq(text, "\t") {
			c := cell{text: unescape(field)}
			if field == `\N` {
				c = cell{kind: null}
			}
			r.cells = append(r.cells, c)
		}
		t.rows = append(t.rows, r)
	}
	s.fail(line, `the rows of COPY do not end with \.: the file is cut off`)
}

// add appends the rows of one statement to the tables, after finding their columns if
// the statement did not name them.
func (s *sqlReader) add(t table) {
	// cosid_machine holds CosId's Snowflake workers. A dump of its database includes
	// that table, which has no counters.
	if s.err != nil || t.rows == nil || t.name == "cosid_machine" {
		return
	}
	if t.columns == nil {
		known := schemaOfTable(t.name)
		// --from gives the column order of one table, so it applies only to the first.
		if known == nil && (s.tables == nil || s.tables[0].name == t.name) {
			known = schemas[s.from]
		}
		if known == nil {
			s.fail(t.line, "the columns of table %q are unknown: dump it with its CREATE TABLE, or alone and name the source with --from", t.name)
			return
		}
		if err := t.assumeColumns(known); err != nil {
			s.stop(err)
			return
		}
	}
	if n := len(s.tables) - 1; n >= 0 && s.tables[n].name == t.name && slices.Equal(s.tables[n].columns, t.columns) {
		s.tables[n].rows = append(s.tables[n].rows, t.rows...)
		return
	}
	s.tables = append(s.tables, t)
}

type lexemeKind uint8

const (
	endOfText lexemeKind = iota
	word                 // a keyword, bare name or number
	quotedText
	symbol
)

type lexeme struct {
	kind lexemeKind
	text string
	line int
}

// is reports whether l is one of the given keywords or symbols.
func (l lexeme) is(options ...string) bool {
	if l.kind == word || l.kind == symbol {
		for _, option := range options {
			if strings.EqualFold(l.text, option) {
				return true
			}
		}
	}
	return false
}

// scanner splits SQL into lexemes. After an error it returns only endOfText, which
// ends every loop of the parser.
type scanner struct {
	rest     string
	line     int
	postgres bool
	at       lexeme // the current lexeme
	err      error
}

func (s *scanner) fail(line int, format string, args ...any) {
	s.stop(errorAt(line, format, args...))
}

func (s *scanner) stop(err error) {
	if s.err == nil {
		s.err = err
	}
	s.rest, s.at = "", lexeme{}
}

func (s *scanner) moveTo(rest string) {
	s.line += strings.Count(s.rest[:len(s.rest)-len(rest)], "\n")
	s.rest = rest
}

// take returns the current lexeme and moves to the next.
func (s *scanner) take() lexeme {
	taken := s.at
	s.skipComments()
	s.at = lexeme{line: s.line}
	if s.rest == "" {
		return taken
	}
	switch c := s.rest[0]; {
	case c == '\'' || c == '"' || c == '`':
		s.quoted(c != '`' && !s.postgres)
	case isWordByte(c):
		end := 1
		for end < len(s.rest) && (isWordByte(s.rest[end]) || s.rest[end] == '.' && isDigits(s.rest[:1])) {
			end++
		}
		s.at.kind, s.at.text, s.rest = word, s.rest[:end], s.rest[end:]
		if strings.HasPrefix(s.rest, "'") && s.at.is("e", "n") {
			s.quoted(s.at.is("e") || !s.postgres)
		}
	default:
		s.at.kind, s.at.text, s.rest = symbol, s.rest[:1], s.rest[1:]
	}
	return taken
}

// accept moves past the current lexeme if it is one of options.
func (s *scanner) accept(options ...string) bool {
	found := s.at.is(options...)
	if found {
		s.take()
	}
	return found
}

func (s *scanner) quoted(escapes bool) {
	text, rest, closed := unquote(s.rest, escapes)
	if !closed {
		s.fail(s.line, "a quote is never closed: the file may be cut off")
		return
	}
	s.at.kind, s.at.text = quotedText, text
	s.moveTo(rest)
}

func (s *scanner) skipComments() {
	for {
		s.moveTo(strings.TrimLeft(s.rest, " \t\n"))
		switch {
		case strings.HasPrefix(s.rest, "/*"):
			_, rest, closed := strings.Cut(s.rest[2:], "*/")
			if !closed {
				s.fail(s.line, "a comment is never closed: the file may be cut off")
				return
			}
			s.moveTo(rest)
		case strings.HasPrefix(s.rest, "--"), strings.HasPrefix(s.rest, "#"),
			s.postgres && strings.HasPrefix(s.rest, `\`), // a command to psql
			strings.HasPrefix(s.rest, "mysqldump: [Warning]"):
			_, rest, _ := strings.Cut(s.rest, "\n")
			s.moveTo(rest)
		default:
			return
		}
	}
}

func isWordByte(c byte) bool {
	return c == '_' || c == '$' || c >= 0x80 || '0' <= c && c <= '9' || 'a' <= c|0x20 && c|0x20 <= 'z'
}
