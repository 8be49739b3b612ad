package mask

import (
	"bytes"
	"compress/gzip"
	"compress/zlib"
	"encoding/base64"
	"errors"
	"io"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"
	"testing/iotest"
	"testing/synctest"
	"time"
)

const value = `sk-0123/4567+"<89`

func setOf(value string) *Set {
	s := new(Set)
	s.AddValue(value)
	return s
}

func TestSpellings(t *testing.T) {
	s := setOf(value)
	for _, text := range []string{value, `sk-0123%2F4567%2B%22%3C89`, `sk-0123/4567+\"<89`, `sk-0123\/4567+\"<89`, `sk-0123/4567+\"\u003c89`} {
		if got := string(s.Bytes([]byte("a" + text + text + "z"))); got != "a"+strings.Repeat("*", 2*len(text))+"z" {
			t.Errorf("%s became %s", text, got)
		}
	}
	for _, user := range []string{"", ":", "a:", "me:"} {
		if got := s.Bytes([]byte(base64.StdEncoding.EncodeToString([]byte(user + value + "!")))); bytes.Count(got, []byte("*")) < len(value)*4/3-1 {
			t.Errorf("after %q it became %s", user, got)
		}
	}
	h := http.Header{"X-Token-Abc": {"1"}, "Other": {"token-ABC"}}
	if setOf("token-ABC").Header(h); len(h) != 1 || h.Get("Other") != "*********" {
		t.Error(h)
	}
}

type sink struct {
	mu  sync.Mutex
	got string
}

func (s *sink) Write(p []byte) (int, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.got += string(p)
	return len(p), nil
}

func TestWhatWaitsAndHowLong(t *testing.T) {
	type step struct {
		write string
		pause time.Duration
		total string
	}
	for name, steps := range map[string][]step{
		"a line": {{"one\ntwo", 0, "one\n"}, {"", time.Second, "one\ntwo"}},
		// If a right guess were held for longer than a wrong one, a server that repeats the sandbox's text would spell the secret out.
		"a right guess": {{"\nsk-01", 0, "\n"}, {"", time.Second, "\nsk-01"}},
		"a wrong guess": {{"\nsk-0X", 0, "\n"}, {"", time.Second, "\nsk-0X"}},
		"a split":       {{"a sk-01", time.Second / 2, ""}, {value[5:] + "\n", 0, "a *****************\n"}},
		"a long pause":  {{"a sk", time.Second, "a sk"}, {value[2:] + "\n", 0, "a sk***************\n"}},
	} {
		synctest.Test(t, func(t *testing.T) {
			var to sink
			w := setOf(value).NewWriter(&to, time.Second)
			for _, s := range steps {
				if s.write != "" {
					_, _ = io.WriteString(w, s.write)
				}
				time.Sleep(s.pause) // on the bubble's clock
				synctest.Wait()
				if to.mu.Lock(); to.got != s.total {
					t.Errorf("%s: %q has passed; want %q", name, to.got, s.total)
				}
				to.mu.Unlock()
			}
			_, _ = io.WriteString(w, value[:9])
			w.Discard()
			if time.Sleep(time.Hour); strings.HasSuffix(to.got, value[:9]) {
				t.Errorf("%s: the end of a broken stream has passed", name)
			}
		})
	}
}

func compress(coding string, parts ...string) []byte {
	var b bytes.Buffer
	var z interface {
		io.WriteCloser
		Flush() error
	} = gzip.NewWriter(&b)
	if coding == "deflate" {
		z = zlib.NewWriter(&b)
	}
	for _, part := range parts {
		_, _ = io.WriteString(z, part)
		_ = z.Flush()
	}
	_ = z.Close()
	return b.Bytes()
}

func TestChecked(t *testing.T) {
	s, filler := setOf(value), strings.Repeat("filler ", 9999)
	for _, coding := range []string{"gzip", "deflate"} {
		clean := compress(coding, filler, "a", filler)
		if got, err := io.ReadAll(s.Checked(coding, iotest.OneByteReader(bytes.NewReader(clean)))); err != nil || !bytes.Equal(got, clean) {
			t.Errorf("%s was changed: %v", coding, err)
		}
		if got, err := io.ReadAll(Decode(coding, bytes.NewReader(clean))); err != nil || string(got) != filler+"a"+filler {
			t.Errorf("%s was not decoded: %v", coding, err)
		}
		if _, err := io.ReadAll(s.Checked(coding, bytes.NewReader(clean[:len(clean)-1]))); err == nil {
			t.Errorf("%s that was cut short looks whole", coding)
		}
		got, err := io.ReadAll(s.Checked(coding, bytes.NewReader(compress(coding, filler, value[:8], value[8:12], value[12:], filler))))
		if plain, _ := io.ReadAll(Decode(coding, bytes.NewReader(got))); !errors.Is(err, ErrFound) || len(plain) == 0 || len(plain) > len(filler) {
			t.Errorf("%d bytes of %s passed: %v", len(plain), coding, err)
		}
	}
	if _, err := io.ReadAll(s.Checked("gzip", bytes.NewReader(slices.Concat(compress("gzip", "a"), compress("gzip", value))))); !errors.Is(err, ErrFound) {
		t.Errorf("a second member: %v", err)
	}
	padded := append(compress("gzip", "a"), make([]byte, 512)...)
	if got, err := io.ReadAll(s.Checked("gzip", bytes.NewReader(padded))); err != nil || !bytes.Equal(got, padded) {
		t.Errorf("padding: %v", err)
	}
	endless := slices.Concat(compress("gzip")[:10], bytes.Repeat([]byte{0, 0, 0, 0xff, 0xff}, maxUnchecked/4))
	if _, err := io.ReadAll(s.Checked("gzip", bytes.NewReader(endless))); !errors.Is(err, errUnchecked) {
		t.Errorf("empty blocks: %v", err)
	}
}

func TestFrames(t *testing.T) {
	for from, want := range map[string]string{
		"\x81\x06<abcd>\x88\x06\x03\xe8abcd": "\x81\x06<****>\x88\x06\x03\xe8****",
		"\x01\x05123ab\x89\x00\x80\x03cd4":   "\x01\x0212\x89\x00\x80\x063****4",
		"\xc1\x04abcd":                       "",
		"\x81\x84\x00\x00\x00\x00abcd":       "",
		"\x81\x05abc":                        "",
	} {
		var to bytes.Buffer
		if err := setOf("abcd").CopyFrames(&to, strings.NewReader(from)); to.String() != want || (err != nil) != (want == "") {
			t.Errorf("%q became %q, %v", from, to.String(), err)
		}
	}
}

func FuzzWriter(f *testing.F) {
	f.Add(value, "a"+value+"\n"+value[:9]+value, uint8(3))
	f.Add("abab", "ababab aba", uint8(0))
	f.Add("aaaa", "aaa\naaaaa", uint8(200))
	f.Fuzz(func(t *testing.T, secret, text string, step uint8) {
		if secret == "" || strings.Contains(secret, "\n") {
			return
		}
		want := []byte(text)
		for i := range len(text) {
			if strings.HasPrefix(text[i:], secret) {
				copy(want[i:], strings.Repeat("*", len(secret)))
			}
		}
		var s Set
		s.Add(secret)
		var got bytes.Buffer
		w := s.NewWriter(&got, time.Hour)
		for part := range slices.Chunk([]byte(text), int(step)+1) {
			_, _ = w.Write(part)
		}
		if err := w.Close(); err != nil || !bytes.Equal(got.Bytes(), want) {
			t.Errorf("got %q, %v; want %q", got.String(), err, want)
		}
	})
}

func TestAChosenValueTellsNothingOfAnother(t *testing.T) {
	const text = "the key is " + value + ", and a chosen one"
	for chosen, want := range map[string]string{
		"key is sk-0":  "the key is *****************, and a chosen one",
		"key is sk-X":  "the key is *****************, and a chosen one",
		"<89, and":     "the key is *****************, and a chosen one",
		"a chosen one": "the key is *****************, and ************",
	} {
		s := setOf(value)
		s.AddChosen(chosen)
		for size := 1; size <= len(text); size++ {
			var got sink
			w := s.NewWriter(&got, time.Hour)
			for part := range slices.Chunk([]byte(strings.Repeat(text, 3)), size) {
				_, _ = w.Write(part)
			}
			if err := w.Close(); err != nil || got.got != strings.Repeat(want, 3) {
				t.Fatalf("with %q, in parts of %d: %s (%v)", chosen, size, got.got, err)
			}
		}
	}
}
