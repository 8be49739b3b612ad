package database

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
)

const (
	// maxStatementBytes does not bound the rows of a COPY, which are streamed.
	maxStatementBytes = 32 << 20
	// keptWords are enough to tell a statement's kind, from each of its ends.
	keptWords = 6
	// maxName is the longest word that is compared, and the longest tag of a dollar quote.
	maxName = 255
)

// statement is one of a script, from its first word to its semicolon.
type statement struct {
	text []byte
	line int
	// first and last are its tokens outside parentheses. Words are in upper case, and anything quoted is its opening quote.
	first, last []string
	// copies is set if rows follow it.
	copies bool
}

func (s *statement) begins(words ...string) bool {
	return len(s.first) >= len(words) && slices.Equal(s.first[:len(words)], words)
}

// fromEnd is the last token, or the nth before it.
func (s *statement) fromEnd(n int) string {
	if n >= len(s.last) {
		return ""
	}
	return s.last[len(s.last)-1-n]
}

// scriptError is a fault of the script's, at a line.
type scriptError struct {
	line    int
	message string
}

func (e *scriptError) Error() string { return fmt.Sprintf("line %d: %s", e.line, e.message) }

// script splits SQL where psql would. It is no guard: all that it passes on runs with the rights of the environment's role.
type script struct {
	in   *bufio.Reader
	line int
	// backslashes reports whether they escape in plain strings, which the script itself can change.
	backslashes func() bool

	statement
	// parens and blocks count what is open. A semicolon within either ends nothing.
	parens, blocks int
	err            error
}

func newScript(in io.Reader, backslashes func() bool) *script {
	return &script{in: bufio.NewReaderSize(in, 64<<10), line: 1, backslashes: backslashes}
}

func (s *script) fail(line int, format string, args ...any) {
	if s.err == nil {
		s.err = &scriptError{line, fmt.Sprintf(format, args...)}
	}
}

// peek returns up to n bytes, and none after an error.
func (s *script) peek(n int) []byte {
	ahead, err := s.in.Peek(n)
	if err != nil && !errors.Is(err, io.EOF) && s.err == nil {
		s.err = err
	}
	if s.err != nil {
		return nil
	}
	return ahead
}

func (s *script) at(text string) bool { return string(s.peek(len(text))) == text }

// take adds a byte to the statement, if that has begun.
func (s *script) take() (byte, bool) {
	ahead := s.peek(1)
	if len(ahead) == 0 {
		return 0, false
	}
	c := ahead[0]
	_, _ = s.in.Discard(1) // it has been peeked at
	switch c {
	case '\n':
		s.line++
	case 0:
		s.fail(s.line, "it has a zero byte, which is not SQL; make it with pg_dump --format=plain")
	}
	if s.statement.line != 0 {
		if s.text = append(s.text, c); len(s.text) > maxStatementBytes {
			s.fail(s.statement.line, "the statement is over 32 MiB; dump rows with COPY, as pg_dump does by default")
		}
	}
	return c, s.err == nil
}

func (s *script) skip(n int) {
	for range n {
		s.take()
	}
}

// next returns io.EOF after the last statement. Its text is good until the next call. If it copies, rows must be read first.
func (s *script) next() (*statement, error) {
	s.statement, s.parens, s.blocks = statement{text: s.text[:0]}, 0, 0
	for ahead := s.peek(1); len(ahead) > 0; ahead = s.peek(1) {
		switch c := ahead[0]; {
		case isSpace(c), c == ';' && s.statement.line == 0:
			s.take()
		case c == '-' && s.at("--"):
			s.restOfLine()
		case c == '/' && s.at("/*"):
			s.comment()
		case c == '\\':
			s.metaCommand()
		case c == ';' && s.parens == 0 && s.blocks == 0:
			s.take()
			return &s.statement, s.err
		default:
			if s.statement.line == 0 {
				s.statement.line = s.line
			}
			s.note(s.token(c))
		}
	}
	if s.err == nil && s.statement.line == 0 {
		return nil, io.EOF
	}
	return &s.statement, s.err
}

func isSpace(c byte) bool  { return c == ' ' || c >= '\t' && c <= '\r' }
func isLetter(c byte) bool { return c == '_' || c >= 0x80 || c|0x20 >= 'a' && c|0x20 <= 'z' }
func isDigit(c byte) bool  { return c >= '0' && c <= '9' }

// restOfLine returns the start of what it has passed.
func (s *script) restOfLine() string {
	var start []byte
	for c, ok := s.take(); ok && c != '\n'; c, ok = s.take() {
		if len(start) < maxName {
			start = append(start, c)
		}
	}
	return string(start)
}

func (s *script) comment() {
	line := s.line
	s.skip(2)
	for depth := 1; depth > 0; {
		if s.at("/*") {
			depth++
			s.take()
		} else if s.at("*/") {
			depth--
			s.take()
		}
		if _, ok := s.take(); !ok {
			s.fail(line, "the comment has no end; the file may be cut short")
			return
		}
	}
}

// metaCommand passes the two with which pg_dump guards psql.
func (s *script) metaCommand() {
	line, within := s.line, s.statement.line != 0
	switch name := append(strings.Fields(s.restOfLine()), "")[0]; {
	case (name == `\restrict` || name == `\unrestrict`) && !within:
	case name == `\connect` || name == `\c`:
		s.fail(line, "%s would leave the environment's database; dump one database, with pg_dump and without --create", name)
	default:
		s.fail(line, "%.40s is a command of psql, which is not used; keep to SQL, as pg_dump writes it", name)
	}
}

func (s *script) token(c byte) string {
	switch {
	case c == '\'' || c == '"':
		s.quoted(c, c == '\'' && s.backslashes())
	case c == '$':
		s.dollarQuoted()
	case isLetter(c):
		start := len(s.text)
		for ahead := s.peek(1); len(ahead) > 0 && (isLetter(ahead[0]) || isDigit(ahead[0]) || ahead[0] == '$'); ahead = s.peek(1) {
			s.take()
		}
		word := strings.ToUpper(string(s.text[start:min(len(s.text), start+maxName)]))
		if word != "E" || !s.at("'") {
			return word
		}
		s.quoted('\'', true)
		return "'"
	default:
		s.take()
	}
	return string(rune(c))
}

func (s *script) quoted(quote byte, escapes bool) {
	line := s.line
	s.take()
	for {
		switch c, ok := s.take(); {
		case !ok:
			s.fail(line, "the quote %c has no end; the file may be cut short", quote)
			return
		case c == '\\' && escapes, c == quote && s.at(string(quote)):
			s.take()
		case c == quote:
			return
		}
	}
}

// dollarQuoted takes only the dollar sign if no tag follows, as in $1.
func (s *script) dollarQuoted() {
	line, ahead, end := s.line, s.peek(maxName), 1
	for end < len(ahead) && (isLetter(ahead[end]) || end > 1 && isDigit(ahead[end])) {
		end++
	}
	if end >= len(ahead) || ahead[end] != '$' {
		s.take()
		return
	}
	tag := string(ahead[:end+1])
	for s.skip(len(tag)); !s.at(tag); {
		if _, ok := s.take(); !ok {
			s.fail(line, "the quote %s has no end; the file may be cut short", tag)
			return
		}
	}
	s.skip(len(tag))
}

func (s *script) note(token string) {
	if token == ")" && s.parens > 0 {
		s.parens--
	}
	if s.parens == 0 {
		switch {
		case token == "ATOMIC" && s.fromEnd(0) == "BEGIN" && s.begins("CREATE"), token == "CASE" && s.blocks > 0 && !s.isLabel():
			s.blocks++
		case token == "END" && s.blocks > 0 && !s.isLabel():
			s.blocks--
		case token == "STDIN" && s.fromEnd(0) == "FROM" && s.begins("COPY"):
			s.copies = true
		}
		if len(s.first) < keptWords {
			s.first = append(s.first, token)
		}
		if s.last = append(s.last, token); len(s.last) > keptWords {
			s.last = slices.Delete(s.last, 0, 1)
		}
	}
	if token == "(" {
		s.parens++
	}
}

// isLabel reports whether the next word is a name even if it is reserved.
func (s *script) isLabel() bool { return s.fromEnd(0) == "AS" || s.fromEnd(0) == "." }

// rows returns the lines that follow a COPY, up to the one that ends them.
func (s *script) rows() io.Reader {
	line := s.statement.line
	s.statement.line = 0 // what is read from here on is not part of it
	if rest := strings.TrimSpace(s.restOfLine()); rest != "" && !strings.HasPrefix(rest, "--") {
		s.fail(line, "something follows COPY on its line; begin its rows on the next")
	}
	return &rows{script: s, start: line}
}

type rows struct {
	*script
	start          int
	midLine, ended bool
}

func (r *rows) Read(p []byte) (n int, _ error) {
	for n < len(p) && !r.ended && r.err == nil {
		if !r.midLine {
			ahead := r.peek(4)
			if r.ended = bytes.HasPrefix(ahead, []byte("\\.\n")) || string(ahead) == "\\.\r\n" || string(ahead) == `\.`; r.ended {
				r.restOfLine()
				break
			}
		}
		if len(r.peek(1)) == 0 {
			r.fail(r.start, `the rows of COPY have no closing \. line; the file may be cut short`)
			break
		}
		ahead := r.peek(min(r.in.Buffered(), len(p)-n))
		end := bytes.IndexByte(ahead, '\n')
		if r.midLine = end < 0; !r.midLine {
			ahead = ahead[:end+1]
			r.line++
		}
		n += copy(p[n:], ahead)
		_, _ = r.in.Discard(len(ahead)) // they have been peeked at
	}
	if r.err == nil && r.ended {
		return n, io.EOF
	}
	return n, r.err
}
