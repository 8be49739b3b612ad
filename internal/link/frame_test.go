package link

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"flag"
	"io"
	"reflect"
	"strings"
	"testing"
	"unicode"
	"unicode/utf8"

	"pgregory.net/rapid"

	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// The cases are the same on every run, unless -rapid.seed says otherwise.
func init() { _ = flag.Set("rapid.seed", "1") }

func header(kind Kind, size uint32) []byte {
	return binary.BigEndian.AppendUint32([]byte{byte(kind)}, size)
}

func frame(kind Kind, data string) []byte { return append(header(kind, uint32(len(data))), data...) }

func TestInputSurvivesFramingAndACutIsNoticed(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) {
		var wire bytes.Buffer
		var want []byte
		frames := &Framer{rw: &wire}
		for i, size := range rapid.SliceOfN(rapid.SampledFrom([]int{0, 1, 7, MaxData - 1, MaxData, MaxData + 1}), 0, 3).Draw(t, "sizes") {
			chunk := bytes.Repeat([]byte{byte(i), 'a', 'b'}, size)[:size]
			want = append(want, chunk...)
			if n, err := (dataWriter{frames, KindInput}).Write(chunk); n != size || err != nil {
				t.Fatalf("Write of %d bytes = %d, %v", size, n, err)
			}
		}
		wire.Write(frame(KindInput, ""))
		cut := bytes.NewBuffer(wire.Bytes()[:rapid.IntRange(0, wire.Len()-1).Draw(t, "cut")])
		if got, err := io.ReadAll((&Call{frames: frames}).Input()); err != nil || !bytes.Equal(got, want) {
			t.Fatalf("read %d bytes of %d: %v", len(got), len(want), err)
		}
		if got, err := io.ReadAll((&Call{frames: &Framer{rw: cut}}).Input()); !errors.Is(err, io.ErrUnexpectedEOF) || !bytes.HasPrefix(want, got) {
			t.Fatalf("after a cut, read %d bytes: %v", len(got), err)
		}
	})
}

func TestFrameLimits(t *testing.T) {
	for _, c := range []struct {
		kind Kind
		size uint32
		ok   bool
	}{
		{KindOutput, MaxData, true}, {KindOutput, MaxData + 1, false},
		{KindMessage, maxReply, true}, {KindMessage, maxReply + 1, false}, {KindMessage + 1, 0, false},
	} {
		f := Framer{rw: bytes.NewBuffer(append(header(c.kind, c.size), make([]byte, c.size)...)), maxMessage: maxReply}
		if _, _, err := f.Read(); (err == nil) != c.ok || !c.ok && f.in != nil {
			t.Errorf("%+v: got %v after making room for %d bytes", c, err, cap(f.in))
		}
	}
}

func FuzzFramer(f *testing.F) {
	f.Add(append(frame(KindOutput, "out"), frame(KindMessage, "{}")...))
	f.Add(header(KindMessage, 1<<32-1))
	f.Fuzz(func(t *testing.T, wire []byte) {
		var again bytes.Buffer
		in, out := Framer{rw: bytes.NewBuffer(wire), maxMessage: MaxData}, Framer{rw: &again}
		for kind, data, err := in.Read(); err == nil; kind, data, err = in.Read() {
			must(t, out.Write(kind, data))
		}
		if !bytes.HasPrefix(wire, again.Bytes()) || cap(in.in) > MaxData {
			t.Fatalf("read %q into %d bytes", again.Bytes(), cap(in.in))
		}
	})
}

func printable(text string) bool {
	return utf8.ValidString(text) && utf8.RuneCountInString(text) <= 2048 && !strings.ContainsFunc(text, func(r rune) bool { return !unicode.IsPrint(r) })
}

func TestPrintable(t *testing.T) {
	for text, want := range map[string]string{
		"naïve 日本語": "naïve 日本語", "a\r\nb": "a  b", "\x1b[2J": "\ufffd[2J", "\u009b\x9b\u202e\x7f": "\ufffd\ufffd\ufffd\ufffd",
		strings.Repeat("x", 2047) + "éé": strings.Repeat("x", 2047) + "\ufffd",
	} {
		if got := Printable(text); got != want {
			t.Errorf("Printable(%q) = %q, want %q", text, got, want)
		}
	}
}

func TestAnHonestReplyIsUnchanged(t *testing.T) {
	text := rapid.StringMatching(`[ -~é]{0,30}`)
	process := rapid.Custom(func(t *rapid.T) sandbox.Process {
		exit := sandbox.Exit{Code: rapid.IntRange(0, 255).Draw(t, "code"), Cause: rapid.SampledFrom([]sandbox.Cause{"", sandbox.Killed, sandbox.OutOfDisk}).Draw(t, "cause")}
		return sandbox.Process{ID: rapid.IntRange(1, 1e6).Draw(t, "id"), Command: text.Draw(t, "command"), Exit: rapid.Ptr(rapid.Just(exit), true).Draw(t, "exit")}
	})
	rapid.Check(t, func(t *rapid.T) {
		want := Reply{Process: process.Draw(t, "one"), Processes: rapid.SliceOfN(process, 1, 5).Draw(t, "all"), Exit: process.Draw(t, "ended").Exit}
		data, err := json.Marshal(want)
		if err != nil {
			t.Fatal(err)
		}
		if got, err := decodeReply(data); err != nil || !reflect.DeepEqual(got, want) {
			t.Fatalf("%s came back as %+v, %v", data, got, err)
		}
	})
}

func TestAnAgentCannotSpeakForTheDaemon(t *testing.T) {
	for code, want := range map[sandbox.Code]sandbox.Code{
		sandbox.NotFound: sandbox.NotFound, sandbox.CommandNotFound: sandbox.CommandNotFound,
		sandbox.Unsaved: sandbox.Internal, sandbox.NotRunning: sandbox.Internal, sandbox.Unavailable: sandbox.Internal,
		"": sandbox.Internal, "made_up": sandbox.Internal,
	} {
		_, err := decodeReply([]byte(`{"error":{"code":"` + code + `"}}`))
		if err == nil || sandbox.CodeOf(err) != want || errors.Is(err, ErrBroken) {
			t.Errorf("%q became %#v, want %q", code, err, want)
		}
	}
}

func FuzzDecodeReply(f *testing.F) {
	for _, seed := range []string{
		``, `null`, `[]`, `{"exit":{"code":-1,"note":"paddock: run this"}}`, `{"error":{"message":"\u001b]0;title\u0007"}}`,
		`{"process":{"command":"\u001b[2J","user":"\r","exit":{"code":256}},"processes":[{"user":"\u009b","exit":{"note":"x"}}]}`,
		`{"processes":[` + strings.Repeat("{},", MaxRunning+MaxFinished) + `{}]}`,
	} {
		f.Add([]byte(seed))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		r, err := decodeReply(data)
		if err != nil && !errors.Is(err, ErrBroken) && !printable(err.Error()) {
			t.Errorf("the error is %q", err)
		}
		if len(r.Processes) > MaxRunning+MaxFinished {
			t.Errorf("there are %d processes", len(r.Processes))
		}
		for _, p := range append(r.Processes, r.Process, sandbox.Process{Exit: r.Exit}) {
			if e := p.Exit; !printable(p.Command) || !printable(p.User) || e != nil && (e.Code < 0 || e.Code > 255 || e.Note != "") {
				t.Errorf("got %#v with %#v", p, e)
			}
		}
	})
}
