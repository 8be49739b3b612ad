package cli

import (
	"path/filepath"
	"strings"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/paddock-sandbox/paddock/client"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

func TestParseSeconds(t *testing.T) {
	for text, want := range map[string]float64{"30": 30, "0.5": 0.5, "250ms": 0.25, "1H 30m": 5400, "  2m  ": 120, "2d": 172800, "0": 0} {
		if got, err := parseSeconds(text); got != want || err != nil {
			t.Errorf("%q: got %v, %v", text, got, err)
		}
	}
	for _, text := range []string{"", "-1s", "366d", "NaN", "inf", "5 minutes", "d"} {
		if got, err := parseSeconds(text); err == nil {
			t.Errorf("%q: got %v", text, got)
		}
	}
	rapid.Check(t, func(t *rapid.T) {
		d := time.Duration(rapid.Int64Range(0, int64(sandbox.MaxTimeout)).Draw(t, "duration"))
		if got, err := parseSeconds(d.String()); got != d.Seconds() || err != nil {
			t.Fatalf("%v: got %v, %v", d, got, err)
		}
	})
}

func TestParseMount(t *testing.T) {
	t.Setenv("HOME", "/home/user")
	t.Chdir("/usr")
	for text, want := range map[string]client.Mount{
		"/a:/b":     {Source: "/a", Target: "/b"},
		"/a":        {Source: "/a", Target: "/a"},
		"/a:ro":     {Source: "/a", Target: "/a"},
		"/a:/b:RW":  {Source: "/a", Target: "/b", Writable: true},
		"share:/b":  {Source: "/usr/share", Target: "/b"},
		"~/go:~/go": {Source: "/home/user/go", Target: "/home/user/go"},
	} {
		if got, err := parseMount(text); got != want || err != nil {
			t.Errorf("%q: got %+v, %v", text, got, err)
		}
	}
	for _, text := range []string{"", ":", "/a:", ":/b", "/a:/b:z", ":rw"} {
		if got, err := parseMount(text); err == nil {
			t.Errorf("%q: got %+v", text, got)
		}
	}
}

func FuzzValues(f *testing.F) {
	for _, seed := range []string{"1h30m", "/a:/b:rw", "1e309", "\x1b[2J\n"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if seconds, err := parseSeconds(text); err == nil && !(seconds >= 0 && seconds <= sandbox.MaxTimeout.Seconds()) {
			t.Errorf("a duration of %v", seconds)
		}
		if m, err := parseMount(text); err == nil && (!filepath.IsAbs(m.Source) || m.Target == "") {
			t.Errorf("the mount %+v", m)
		}
		if shown := sandbox.Plain(text); strings.ContainsAny(shown, "\x1b\x07\t\r\n\u009b\u202e") {
			t.Errorf("%q would steer a terminal", shown)
		}
	})
}
