package sandbox

import (
	"strings"
	"testing"
	"unicode/utf8"
)

func FuzzQuote(f *testing.F) {
	for _, log := range []string{"", "one", "a\r\n\x1b[2Jb\n\n; rm it\n", "\xff\u2028\x00", strings.Repeat(strings.Repeat("é", 999)+"\n", 99), " \n  | \n"} {
		f.Add(log)
	}
	f.Fuzz(func(t *testing.T, log string) {
		message := "it ended" + Quote(log) + "; start it"
		for _, text := range []string{message, QuotesLast(message)} {
			words, quoted := Unquote(text)
			if len(quoted) > 0 && words != "it ended; start it" || len(quoted) > maxQuotedLines || strings.ReplaceAll(words, " ;", ";") != "it ended; start it" {
				t.Fatalf("%q has the words %q and %d lines", text, words, len(quoted))
			}
			for _, line := range quoted {
				if line != Plain(line) || !utf8.ValidString(line) || utf8.RuneCountInString(line) > len(quoteMark)+maxQuotedWidth {
					t.Fatalf("a line is %q", line)
				}
			}
		}
	})
}

func TestQuoteKeepsTheEnd(t *testing.T) {
	got := QuotesLast("a" + Quote(strings.Repeat("early\n", 99)+"last") + "; b")
	if !strings.HasPrefix(got, "a; b\n  | early\n") || !strings.HasSuffix(got, "\n  | last\n") {
		t.Errorf("got %q", got)
	}
	if words, quoted := Unquote("one\ntwo"); words != "one two" || quoted != nil {
		t.Errorf("got %q, %q", words, quoted)
	}
}
