package microvm

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/paddock-sandbox/paddock/internal/fstree"
)

func (c cache) list(t *testing.T, kind string) []string {
	t.Helper()
	return process(c).list(t, kind)
}

// aged makes an entry that was last used some time ago.
func (c cache) aged(t *testing.T, name string, unused time.Duration) {
	dir := c.path(bakes, name)
	must(t, os.MkdirAll(dir, 0o755), os.WriteFile(filepath.Join(dir, "file"), nil, 0o644), os.Chtimes(dir, time.Time{}, time.Now().Add(-unused)))
}

func TestAnEntryIsMadeOnceAndShowsOnlyWhole(t *testing.T) {
	c := cache(t.TempDir())
	var fills atomic.Int32
	var all sync.WaitGroup
	for range 8 {
		all.Go(func() {
			dir, err := c.entry(t.Context(), bakes, "key", func(draft string) error {
				if fills.Add(1); fstree.Exists(c.path(bakes, "key")) {
					t.Error("it shows before it is filled")
				}
				return os.WriteFile(filepath.Join(draft, "file"), nil, 0o600)
			})
			if info, statErr := os.Stat(filepath.Join(dir, "file")); err != nil || statErr != nil || info.Mode()&0o044 != 0o044 {
				t.Errorf("a jail's id cannot read %+v (%v, %v)", info, err, statErr)
			}
		})
	}
	if all.Wait(); fills.Load() != 1 || !slices.Equal(c.list(t, bakes), []string{"key"}) {
		t.Errorf("%d fills left %q", fills.Load(), c.list(t, bakes))
	}
}

func TestAFailedOrKilledFillSpoilsNothing(t *testing.T) {
	c, failure := cache(t.TempDir()), errors.New("injected")
	_, err := c.entry(t.Context(), bakes, "key", func(draft string) error {
		return errors.Join(failure, os.WriteFile(filepath.Join(draft, "part"), nil, 0o644))
	})
	if left := c.list(t, bakes); !errors.Is(err, failure) || len(left) > 0 {
		t.Fatalf("it gave %v, and left %q", err, left)
	}
	c.aged(t, "key.draft", 0)
	must(t, os.WriteFile(c.path(bakes, "key.lock"), nil, 0o600))
	_, err = c.entry(t.Context(), bakes, "key", func(string) error { return nil })
	if must(t, err); len(c.list(t, bakes)) != 1 || len(c.list(t, bakes+"/key")) > 0 {
		t.Errorf("there is %q, with %q", c.list(t, bakes), c.list(t, bakes+"/key"))
	}
}

func TestALockHasOneHolder(t *testing.T) {
	name := filepath.Join(t.TempDir(), "new", "lock")
	unlock, err := lock(t.Context(), name)
	must(t, err)
	brief, cancel := context.WithTimeout(t.Context(), 20*time.Millisecond)
	defer cancel()
	if _, err := lock(brief, name); !errors.Is(err, context.DeadlineExceeded) {
		t.Errorf("while it is held: %v", err)
	}
	unlock()

	// Each holder removes the file, which others have open by then.
	var holders atomic.Int32
	var all sync.WaitGroup
	for range 8 {
		all.Go(func() {
			for range 100 {
				unlock, err := lock(t.Context(), name)
				if err != nil {
					t.Error(err)
					return
				} else if holders.Add(1) != 1 || !fstree.Exists(name) {
					t.Error("it has two holders")
				}
				holders.Add(-1)
				unlock()
			}
		})
	}
	all.Wait()
}

func TestCollectingGoesByAgeAndPins(t *testing.T) {
	c, vm, image := cache(t.TempDir()), t.TempDir(), t.TempDir()
	const old = keptFor + time.Hour
	for name, unused := range map[string]time.Duration{"recent": keptFor - time.Hour, "old": old, "used": old, "pinned": old, "busy.draft": time.Minute, "dead.draft": 2 * time.Hour} {
		c.aged(t, name, unused)
	}
	_, err := c.entry(t.Context(), bakes, "used", nil)
	must(t, err)
	for _, dir := range []string{vm, image} {
		c.pin(dir, map[string]string{"disk": bakes + "/pinned/file"})
	}
	for _, dir := range []string{vm, image} {
		if c.collect(bakes); !slices.Equal(c.list(t, bakes), []string{"busy.draft", "pinned", "recent", "used"}) {
			t.Errorf("while it is pinned there is %q", c.list(t, bakes))
		}
		must(t, os.RemoveAll(dir))
	}
	if c.collect(bakes); !slices.Equal(c.list(t, bakes), []string{"busy.draft", "recent", "used"}) || len(c.list(t, pins)) > 0 {
		t.Errorf("afterwards there is %q, with the pins %q", c.list(t, bakes), c.list(t, pins))
	}
}

func TestCollectingKeepsTheLatestFew(t *testing.T) {
	for step, want := range map[time.Duration]int{time.Hour: keptOfEach, time.Millisecond: keptOfEach + 5} { // one that was just handed out stays
		c := cache(t.TempDir())
		for i := range keptOfEach + 5 {
			c.aged(t, fmt.Sprintf("%02d", i), time.Duration(i)*step)
		}
		c.collect(bakes)
		if left := c.list(t, bakes); len(left) != want || left[want-1] != fmt.Sprintf("%02d", want-1) {
			t.Errorf("of those used %s apart, %q are left", step, left)
		}
	}
}
