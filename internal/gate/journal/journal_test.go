package journal

import (
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

func open(t *testing.T, dir string) *Journal {
	j := New(dir, slog.New(slog.DiscardHandler))
	t.Cleanup(j.Close)
	return j
}

func TestAFloodIsBounded(t *testing.T) {
	dir := t.TempDir()
	j := open(t, dir)
	for range 3 {
		j.Add(new(Entry), sandbox.Decision{Host: "first.example.com", Port: 443})
	}
	const flood = 5 * MaxEntries
	for i := range flood {
		if j.Add(new(Entry), sandbox.Decision{Host: fmt.Sprint(i, "\x1b[2J"), Port: 443, Path: strings.Repeat("<", 9000), Reason: strings.Repeat("x", 9000)}); i%1000 == 0 {
			j.Flush()
		}
	}
	j.Close()
	if info, err := os.Stat(filepath.Join(dir, logFile)); err != nil || info.Size() > maxFileBytes {
		t.Errorf("the file: %v, %v", info, err)
	}
	for _, j := range []*Journal{j, open(t, dir)} {
		log, blocked := j.Log(), j.Blocked()
		if n := len(log.Decisions); n > MaxEntries || int(log.Dropped)+n != flood+1 || strings.Contains(log.Decisions[n-1].Host, "\x1b") {
			t.Errorf("it keeps %d and has dropped %d", n, log.Dropped)
		}
		if len(blocked) != MaxBlocked || blocked[0].Host != "first.example.com" || blocked[0].Count != 3 {
			t.Errorf("%d are blocked, from %+v on", len(blocked), blocked[0])
		}
	}
}

func TestWhatACrashLeaves(t *testing.T) {
	const entry = `{"seq":7,"host":"example.com","allowed":true,"open":true,"sent":5}` + "\n"
	for text, readable := range map[string]bool{`{"version":1}` + "\n" + entry + `{"seq":8,"ho`: true, `{"version":2}` + "\n" + entry: false} {
		file := filepath.Join(t.TempDir(), logFile)
		if err := os.WriteFile(file, []byte(text), 0o600); err != nil {
			t.Fatal(err)
		}
		j := open(t, filepath.Dir(file))
		j.Add(new(Entry), sandbox.Decision{Host: "next.example.com"})
		j.Close()
		after, _ := os.ReadFile(file)
		if all := j.Log().Decisions; readable && (len(all) != 2 || all[0].Open || all[0].Sent != 5 || all[1].Seq != 8) || !readable && string(after) != text {
			t.Errorf("%q gave %+v, and left %q", text, all, after)
		}
	}
}
