package mcp

import (
	"bufio"
	"errors"
	"io"
	"slices"
	"strings"
	"testing"
	"unicode/utf8"

	"pgregory.net/rapid"
)

func textOf(pieces ...string) *rapid.Generator[string] {
	return rapid.Map(rapid.SliceOfN(rapid.SampledFrom(pieces), 0, 120), func(all []string) string { return strings.Join(all, "") })
}

func TestExcerptsAreBoundedTextAndLoseNothing(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		data, limit := textOf("a", "\n", "é", "🐎", "\xff", "\xf0\x9f", "\x00").Draw(t, "data"), rapid.IntRange(12, 80).Draw(t, "limit")
		from := func(offset int64) *excerpt {
			e := newExcerpt(limit)
			e.start, e.end = offset, offset
			for chunk := range slices.Chunk([]byte(data[offset:]), 7) {
				e.add(chunk)
			}
			return e
		}
		whole, joined := escape([]byte(data)), ""
		for offset := int64(0); offset < int64(len(data)); {
			page, next := from(offset).page()
			if len(page) > limit || next == offset || !utf8.ValidString(page) {
				t.Fatalf("the page at %d is %q", offset, page)
			}
			joined, offset = joined+page, next
		}
		if joined != whole {
			t.Fatalf("the pages make %q", joined)
		}
		shown := from(0).ends(func(int64) string { return "" })
		head, rest, cut := strings.Cut(shown, "\n[")
		_, tail, _ := strings.Cut(rest, "]\n")
		if cut != (len(whole) > limit) || len(head+tail) > limit || !strings.HasPrefix(whole, head) || !strings.HasSuffix(whole, tail) {
			t.Fatalf("its ends are %q", shown)
		}
	})
}

func TestReplace(t *testing.T) {
	for _, c := range []struct {
		content, old, replacement string
		all                       bool
		want, failure             string
	}{
		{content: "a\nb\n", old: "b", replacement: "c\nd", want: "a\nc\nd\n"},
		{content: "a\r\nb\r\n", old: "\nb", replacement: "\nc\nd", want: "a\r\nc\r\nd\r\n"},
		{content: "a\r\nb", old: "b", replacement: "c\r\nd\n", want: "a\r\nc\r\nd\r\n"},
		{content: "x\r\nx\nx\r\n", old: "x", replacement: "1\n2", all: true, want: "1\r\n2\r\n1\n2\n1\r\n2\r\n"},
		{content: "a\r\nb\r\n", old: "\r\n", replacement: "\n", all: true, want: "a\nb\n"},
		{content: "a\r\r\nb", old: "b", replacement: "", want: "a\r\r\n"},
		{content: "\ufeffa$1", old: "a", replacement: "$0", want: "\ufeff$0$1"},
		{content: "aaa", old: "aa", replacement: "b", failure: "more than once"},
		{content: "a\r\nb a\nb", old: "a\nb", replacement: "c", failure: "at lines 1 and 2"},
		{content: "\tif x:\n", old: "    if x:", replacement: "c", failure: "white space"},
		{content: "a", old: "", replacement: "b", failure: "is empty"},
		{content: "a", old: "a", replacement: "a", failure: "the same"},
		{content: strings.Repeat("a", 1<<20), old: "a", replacement: strings.Repeat("b", 1<<20), all: true, failure: "over 8M"},
	} {
		got, err := replace(c.content, c.old, c.replacement, c.all)
		if got.content != c.want || (err == nil) != (c.failure == "") || err != nil && !strings.Contains(err.Error(), c.failure) {
			t.Errorf("%q in %.20q: got %.40q, %v", c.old, c.content, got.content, err)
		}
	}
}

func TestReplaceTreatsBothLineEndingsAlike(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		text := textOf("a", "b", "\n")
		content, replacement := text.Draw(t, "content")+"\n", text.Draw(t, "replacement")+"c"
		start := rapid.IntRange(0, len(content)-1).Draw(t, "start")
		old := content[start:rapid.IntRange(start+1, len(content)).Draw(t, "end")]
		for _, ending := range []string{"\n", "\r\n"} {
			got, err := replace(strings.ReplaceAll(content, "\n", ending), old, replacement, true)
			if want := strings.ReplaceAll(strings.ReplaceAll(content, old, replacement), "\n", ending); err != nil || got.content != want || got.count != strings.Count(content, old) {
				t.Fatalf("got %+v, %v, not %q", got, err, want)
			}
		}
	})
}

func TestReadLineAcrossItsBuffer(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		content := textOf("a", "0123456789", "\r", "\n").Draw(t, "content")
		r := bufio.NewReaderSize(strings.NewReader(content), 16)
		for want := range strings.Lines(content) {
			if bare, ended := strings.CutSuffix(want, "\n"); ended {
				want = strings.TrimSuffix(bare, "\r")
			}
			if got, size, err := readLine(r, nil); string(got) != want || size != len(want) || err != nil {
				t.Fatalf("got %q, %d, %v, not %q", got, size, err, want)
			}
		}
		if _, _, err := readLine(r, nil); !errors.Is(err, io.EOF) {
			t.Fatalf("at the end: %v", err)
		}
	})
}
