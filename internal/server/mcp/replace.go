package mcp

import (
	"errors"
	"fmt"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// edited is a file after a replacement.
type edited struct {
	content string
	// count is the number of matches, and line is where the first began.
	count, line int
}

// replace changes no byte outside a match. A model sees and writes every line ending as
// LF, so that matches CRLF too, and new lines end as the one on which the match begins.
// An old that spells out a CR is taken byte for byte, and so is its replacement.
func replace(content, old, replacement string, all bool) (e edited, _ error) {
	switch old {
	case "":
		return e, errors.New("old_text is empty; quote the text to replace, or use write_file")
	case replacement:
		return e, errors.New("old_text and new_text are the same; make them differ")
	}
	literal, view := strings.Contains(old, "\r"), content
	if !literal {
		view = strings.ReplaceAll(content, "\r\n", "\n")
	}
	first := strings.Index(view, old)
	if first < 0 {
		return e, noMatch(view, old)
	} else if next := strings.Index(view[first+1:], old); next >= 0 && !all {
		return e, fmt.Errorf("old_text matches more than once, at lines %d and %d among others; quote more of what is around it, or set replace_all",
			lineAt(view, first), lineAt(view, first+1+next))
	}
	withCRLF := strings.ReplaceAll(strings.ReplaceAll(replacement, "\r\n", "\n"), "\n", "\r\n")
	var out strings.Builder
	// at is how much of content is dealt with, and lineEnd is the LF of the line that it is on.
	at, lineEnd := 0, -1
	pass := func(n int) {
		for ; n > 0; n, at = n-1, at+1 {
			if !literal && strings.HasPrefix(content[at:], "\r\n") {
				at++
			}
		}
	}
	e.line = lineAt(view, first)
	crlf := false
	for before := range strings.SplitSeq(view, old) {
		from := at
		pass(len(before))
		if out.WriteString(content[from:at]); at == len(content) {
			break
		}
		if at > lineEnd {
			lineEnd, crlf = endOfLine(content, at)
		}
		if pass(len(old)); crlf && !literal {
			out.WriteString(withCRLF)
		} else {
			out.WriteString(replacement)
		}
		if e.count++; out.Len() > maxFileBytes {
			break
		}
	}
	if e.content = out.String(); len(e.content) > maxFileBytes {
		return edited{}, fmt.Errorf("it would be over %s; change it with run and a tool such as sed", sandbox.FormatSize(maxFileBytes))
	}
	return e, nil
}

// endOfLine finds the LF after at, and whether a CR precedes it. A last line that has none goes by the one before.
func endOfLine(content string, at int) (end int, crlf bool) {
	if n := strings.IndexByte(content[at:], '\n'); n >= 0 {
		return at + n, strings.HasSuffix(content[:at+n], "\r")
	}
	return len(content), strings.HasSuffix(content[:strings.LastIndexByte(content, '\n')+1], "\r\n")
}

func lineAt(text string, at int) int { return 1 + strings.Count(text[:at], "\n") }

func noMatch(view, old string) error {
	squeeze := func(text string) string { return strings.Join(strings.Fields(text), "") }
	if bare := squeeze(old); bare != "" && strings.Contains(squeeze(view), bare) {
		return errors.New("old_text matches only if white space is ignored; read the file, and copy its tabs, spaces and line breaks exactly")
	}
	return errors.New("old_text is not in it; read the file, and copy the text exactly, without the line numbers")
}
