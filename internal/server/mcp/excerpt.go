package mcp

import (
	"bytes"
	"fmt"
	"regexp"
	"strings"
	"sync"
	"unicode/utf8"

	"github.com/paddock-sandbox/paddock/internal/clip"
)

// excerpt turns a stream of any length, and of any bytes, into at most limit bytes of text.
type excerpt struct {
	limit int
	// start is the offset of the first byte that was added, and end of the one after the last.
	start, end int64
	kept       clip.Buffer
	// clean, if set, shortens what is shown.
	clean func([]byte) []byte
}

func newExcerpt(limit int) *excerpt {
	// With the spare bytes, a character that the buffer has cut is never reached.
	return &excerpt{limit: limit, kept: clip.Buffer{Head: limit + utf8.UTFMax, Tail: limit + utf8.UTFMax}}
}

func (e *excerpt) add(data []byte) {
	e.end += int64(len(data))
	_, _ = e.kept.Write(data) // it never fails
}

func (e *excerpt) text(data []byte) string {
	if e.clean != nil {
		data = e.clean(data)
	}
	return escape(data)
}

// page returns the start, and the offset of what follows it.
func (e *excerpt) page() (text string, next int64) {
	data := []byte(e.kept.String())
	n := fitHead(data, e.limit)
	return e.text(data[:n]), e.start + int64(n)
}

// ends returns the start and, since that is where a failure shows, more of the end.
// advice says how to get what is cut, from its offset.
func (e *excerpt) ends(advice func(offset int64) string) string {
	data := []byte(e.kept.String())
	if fitHead(data, e.limit) == len(data) {
		return e.text(data)
	}
	head := fitHead(data, e.limit/3)
	tail := fitTail(data[head:], e.limit-e.limit/3)
	return fmt.Sprintf("%s\n[%d bytes are cut here%s]\n%s", strings.TrimSuffix(e.text(data[:head]), "\n"),
		e.end-e.start-int64(head+tail), advice(e.start+int64(head)), e.text(data[len(data)-tail:]))
}

// fitHead returns how many bytes of the start fit once escaped. It ends with a line if that loses little.
func fitHead(data []byte, limit int) (n int) {
	for n < len(data) {
		r, size := utf8.DecodeRune(data[n:])
		if limit -= width(r, size); limit < 0 {
			if line := bytes.LastIndexByte(data[:n], '\n') + 1; line > n/2 {
				return line
			}
			break
		}
		n += size
	}
	return n
}

// fitTail is fitHead for the end.
func fitTail(data []byte, limit int) (n int) {
	for n < len(data) {
		r, size := utf8.DecodeLastRune(data[:len(data)-n])
		if limit -= width(r, size); limit < 0 {
			if partial := bytes.IndexByte(data[len(data)-n:], '\n') + 1; partial < n/2 {
				return n - partial
			}
			break
		}
		n += size
	}
	return n
}

// isText is false for a byte that is not UTF-8, and for a control character that is not space.
func isText(r rune, size int) bool {
	return size > 1 || r >= ' ' && r <= '~' || r == '\n' || r == '\t' || r == '\r'
}

func width(r rune, size int) int {
	if isText(r, size) {
		return size
	}
	return len(`\x00`)
}

// escape writes the bytes that are not text as \xNN.
func escape(data []byte) string {
	text := make([]byte, 0, len(data))
	for len(data) > 0 {
		r, size := utf8.DecodeRune(data)
		if isText(r, size) {
			text = append(text, data[:size]...)
		} else {
			text = fmt.Appendf(text, `\x%02x`, data[0])
		}
		data = data[size:]
	}
	return string(text)
}

// terminalCodes is not compiled at start-up, which every command would pay for.
var terminalCodes = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`\x1b\[[0-?]*[ -/]*[@-~]`) })

// withoutColours also drops the codes that move a cursor.
func withoutColours(output []byte) []byte { return terminalCodes().ReplaceAll(output, nil) }
