package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strings"
	"text/tabwriter"
	"time"
)

// match is one comparison.
type match struct {
	boundary string
	// runtime is the peer, and flags make it do as little as it can.
	runtime string
	flags   []string
	target  string
	meets   func(ours, bare time.Duration) bool
}

var leastRunsc = []string{"--network=none", "--ignore-cgroups", "--host-settings=ignore"}

func matches(bin string) []match {
	within25ms := func(ours, bare time.Duration) bool { return ours-bare <= 25*time.Millisecond }
	return []match{
		{"gvisor", filepath.Join(bin, "paddock-runsc"), leastRunsc, "1.25x",
			func(ours, bare time.Duration) bool { return float64(ours) <= 1.25*float64(bare) }},
		{"container", "crun", []string{"--cgroup-manager=disabled"}, "+25 ms", within25ms},
		{"container", "runc", []string{"--rootless=true"}, "+25 ms", within25ms},
	}
}

func (m match) runtimeName() string { return strings.TrimPrefix(filepath.Base(m.runtime), "paddock-") }

// environment is that of a Paddock that uses the match's runtime.
func (m match) environment(dir string) []string {
	env := append(os.Environ(), "PADDOCK_HOME="+filepath.Join(dir, "home"), "PADDOCK_RUNSC=", "PADDOCK_URL=")
	if m.boundary == "container" {
		env = append(env, "PADDOCK_CONTAINER_RUNTIME="+m.runtime)
	}
	return env
}

func benchStart(ctx context.Context, bin, dir string, rounds int) (err error) {
	fmt.Printf("paddock run --code none -- true, with the daemon up: medians of %d turns each, on %d CPUs, as user %d\n\n", rounds, runtime.NumCPU(), os.Getuid())
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "BOUNDARY\tPEER\tPADDOCK\tBARE\tRATIO\tDIFFERENCE\tTARGET")
	for _, m := range matches(bin) {
		peer := m.runtimeName() + " run"
		if m.runtime, err = exec.LookPath(m.runtime); err != nil {
			fmt.Fprintf(table, "%s\t%s\tnot installed\n", m.boundary, peer)
			continue
		}
		ours, bare, err := m.play(ctx, bin, dir, rounds)
		if err != nil {
			return err
		}
		fmt.Fprintf(table, "%s\t%s\t%.1f ms\t%.1f ms\t%.2fx\t%+.1f ms\t%s: %s\n",
			m.boundary, peer, ms(ours), ms(bare), float64(ours)/float64(bare), ms(ours-bare), m.target, verdict(m.meets(ours, bare)))
	}
	return table.Flush()
}

func (m match) play(ctx context.Context, bin, dir string, rounds int) (ours, bare time.Duration, err error) {
	paddock := func(ctx context.Context, args ...string) (time.Duration, error) {
		cmd := exec.CommandContext(ctx, filepath.Join(bin, "paddock"), args...)
		cmd.Env = m.environment(dir)
		return timed(cmd)
	}
	defer func() {
		_, stopErr := paddock(context.WithoutCancel(ctx), "daemon", "stop")
		err = errors.Join(err, stopErr)
	}()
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
