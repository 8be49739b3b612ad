// Package mask hides secrets in what a server sends, each behind as many asterisks as it has bytes.
package mask

import (
	"bytes"
	"encoding/base64"
	"encoding/json"
	"net/http"
	"net/url"
	"slices"
	"strings"
)

// minEncoded is the shortest value whose base64 is looked for wherever it stands. That of a shorter one turns up by chance.
const minEncoded = 12

// Set is the texts to hide. None of them holds a line break. The zero value hides nothing.
type Set struct{ first, later list }

type list struct {
	texts   [][]byte
	longest int
}

// reach is how far what is masked at one place can depend on the bytes after it.
func (s *Set) reach() int { return s.first.longest + s.later.longest }

// Add hides exactly one text.
func (s *Set) Add(text string) { s.first.add(text) }

// AddValue hides a value, and how it looks in JSON, in a URL and within base64.
func (s *Set) AddValue(value string) { s.first.addValue(value) }

// AddChosen is AddValue for one that somebody chose who may not know the others. It is looked for only once those
// are masked: a value that overlapped one would otherwise show, by being masked, that it had guessed its next byte.
func (s *Set) AddChosen(value string) { s.later.addValue(value) }

func (s *list) add(text string) {
	if text != "" && !slices.ContainsFunc(s.texts, func(b []byte) bool { return string(b) == text }) {
		s.texts, s.longest = append(s.texts, []byte(text)), max(s.longest, len(text))
	}
}

func (s *list) addValue(value string) {
	s.add(value)
	s.add(url.QueryEscape(value))
	var plain bytes.Buffer
	encoder := json.NewEncoder(&plain)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(value) // a string always encodes
	escaped, _ := json.Marshal(value)
	for _, quoted := range []string{strings.TrimSpace(plain.String()), string(escaped)} {
		s.add(quoted[1 : len(quoted)-1])
		s.add(strings.ReplaceAll(quoted[1:len(quoted)-1], "/", `\/`))
	}
	for shift := 0; shift < 3 && len(value) >= minEncoded; shift++ {
		encoded := base64.RawStdEncoding.EncodeToString(append(make([]byte, shift), value...))
		s.add(encoded[(shift*8+5)/6 : (shift+len(value))*8/6]) // the characters that its neighbours have no part in
	}
}

// cover overwrites in out what it finds in raw, which is as long, and reports whether it found any.
func (s *list) cover(out, raw []byte) (found bool) {
	for _, text := range s.texts {
		for at, covered := 0, 0; ; at++ {
			i := bytes.Index(raw[at:], text)
			if i < 0 {
				break
			}
			at, found = at+i, true
			for covered = max(covered, at); covered < at+len(text); covered++ {
				out[covered] = '*'
			}
		}
	}
	return found
}

// Bytes returns a masked copy.
func (s *Set) Bytes(raw []byte) []byte {
	w := window{set: s}
	w.add(raw)
	return w.take(0)
}

// Header masks the values, and drops a header that has a secret in its name, whose case is lost.
func (s *Set) Header(h http.Header) {
	texts := slices.Concat(s.first.texts, s.later.texts)
	for name, values := range h {
		for i, value := range values {
			values[i] = string(s.Bytes([]byte(value)))
		}
		if slices.ContainsFunc(texts, func(text []byte) bool {
			return len(text) <= len(name) && strings.Contains(strings.ToLower(name), strings.ToLower(string(text)))
		}) {
			delete(h, name)
		}
	}
}

// window masks a stream. It keeps the end of what has passed, in which a secret may have begun.
type window struct {
	set      *Set
	raw, out []byte
	taken    int // of out
	found    bool
}

func (w *window) add(p []byte) {
	if old := min(w.taken-w.set.later.longest, len(w.raw)-w.set.reach()); old > 0 {
		w.raw, w.out, w.taken = slices.Delete(w.raw, 0, old), slices.Delete(w.out, 0, old), w.taken-old
	}
	w.raw, w.out = append(w.raw, p...), append(w.out, p...)
	w.found = w.set.first.cover(w.out, w.raw) || w.found
}

// take returns what has not been taken, but for the last bytes. It is valid until the next add.
func (w *window) take(keep int) []byte {
	start, out := w.taken, w.out
	if w.set.later.longest > 0 { // in a copy, since the end of out may yet turn out to be a secret's start
		out = bytes.Clone(out)
		w.found = w.set.later.cover(out, w.out) || w.found
	}
	w.taken = max(start, len(out)-keep)
	return out[start:w.taken]
}

// unsure returns how many of the last bytes could be the start of any secret of this length. To go by
// the secret's own bytes would let a sandbox guess them one at a time, from where its reads end.
func (w *window) unsure() int {
	tail := w.raw[len(w.raw)-min(len(w.raw), max(0, w.set.reach()-1)):]
	return len(tail) - 1 - bytes.LastIndexByte(tail, '\n')
}
