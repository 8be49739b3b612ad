package manager

import (
	"testing"
	"time"

	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

func TestRemedies(t *testing.T) {
	const used, grown = 200 * sandbox.MiB, 300 * sandbox.MiB
	then := time.Now()
	for name, c := range map[string]struct {
		last  attempt
		used  int64
		after time.Duration
		want  remedy
	}{
		"just past the limit":             {attempt{}, used, 0, killIfLarge},
		"a victim is being freed":         {attempt{killIfLarge, then, used, true}, used, settling / 2, wait},
		"a victim is slow to be freed":    {attempt{killIfLarge, then, used, true}, used, lingering, killIfLarge},
		"a second culprit":                {attempt{killAny, then, used, true}, grown, 0, killIfLarge},
		"only bystanders are left":        {attempt{killIfLarge, then, used, false}, used, 2 * settling, wait},
		"a small process goes on filling": {attempt{killIfLarge, then, used, false}, grown, 0, killAny},
		"a small process holds it":        {attempt{killIfLarge, then, used, false}, used, lingering, killAny},
		"no process holds it":             {attempt{killAny, then, used, false}, used, lingering, giveUp},
	} {
		if got := c.last.next(c.used, then.Add(c.after)); got != c.want {
			t.Errorf("%s: got %d, want %d", name, got, c.want)
		}
	}
}
