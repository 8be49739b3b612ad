package sandbox

import (
	"flag"
	"math"
	"slices"
	"testing"

	"pgregory.net/rapid"
)

// The cases are the same on every run, unless -rapid.seed says otherwise.
func init() { _ = flag.Set("rapid.seed", "1") }

func TestParseSize(t *testing.T) {
	for text, want := range map[string]int64{
		"1": 1, "100b": 100, "1k": KiB, "512M": 512 * MiB, "512mb": 512 * MiB, "512Mi": 512 * MiB, "2 GiB": 2 * GiB,
		" 1.5g\n": 1536 * MiB, ".5T": 512 * GiB, "010M": 10 * MiB, "8192T": 1 << 53,
	} {
		if got, err := ParseSize(text); got != want || err != nil {
			t.Errorf("ParseSize(%q) = %d, %v; want %d", text, got, err, want)
		}
	}
	for _, text := range []string{"", "G", "0", "0G", "0.5", "-1G", "1,5G", "1e3", "0x10", "NaN", "Inf", "1P", "1iB", "1G1", "50%", "８G", "8193T", "99999999999999999999"} {
		if got, err := ParseSize(text); CodeOf(err) != Invalid {
			t.Errorf("ParseSize(%q) = %d, %v; want a refusal", text, got, err)
		}
	}
}

func TestFormatSize(t *testing.T) {
	for n, want := range map[int64]string{0: "0B", 1023: "1023B", KiB: "1K", 1536 * MiB: "1.5G", 10 * GiB: "10G", 2048 * TiB: "2048T"} {
		if got := FormatSize(n); got != want {
			t.Errorf("FormatSize(%d) = %q, want %q", n, got, want)
		}
	}
}

func checkReadsBack(t rapid.TB, n int64) {
	if got, err := ParseSize(FormatSize(n)); err != nil || max(got-n, n-got) > n/19 {
		t.Fatalf("%d is written %q, which reads as %d, %v", n, FormatSize(n), got, err)
	}
}

func TestAFormattedSizeReadsBackToOneDecimal(t *testing.T) {
	rapid.Check(t, func(t *rapid.T) { checkReadsBack(t, rapid.Int64Range(1, 1<<53).Draw(t, "size")) })
}

func FuzzParseSize(f *testing.F) {
	for _, seed := range []string{"512M", "1.05 kib", "8192T", "0.0001k"} {
		f.Add(seed)
	}
	f.Fuzz(func(t *testing.T, text string) {
		if n, err := ParseSize(text); err == nil {
			checkReadsBack(t, n)
		} else if CodeOf(err) != Invalid {
			t.Fatalf("got %v", err)
		}
	})
}

func TestTheEdgesOfLimits(t *testing.T) {
	for _, l := range []Limits{{}, Limits{}.WithDefaults(), {0.1, 64 * MiB, 16 * MiB, 32}, {1024, 64 * TiB, 64 * TiB, 1 << 18}} {
		if err := (Request{Limits: l}).Validate(); err != nil {
			t.Errorf("%+v: %v", l, err)
		}
	}
	for _, l := range []Limits{
		{CPUs: 0.099}, {CPUs: 1024.01}, {CPUs: -1}, {CPUs: math.NaN()}, {CPUs: math.Inf(1)}, {CPUs: math.Inf(-1)},
		{Memory: 64*MiB - 1}, {Memory: 64*TiB + 1}, {Memory: math.MinInt64},
		{Disk: 16*MiB - 1}, {Disk: 64*TiB + 1}, {Disk: -1},
		{Pids: 31}, {Pids: 1<<18 + 1}, {Pids: -1},
	} {
		if err := (Request{Limits: l}).Validate(); CodeOf(err) != Invalid {
			t.Errorf("%+v: got %v, want a refusal", l, err)
		}
	}
}

func TestEnforcement(t *testing.T) {
	all := Limits{1.5, GiB, 2 * GiB, 64}
	none := Enforcement{Unenforced, Unenforced, Unenforced, Unenforced}
	for _, c := range []struct {
		by          Enforcement
		asked, kept Limits
		unkept      []string
	}{
		{Enforcement{ByCgroup, ByCgroup, ByMonitor, ByRlimit}, all, all, nil},
		{none, all, Limits{}, []string{"1.5 CPUs", "1G of memory", "2G of disk", "64 processes"}},
		{none, Limits{}, Limits{}, nil},
		{Enforcement{ByAffinity, ByMonitor, Unenforced, ByRlimit}, all, Limits{1.5, GiB, 0, 64}, []string{"1.5 CPUs", "2G of disk"}},
		{Enforcement{CPUs: ByAffinity}, Limits{CPUs: 2}, Limits{CPUs: 2}, nil},
	} {
		if kept, unkept := c.by.Kept(c.asked), c.by.Unkept(c.asked); kept != c.kept || !slices.Equal(unkept, c.unkept) {
			t.Errorf("%+v: kept %+v and not %q", c, kept, unkept)
		}
	}
}
