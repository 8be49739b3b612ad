package access

import (
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// Whatever is asked for, a sandbox that a quota lets through has every limit that it counts, and fits alone.
func TestAShapedRequestIsBoundedAndFits(t *testing.T) {
	size := rapid.SampledFrom([]int64{0, 64 * sandbox.MiB, sandbox.GiB, 8 * sandbox.GiB, sandbox.TiB})
	cpus := rapid.SampledFrom([]float64{0, 0.1, 0.3, 1, 16})
	span := rapid.SampledFrom([]time.Duration{0, time.Second, time.Hour, 100 * time.Hour})
	rapid.Check(t, func(t *rapid.T) {
		q := Quota{Amounts{CPUs: cpus.Draw(t, "cpus"), Memory: size.Draw(t, "memory"), Disk: size.Draw(t, "disk")}, span.Draw(t, "lifetime")}
		asked := sandbox.Request{Clocks: sandbox.Clocks{Lifetime: span.Draw(t, "asked lifetime")},
			Limits: sandbox.Limits{CPUs: cpus.Draw(t, "asked cpus"), Memory: size.Draw(t, "asked memory"), Disk: size.Draw(t, "asked disk")}}
		r, err := q.Shape(asked)
		within := func(amount, bound float64) bool { return bound == 0 || amount <= bound }
		fits := func(r sandbox.Request) bool {
			return within(r.Limits.CPUs, q.CPUs) && within(float64(r.Limits.Memory), float64(q.Memory)) &&
				within(float64(r.Limits.Disk), float64(q.Disk)) && within(r.Clocks.Lifetime.Seconds(), q.Lifetime.Seconds())
		}
		if (err == nil) != fits(asked) {
			t.Fatalf("got %v", err)
		} else if err != nil {
			return
		}
		explicit := r.Limits
		r.Limits, r.Clocks = r.Limits.WithDefaults(), r.Clocks.WithDefaults()
		if !fits(r) || r.Validate() != nil || q.CPUs > 0 && explicit.CPUs == 0 || q.Memory > 0 && explicit.Memory == 0 || q.Disk > 0 && explicit.Disk == 0 {
			t.Fatalf("got %+v", r)
		}
	})
}

func TestFractionsOfACPUAddUp(t *testing.T) {
	var used Amounts
	q := Quota{Amounts: Amounts{CPUs: 0.3}}
	for n := 1; n <= 4; n++ {
		if used.Add(sandbox.Limits{CPUs: 0.1}, true); (q.Admit("web", used) == nil) != (n <= 3) {
			t.Errorf("with %d tenths: %v", n, q.Admit("web", used))
		}
	}
}
