package database

import (
	"errors"
	"flag"
	"io"
	"runtime"
	"slices"
	"strings"
	"testing"
	"testing/iotest"

	"pgregory.net/rapid"

	"github.com/paddock-sandbox/paddock/internal/testenv"
)

func init() { _ = flag.Set("rapid.seed", "1") }

// LockKey is for a test that takes the lock itself.
func LockKey(name string) string { return lockClass + ", " + lockKey(name) }

// split returns each statement, and after a COPY its rows.
func split(in io.Reader) (parts []string, _ error) {
	s := newScript(in, func() bool { return false })
	for {
		st, err := s.next()
		if errors.Is(err, io.EOF) {
			return parts, nil
		} else if err != nil {
			return parts, err
		}
		if parts = append(parts, string(st.text)); st.copies {
			rows, err := io.ReadAll(s.rows())
			if err != nil {
				return parts, err
			}
			parts = append(parts, string(rows))
		}
	}
}

func TestStatementsComeBackAsTheyWereJoined(t *testing.T) {
	hostile := rapid.Map(rapid.SliceOf(rapid.SampledFrom([]string{";", "'", `"`, `\`, "\n", "$$", "--", "/*", "*/", "(", ")", `\.`, "é", " END ", "a"})),
		func(s []string) string { return strings.Join(s, "") })
	quote := func(open, end string, pairs ...string) *rapid.Generator[string] {
		return rapid.Map(hostile, func(s string) string { return open + strings.NewReplacer(pairs...).Replace(s) + end })
	}
	comment := rapid.OneOf(quote("--", "\n", "\n", " "), quote("/* /* ", " */ ; */", "*", ""))
	piece := rapid.OneOf(comment, quote("'", "'", "'", "''"), quote(`"`, `"`, `"`, `""`), quote("e'", "'", `\`, `\\`, "'", `\'`), quote("$q1$", "$q1$"),
		rapid.SampledFrom([]string{"$1", "a$b$", "(a; b)", "1-1", "4/2", "date'\\'", "(FROM stdin)"}))
	rapid.Check(t, func(t *rapid.T) {
		var text string
		var want []string
		for range rapid.IntRange(0, 5).Draw(t, "statements") {
			body := strings.Join(rapid.SliceOfN(piece, 0, 5).Draw(t, "pieces"), " ")
			text += rapid.OneOf(comment, rapid.SampledFrom([]string{"", ";", "\r\n", "\\restrict a;'\n"})).Draw(t, "between")
			switch rapid.IntRange(0, 2).Draw(t, "kind") {
			case 0:
				want = append(want, "SELECT "+body+";")
			case 1:
				want = append(want, "CREATE FUNCTION f() BEGIN ATOMIC SELECT CASE "+body+" END; SELECT t.end AS end; END;")
			case 2:
				rows := quote("", "\n", `\`, `\\`).Draw(t, "rows")
				want = append(want, "copy t (a) from STDIN;", rows)
				text += "copy t (a) from STDIN;\n" + rows + "\\.\n"
				continue
			}
			text += want[len(want)-1]
		}
		if got, err := split(iotest.OneByteReader(strings.NewReader(text))); err != nil || !slices.Equal(got, want) {
			t.Fatalf("%q became %q, not %q: %v", text, got, want, err)
		}
	})
}

func TestFaultsHaveTheirLines(t *testing.T) {
	for text, want := range map[string]string{
		"SELECT 1;\nSELECT 'a\n": "line 2: the quote ' has no end",
		"\n\nDO $x$ $$":          "line 3: the quote $x$ has no end",
		"/* /* */":               "line 1: the comment has no end",
		"COPY t FROM stdin;\na\nb\n\\.\n\\i other.sql": `line 5: \i is a command of psql`,
		"SELECT 1\n\\gexec":                            `line 2: \gexec is a command`,
		"\\connect other":                              "line 1: \\connect would leave",
		"\nCOPY t FROM stdin; SELECT 1;\n\\.":          "line 2: something follows COPY",
		"\nSELECT \x00":                                "line 2: it has a zero byte",
	} {
		if _, err := split(strings.NewReader(text)); err == nil || !strings.HasPrefix(err.Error(), want) {
			t.Errorf("%q: %v", text, err)
		}
	}
}

type endless byte

func (e endless) Read(p []byte) (int, error) {
	for i := range p {
		p[i] = byte(e)
	}
	return len(p), nil
}

func TestSizesAreBounded(t *testing.T) {
	testenv.Bulk(t)
	if _, err := split(io.MultiReader(strings.NewReader("SELECT '"), endless('a'))); err == nil || !strings.Contains(err.Error(), "over 32 MiB") {
		t.Errorf("an endless statement: %v", err)
	}
	const limit = 64 << 20
	text, err := plainText(io.MultiReader(strings.NewReader("COPY t FROM stdin;\n"), endless('a')), limit)
	if err != nil {
		t.Fatal(err)
	}
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	s := newScript(text, func() bool { return false })
	if _, err := s.next(); err != nil {
		t.Fatal(err)
	}
	n, err := io.Copy(io.Discard, s.rows())
	if runtime.ReadMemStats(&after); err == nil || n < limit/2 || n > limit || after.TotalAlloc-before.TotalAlloc > limit/8 {
		t.Errorf("an endless row took %d bytes of memory for %d, and ended with %v", after.TotalAlloc-before.TotalAlloc, n, err)
	}
}

func FuzzScript(f *testing.F) {
	f.Add("SELECT E'\\'', $a$;$a$ /* ; */;\nCOPY t FROM stdin;\r\n1\r\n\\.\r\n\\unrestrict k\nCREATE PROCEDURE p() BEGIN ATOMIC SELECT 1; END")
	f.Fuzz(func(t *testing.T, text string) {
		parts, err := split(strings.NewReader(text))
		slowly, slowErr := split(iotest.OneByteReader(strings.NewReader(text)))
		if !slices.Equal(parts, slowly) || (err == nil) != (slowErr == nil) {
			t.Fatalf("%q, %v; but a byte at a time %q, %v", parts, err, slowly, slowErr)
		}
		for _, part := range parts {
			var found bool
			if _, text, found = strings.Cut(text, part); !found {
				t.Fatalf("%q is not in the script, or is out of order", part)
			}
		}
	})
}
