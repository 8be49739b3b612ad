package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/paddock-sandbox/paddock/client"
)

const (
	poolSize = 2
	// otherPids is a limit that the pool's sandboxes do not have, so that a create with it is cold.
	otherPids = 1000
)

// poolSide is one way to create a sandbox and run true in it.
type poolSide struct {
	start, through string
	// play takes a limit on processes, or 0, and returns the sandbox's id.
	play  func(ctx context.Context, pids int64) (string, error)
	times []time.Duration
}

func benchPool(ctx context.Context, bin, dir string, rounds int) error {
	fmt.Printf("A create on gvisor and its first command, true, with a full pool at rest: medians of %d turns each, on %d CPUs, as user %d\n\n", rounds, runtime.NumCPU(), os.Getuid())
	bwrap, _ := exec.LookPath("bwrap") // the table says if there is none
	var sides []*poolSide
	var peer []time.Duration
	if err := withSession(ctx, bin, dir, func(s session) error {
		byCLI := func(ctx context.Context, pids int64) (string, error) { return s.firstByCLI(ctx, bin, dir, pids) }
		sides = []*poolSide{
			{start: client.StartWarm, through: "the Go client", play: s.firstByClient}, {start: client.StartCold, through: "the Go client", play: s.firstByClient},
			{start: client.StartWarm, through: "two CLI calls", play: byCLI}, {start: client.StartCold, through: "two CLI calls", play: byCLI},
		}
		_, err := s.SetPool(ctx, "", client.TemplateBase, client.PoolRequest{Size: poolSize, Boundary: s.boundary})
		for turn := 0; turn < warmUp+rounds && err == nil; turn++ {
			for _, side := range sides {
				err = cmp.Or(err, s.playPool(ctx, side))
			}
			if err = cmp.Or(err, s.awaitPool(ctx)); err == nil && bwrap != "" {
				var took time.Duration
				took, err = timed(exec.CommandContext(ctx, bwrap, "--unshare-all", "--ro-bind", "/", "/", "--proc", "/proc", "--dev", "/dev", "true"))
				peer = append(peer, took)
			}
		}
		return err
	}); err != nil {
		return err
	}
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "START\tTHROUGH\tPADDOCK\tBUBBLEWRAP\tRATIO\tTARGET")
	for i, side := range sides {
		ours := median(side.times[warmUp:])
		if fmt.Fprintf(table, "%s\t%s\t%.1f ms\t", side.start, side.through, ms(ours)); bwrap == "" {
			fmt.Fprintln(table, "not installed")
			continue
		}
		theirs := median(peer[warmUp:])
		ratio, target := float64(ours)/float64(theirs), "none"
		if i == 0 {
			target = "3x: " + verdict(ratio <= 3)
		}
		fmt.Fprintf(table, "%.1f ms\t%.2fx\t%s\n", ms(theirs), ratio, target)
	}
	return table.Flush()
}

// awaitPool returns once the pool is full and at rest.
func (s session) awaitPool(ctx context.Context) error {
	for began := time.Now(); ; time.Sleep(20 * time.Millisecond) {
		base, err := s.Template(ctx, "", client.TemplateBase)
		switch {
		case err != nil:
			return err
		case base.Pool == nil || base.Pool.Failure != "" || time.Since(began) > time.Minute:
			return fmt.Errorf("the pool does not fill: %+v", base.Pool)
		case base.Pool.Ready == poolSize:
			rest()
			return nil
		}
	}
}

func (s session) playPool(ctx context.Context, side *poolSide) error {
	if err := s.awaitPool(ctx); err != nil {
		return err
	}
	began := time.Now()
	id, err := side.play(ctx, map[string]int64{client.StartCold: otherPids}[side.start])
	if side.times = append(side.times, time.Since(began)); err != nil {
		return err
	}
	box, err := s.Get(ctx, id)
	if err == nil && box.Start != side.start {
		err = fmt.Errorf("a create through %s was %s, not %s", side.through, box.Start, side.start)
	}
	return cmp.Or(err, s.discard(ctx, box))
}

func (s session) firstByClient(ctx context.Context, pids int64) (string, error) {
	box, err := s.Create(ctx, client.CreateRequest{Boundary: s.boundary, Limits: client.Limits{Pids: pids}})
	if err == nil {
		_, err = s.output(ctx, box.ID, "true")
	}
	return box.ID, err
}

func (s session) firstByCLI(ctx context.Context, bin, dir string, pids int64) (string, error) {
	paddock := func(args ...string) (string, error) {
		var complaints strings.Builder
		cmd := exec.CommandContext(ctx, filepath.Join(bin, "paddock"), args...)
		cmd.Dir, cmd.Env, cmd.Stderr = dir, s.environment(dir), &complaints
		out, err := cmd.Output()
		if err != nil {
			return "", fmt.Errorf("%s: %w: %s", cmd, err, &complaints)
		}
		return strings.TrimSpace(string(out)), nil
	}
	create := []string{"create", "--boundary", s.boundary, "--code", "none"}
	if pids > 0 {
		create = append(create, "--pids", strconv.FormatInt(pids, 10))
	}
	id, err := paddock(create...)
	if err == nil {
		_, err = paddock("exec", id, "--", "true")
	}
	return id, err
}
