package mask

import (
	"bytes"
	"slices"
	"testing"
	"time"
)

// However a stream is split, it comes out as it would whole: as long, and without the secret.
func FuzzWriter(f *testing.F) {
	const secret = "sk-sk-0123456789"
	f.Add([]byte("a "+secret+secret+"\nsk-"+secret+" sk-sk-01"), uint8(0))
	f.Add([]byte("c2stc2stMDEyMzQ1Njc4OQ== "+secret), uint8(6))
	f.Fuzz(func(t *testing.T, data []byte, size uint8) {
		var set Set
		set.AddValue(secret)
		var out bytes.Buffer
		w := set.NewWriter(&out, time.Hour)
		for part := range slices.Chunk(data, int(size)+1) {
			_, _ = w.Write(part)
		}
		if err := w.Close(); err != nil || !bytes.Equal(out.Bytes(), set.Bytes(data)) || out.Len() != len(data) || bytes.Contains(out.Bytes(), []byte(secret)) {
			t.Errorf("%q became %q, %v", data, out.Bytes(), err)
		}
	})
}

type sink chan string

func (s sink) Write(p []byte) (int, error) {
	s <- string(p)
	return len(p), nil
}

// If a right guess were held for longer than a wrong one, a server that repeats the sandbox's text would spell the secret out.
func TestAPauseTellsNothingOfTheSecret(t *testing.T) {
	var set Set
	set.AddValue("sk-0123456789")
	for _, guess := range []string{"a\nsk-01234", "a\nsk-0123x"} {
		out := make(sink, 2)
		w := set.NewWriter(out, time.Millisecond)
		_, _ = w.Write([]byte(guess))
		if first, second := <-out, <-out; first != guess[:2] || second != guess[2:] {
			t.Errorf("%q passed as %q and %q", guess, first, second)
		}
		w.Discard()
	}
}
