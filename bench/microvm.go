package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"os"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"time"

	"github.com/paddock-sandbox/paddock/client"
	"github.com/paddock-sandbox/paddock/internal/driver/leader"
	"github.com/paddock-sandbox/paddock/internal/driver/microvm/disk"
	"github.com/paddock-sandbox/paddock/internal/driver/microvm/kernel"
	"github.com/paddock-sandbox/paddock/internal/driver/microvm/qemu"
	"github.com/paddock-sandbox/paddock/internal/home"
	"github.com/paddock-sandbox/paddock/internal/proctree"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

const (
	vmMemory = 512 * sandbox.MiB
	// vmCreates and vmForks are reached at the default of 40 rounds. A page is shared only if there are several forks.
	vmCreates, vmForks, leastVMForks = 100, 20, 3
	// vmBoots is about how many of the turns also have a cold boot, and a create of the default size.
	vmBoots = 10
	// vmIdle is how long forks are left to settle, and then how long they are watched.
	vmIdle = 5 * time.Second
	// vmPatience allows for making a disk of the host's system.
	vmPatience = 30 * time.Minute
)

func benchMicroVM(ctx context.Context, bin, dir string, rounds int) error {
	program, err := qemu.Find()
	source, kernelErr := kernel.Find(os.Getenv("PADDOCK_VM_KERNEL"))
	if err := cmp.Or(err, kernelErr, disk.Probe()); err != nil {
		fmt.Println("microvm is not measured:", err)
		return ctx.Err()
	}
	ctx, cancel := context.WithTimeout(ctx, vmPatience)
	defer cancel()
	return withSession(ctx, bin, dir, func(usual session) error {
		usual.boundary, usual.trusted = "microvm", true
		// A bake depends on the size of the disk, so a cache that was inherited has none for this one.
		small := usual
		small.limits = client.Limits{CPUs: 1, MemoryBytes: vmMemory, DiskBytes: 16*sandbox.GiB + rand.Int64N(4096)*sandbox.MiB}
		first, _, err := usual.timeFirst(ctx) // this makes all else that a cache lacks
		if err != nil {
			return err
		}
		if first.Emulated { // its guest has one CPU anyway, and then, like its peer's, no quota on the host
			small.limits.CPUs = 0
		}
		_, bake, err := small.timeFirst(ctx)
		if err != nil {
			return err
		}
		bare, err := newBareQEMU(ctx, program, filepath.Join(dir, "qemu"), source, qemu.Machine{CPUs: 1, Memory: vmMemory, Emulated: first.Emulated})
		if err != nil {
			return err
		}
		fmt.Printf("A create on %s and its first command, true, through the Go client with no pool: on %d CPUs, as user %d\n", first.BoundaryLabel(), runtime.NumCPU(), os.Getuid())
		fmt.Printf("Guests have 1 CPU and %s unless said, and run %s\n\n", sandbox.FormatSize(vmMemory), source)
		if err := compareVMs(ctx, small, usual, bare, min(vmCreates, rounds*5/2)); err != nil {
			return err
		}
		fmt.Printf("\nThe first create of a size, which bakes it, took %.1f s.\n\n", bake.Seconds())
		return small.weighForks(ctx, dir, max(leastVMForks, min(vmForks, rounds/2)))
	})
}

// timeFirst times a create and its first command, and removes the sandbox.
func (s session) timeFirst(ctx context.Context) (client.Sandbox, time.Duration, error) {
	began := time.Now()
	box, err := s.Create(ctx, client.CreateRequest{Boundary: s.boundary, Trusted: s.trusted, Limits: s.limits})
	if err != nil {
		return box, 0, err
	}
	_, err = s.output(ctx, box.ID, "true")
	took := time.Since(began)
	return box, took, cmp.Or(err, s.discard(ctx, box))
}

// vmSide is one way to get a VM and run true in it.
type vmSide struct {
	name string
	// every is how many turns pass between those that it takes.
	every int
	play  func(context.Context) (time.Duration, error)
	times []time.Duration
}

// percentile is by nearest rank.
func (v *vmSide) percentile(p int) float64 {
	return ms(slices.Sorted(slices.Values(v.times))[(len(v.times)*p+99)/100-1])
}

func compareVMs(ctx context.Context, small, usual session, bare *bareQEMU, turns int) error {
	create := func(s session) func(context.Context) (time.Duration, error) {
		return func(ctx context.Context) (time.Duration, error) {
			_, took, err := s.timeFirst(ctx)
			return took, err
		}
	}
	seldom := max(turns/vmBoots, min(turns, 2))
	ours, restore := &vmSide{name: "Paddock", every: 1, play: create(small)}, &vmSide{name: "bare QEMU restore", every: 1, play: bare.timeRestore}
	boot := &vmSide{name: "bare QEMU cold boot", every: seldom, play: bare.timeBoot}
	sides := []*vmSide{ours, restore, boot, {name: "Paddock, default size", every: seldom, play: create(usual)}}
	for turn := -warmUp; turn < turns; turn++ {
		for _, side := range sides {
			if turn%side.every != 0 {
				continue
			}
			rest()
			if took, err := side.play(ctx); err != nil {
				return err
			} else if turn >= 0 {
				side.times = append(side.times, took)
			}
		}
	}
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "START\tTURNS\tP50\tP99\tP99/P50")
	for _, side := range sides {
		p50, p99 := side.percentile(50), side.percentile(99)
		fmt.Fprintf(table, "%s\t%d\t%.1f ms\t%.1f ms\t%.2fx\n", side.name, len(side.times), p50, p99, p99/p50)
	}
	p50 := ours.percentile(50)
	slower, faster, spread := p50/restore.percentile(50), boot.percentile(50)/p50, ours.percentile(99)/p50
	fmt.Fprintln(table, "\nPADDOCK\tRATIO\tTARGET")
	fmt.Fprintf(table, "against a bare restore\t%.2fx\tat most 2x: %s\n", slower, verdict(slower <= 2))
	fmt.Fprintf(table, "faster than a cold boot\t%.2fx\tat least 5x: %s\n", faster, verdict(faster >= 5))
	fmt.Fprintf(table, "p99 against p50\t%.2fx\tat most 1.5x: %s\n", spread, verdict(spread <= 1.5))
	return table.Flush()
}

// weighForks forks a guest that runs a server, has each child answer, and prints what they cost once idle.
func (s session) weighForks(ctx context.Context, dir string, count int) error {
	program, err := writeOwnBundle(filepath.Join(dir, "counter"), "", countVerb)
	if err != nil {
		return err
	}
	parent, err := s.createCounting(ctx, program)
	if err != nil {
		return err
	}
	children, err := s.Fork(ctx, parent.ID, client.ForkRequest{Count: count})
	for _, child := range children {
		got, askErr := s.output(ctx, child.ID, "bash", "-c", "cat </dev/tcp/"+strings.Replace(counterAddress, ":", "/", 1))
		err = cmp.Or(err, askErr, checkCount(got, "2"))
	}
	if err != nil {
		return err
	}
	rest()
	time.Sleep(vmIdle)
	began := time.Now()
	before, err := weigh(dir, children)
	time.Sleep(vmIdle)
	watched := time.Since(began)
	after, afterErr := weigh(dir, children)
	if err := cmp.Or(err, afterErr, ctx.Err()); err != nil {
		return err
	}
	slices.Sort(after.private)
	largest, busy := after.private[count-1], (after.cpu-before.cpu).Seconds()/watched.Seconds()/float64(count)
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "IDLE FORKS\tMEDIAN PRIVATE\tLARGEST\tCPU EACH\tTARGET")
	fmt.Fprintf(table, "%d\t%.1f MiB\t%.1f MiB\t%.2f%%\tunder 64 MiB: %s\n", count, after.private[count/2], largest, 100*busy, verdict(largest < 64))
	fmt.Fprintln(table, "\nPrivate is every page, clean or dirty, that only one fork's QEMU or warden maps. CPU is the mean share of one host CPU.")
	return table.Flush()
}

// weights are what the host's processes of some VMs use.
type weights struct {
	// private is that of each VM, in MiB.
	private []float64
	// cpu is that of all, since they started.
	cpu time.Duration
}

// privatePages leaves out a page of an image that several forks map, which is Shared_Dirty until it has been written out.
var privatePages = regexp.MustCompile(`(?m)^Private_(?:Clean|Dirty): +(\d+) kB`)

func weigh(dir string, boxes []client.Sandbox) (w weights, _ error) {
	all, err := proctree.List()
	if err != nil {
		return w, err
	}
	for _, box := range boxes {
		top, err := leader.Load(filepath.Join(home.Dir(filepath.Join(dir, "home")).Data(), "sandboxes", box.ID, "run"))
		if err != nil {
			return w, err
		}
		procs, private := proctree.Trees(all, top.Is), 0.0
		if len(procs) < 2 {
			return w, fmt.Errorf("%s has %d processes, and not a warden and QEMU", box.ID, len(procs))
		}
		for _, p := range procs {
			rollup, err := os.ReadFile(fmt.Sprintf("/proc/%d/smaps_rollup", p.PID))
			figures := privatePages.FindAllSubmatch(rollup, -1)
			if len(figures) != 2 {
				return w, errors.Join(fmt.Errorf("process %d of %s tells no private memory", p.PID, box.ID), err)
			}
			for _, figure := range figures {
				kB, _ := strconv.ParseFloat(string(figure[1]), 64) // it is digits
				private += kB / 1024
			}
			w.cpu += p.CPU
		}
		w.private = append(w.private, private)
	}
	return w, nil
}
