package migrate

import "strings"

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

// scanner splits SQL into lexemes. After a fault it gives only endOfText.
type scanner struct {
	rest     string
	line     int
	postgres bool
	at       lexeme
	err      error
}

func (s *scanner) fail(line int, format string, args ...any) {
	s.stop(faultAt(line, format, args...))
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

// take returns the present lexeme and moves to the next.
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

// accept moves past the present lexeme if it is one of options.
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
