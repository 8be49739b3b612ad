package journal

import (
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"
	"testing/synctest"
	"time"

	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

func open(t *testing.T, dir string) *Journal {
	j := New(dir, slog.New(slog.DiscardHandler))
	t.Cleanup(j.Close)
	return j
}

func deny(j *Journal, host string, port int) {
	j.Add(new(Entry), sandbox.Decision{Host: host, Port: port, Rule: "default"})
}

func TestALaterJournalGoesOn(t *testing.T) {
	dir := filepath.Join(t.TempDir(), "log")
	j := open(t, dir)
	var ended, left Entry
	j.Add(&ended, sandbox.Decision{Host: "a", Allowed: true, Open: true})
	j.Add(&left, sandbox.Decision{Host: "b", Allowed: true, Open: true})
	j.Flush()
	ended.Sent.Add(7)
	j.Update(&ended, func(d *sandbox.Decision) { d.Open = false })
	deny(j, "c\x1b", 1)
	j.Close()
	if err := write(filepath.Join(dir, logFile), os.O_APPEND, []byte(`{"seq":4,"ho`)); err != nil {
		t.Fatal(err)
	}
	j = open(t, dir)
	deny(j, "d", 1)
	j.Close()
	j = open(t, dir)
	var got []string
	for _, d := range j.Log().Decisions {
		got = append(got, fmt.Sprint(d.Seq, d.Host, d.Sent, d.Open, d.Reason))
	}
	if want := "1a7 false|2b0 falsethe daemon stopped|3c\uFFFD0 false|4d0 false"; strings.Join(got, "|") != want || len(j.Blocked()) != 2 {
		t.Errorf("got %q and %+v", got, j.Blocked())
	}
}

func TestAFloodIsBounded(t *testing.T) {
	dir := t.TempDir()
	j := open(t, dir)
	deny(j, "first", 443)
	for i := range 200 {
		deny(j, fmt.Sprint("looked-up", i), 0)
		deny(j, "scanned", i+1)
	}
	deny(j, "later", 443)
	wide := strings.Repeat("x", 500)
	for i := range MaxEntries {
		if j.Add(new(Entry), sandbox.Decision{Host: fmt.Sprint(i), Port: 1, Path: wide, Reason: wide, Fix: wide}); i%400 != 399 {
			continue
		}
		j.Flush()
		if info, err := os.Stat(filepath.Join(dir, logFile)); err != nil || info.Size() > maxFileBytes {
			t.Fatalf("the file is %+v, %v", info, err)
		}
	}
	const total = MaxEntries + 402
	later := open(t, dir)
	for _, log := range []sandbox.EgressLog{j.Log(), later.Log()} {
		last := log.Decisions[len(log.Decisions)-1]
		if n := len(log.Decisions); n > MaxEntries || n < 500 || log.Dropped != int64(total-n) || last.Seq != total || len(last.Path) != maxPath || last.Fix != "" {
			t.Errorf("%d are kept and %d dropped, and the last is %+v", n, log.Dropped, last)
		}
	}
	if b := j.Blocked(); len(b) != MaxBlocked || b[0].Host != "first" || !strings.Contains(fmt.Sprint(b), "later") || !reflect.DeepEqual(b, later.Blocked()) {
		t.Errorf("blocked %+v", b)
	}
}

func TestRepeatsAreCountedAndWritesWait(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		dir := filepath.Join(t.TempDir(), "log")
		j := open(t, dir)
		for range 3 {
			deny(j, "a", 80)
			deny(j, "a", 443)
		}
		if _, err := os.Stat(dir); err == nil {
			t.Error("it wrote at once")
		}
		time.Sleep(repeatTime) // on the bubble's clock
		if d := open(t, dir).Log().Decisions; len(d) != 2 || d[0].Count != 3 {
			t.Errorf("it saved %+v", d)
		}
		if deny(j, "a", 80); len(j.Log().Decisions) != 3 || j.Blocked()[0].Count != 4 {
			t.Errorf("got %+v and %+v", j.Log(), j.Blocked())
		}
	})
}

func TestANewerFormatIsLeftAlone(t *testing.T) {
	const newer = `{"version":2}` + "\n"
	path := filepath.Join(t.TempDir(), logFile)
	if err := os.WriteFile(path, []byte(newer), 0o600); err != nil {
		t.Fatal(err)
	}
	j := open(t, filepath.Dir(path))
	deny(j, "a", 1)
	j.Close()
	if data, _ := os.ReadFile(path); string(data) != newer || len(j.Log().Decisions) != 1 {
		t.Errorf("the file has %q", data)
	}
}
