// Command bench times Paddock against the bare runtimes that it is built on.
// Rivals take turns within one run, so only their ratios mean anything.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/paddock-sandbox/paddock/internal/fstree"
)

func main() {
	rounds := flag.Int("rounds", 40, "how many times to run each side")
	bin := flag.String("bin", "bin", "the directory of Paddock's programs")
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	var err error
	if flag.Arg(0) == timeVerb {
		err = timeInside(ctx, flag.Args()[1:])
	} else {
		err = run(ctx, *bin, max(1, *rounds))
	}
	if stop(); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

// match is one comparison.
type match struct {
	boundary string
	// runtime is the peer, and flags make it do as little as it can.
	runtime string
	flags   []string
	target  string
	meets   func(ours, bare time.Duration) bool
}

func run(ctx context.Context, bin string, rounds int) (err error) {
	if bin, err = filepath.Abs(bin); err != nil {
		return err
	}
	dir, err := os.MkdirTemp("", "paddock-bench-")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, fstree.Remove(dir)) }()
	if err := writeBundle(ctx, dir); err != nil {
		return err
	}
	within25ms := func(ours, bare time.Duration) bool { return ours-bare <= 25*time.Millisecond }
	fmt.Printf("paddock run --code none -- true, with the daemon up: medians of %d turns each, on %d CPUs, as user %d\n\n", rounds, runtime.NumCPU(), os.Getuid())
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "BOUNDARY\tPEER\tPADDOCK\tBARE\tRATIO\tDIFFERENCE\tTARGET")
	for _, m := range []match{
		{"gvisor", filepath.Join(bin, "paddock-runsc"), []string{"--network=none", "--ignore-cgroups", "--host-settings=ignore"}, "1.25x",
			func(ours, bare time.Duration) bool { return float64(ours) <= 1.25*float64(bare) }},
		{"container", "crun", []string{"--cgroup-manager=disabled"}, "+25 ms", within25ms},
		{"container", "runc", []string{"--rootless=true"}, "+25 ms", within25ms},
	} {
		peer := strings.TrimPrefix(filepath.Base(m.runtime), "paddock-") + " run"
		if m.runtime, err = exec.LookPath(m.runtime); err != nil {
			fmt.Fprintf(table, "%s\t%s\tnot installed\n", m.boundary, peer)
			continue
		}
		ours, bare, err := m.play(ctx, bin, dir, rounds)
		if err != nil {
			return err
		}
		verdict := map[bool]string{true: "met", false: "MISSED"}[m.meets(ours, bare)]
		fmt.Fprintf(table, "%s\t%s\t%.1f ms\t%.1f ms\t%.2fx\t%+.1f ms\t%s: %s\n",
			m.boundary, peer, ms(ours), ms(bare), float64(ours)/float64(bare), ms(ours-bare), m.target, verdict)
	}
	return table.Flush()
}

func ms(d time.Duration) float64 { return d.Seconds() * 1000 }

func (m match) play(ctx context.Context, bin, dir string, rounds int) (ours, bare time.Duration, err error) {
	paddock := func(ctx context.Context, args ...string) (time.Duration, error) {
		cmd := exec.CommandContext(ctx, filepath.Join(bin, "paddock"), args...)
		cmd.Env = append(os.Environ(), "PADDOCK_HOME="+filepath.Join(dir, "home"), "PADDOCK_CONTAINER_RUNTIME="+m.runtime, "PADDOCK_RUNSC=")
		return timed(cmd)
	}
	defer func() {
		_, stopErr := paddock(context.WithoutCancel(ctx), "daemon", "stop")
		err = errors.Join(err, stopErr)
	}()
	const warmUp = 3
	var all [2][]time.Duration
	for range warmUp + rounds {
		if ours, err = paddock(ctx, "run", "--trusted", "--boundary", m.boundary, "--code", "none", "--", "true"); err != nil {
			return 0, 0, err
		}
		if bare, err = timeBare(ctx, dir, m.runtime, m.flags); err != nil {
			return 0, 0, err
		}
		all[0], all[1] = append(all[0], ours), append(all[1], bare)
	}
	return median(all[0][warmUp:]), median(all[1][warmUp:]), nil
}

func median(times []time.Duration) time.Duration {
	return slices.Sorted(slices.Values(times))[len(times)/2]
}

func timed(cmd *exec.Cmd) (time.Duration, error) {
	began := time.Now()
	out, err := cmd.CombinedOutput()
	if err != nil {
		return 0, fmt.Errorf("%s: %w: %s", cmd, err, out)
	}
	return time.Since(began), nil
}
