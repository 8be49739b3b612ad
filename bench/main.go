// Command bench times Paddock against the bare runtimes that it is built on, and against Podman, slirp4netns, bubblewrap, npm, git and bare pods.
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
	"slices"
	"time"

	"github.com/paddock-sandbox/paddock/internal/fstree"
)

// part prints one table.
type part struct {
	name string
	run  func(ctx context.Context, bin, dir string, rounds int) error
}

var parts = []part{
	{"start", benchStart}, {"exec", benchExec}, {"e2b", benchE2B}, {"egress", benchEgress}, {"clone", benchClone},
	{"restore", benchRestore}, {"pool", benchPool}, {"prepared", benchPrepared}, {"fork", benchFork}, {"images", benchImages},
	{"microvm", benchMicroVM}, {"kubernetes", benchKubernetes}, {"environments", benchEnvironments}, {"kubernetes-scale", benchScale},
}

const partNames = "start, exec, e2b, egress, clone, restore, pool, prepared, fork, images, microvm, kubernetes, environments or kubernetes-scale"

func main() {
	rounds := flag.Int("rounds", 40, "how many times to run each side")
	bin := flag.String("bin", "bin", "the directory of Paddock's programs")
	only := flag.String("only", "", "run only this part: "+partNames)
	flag.Parse()
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	var err error
	switch flag.Arg(0) {
	case timeVerb:
		err = timeInside(ctx, flag.Args()[1:])
	case trafficVerb:
		err = makeTraffic(ctx, flag.Arg(1))
	case cloneVerb:
		err = compareClones(ctx, *bin, flag.Arg(1), *rounds)
	case forkVerb:
		err = compareForks(ctx, *bin, flag.Arg(1), *rounds)
	case fillVerb:
		err = fill(flag.Arg(1), flag.Arg(2))
	case countVerb:
		err = serveCount(ctx)
	case askVerb:
		err = askCount(ctx)
	case restoreVerb:
		err = restoreInside(ctx, flag.Arg(1), flag.Arg(2))
	case podmanVerb:
		err = servePodman(ctx, flag.Arg(1), flag.Arg(2), flag.Args()[3:])
	default:
		err = run(ctx, *bin, *only, max(1, *rounds))
	}
	if stop(); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, bin, only string, rounds int) (err error) {
	if only != "" && !slices.ContainsFunc(parts, func(p part) bool { return p.name == only }) {
		return fmt.Errorf("-only is %q; write %s", only, partNames)
	} else if bin, err = filepath.Abs(bin); err != nil {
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
	for _, p := range parts {
		if only != "" && only != p.name {
			continue
		} else if err := p.run(ctx, bin, dir, rounds); err != nil {
			return fmt.Errorf("%s: %w", p.name, err)
		}
		fmt.Println()
	}
	return nil
}

// warmUp is how many first turns are not counted.
const warmUp = 3

func verdict(met bool) string { return map[bool]string{true: "met", false: "MISSED"}[met] }

func ms(d time.Duration) float64 { return d.Seconds() * 1000 }

func median(times []time.Duration) time.Duration {
	return slices.Sorted(slices.Values(times))[len(times)/2]
}

// medianOf is the median of one figure of each turn.
func medianOf[Turn any](turns []Turn, figure func(Turn) time.Duration) time.Duration {
	times := make([]time.Duration, len(turns))
	for i, turn := range turns {
		times[i] = figure(turn)
	}
	return median(times)
}

func timed(cmd *exec.Cmd) (time.Duration, error) {
	began := time.Now()
	out, err := cmd.CombinedOutput()
	if err != nil {
		return 0, fmt.Errorf("%s: %w: %s", cmd, err, out)
	}
	return time.Since(began), nil
}
