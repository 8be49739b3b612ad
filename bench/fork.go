package main

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"time"

	"github.com/paddock-sandbox/paddock/client"
)

const (
	forkVerb = "fork-in"
	fillVerb = "fill-inside"
	// forkNoise is how much longer than the smallest a larger workspace may take, and not be said to grow.
	forkNoise  = 1.25
	forkFormat = "%-6s %-6v %10s %10s %10s %7s %14s  %s\n"
)

// forkLoads are the workspaces. All but the last differ only in size.
var forkLoads = [...]struct{ files, size int }{{64, 16 << 10}, {64, 4 << 20}, {64, 16 << 20}, {10_000, 4 << 10}}

func benchFork(ctx context.Context, bin, dir string, rounds int) error {
	rounds = min(rounds, 9)
	fmt.Printf("Forking one child with its memory, by what the workspace holds: medians of %d turns each, on %d CPUs\n\n", rounds, runtime.NumCPU())
	fmt.Printf(forkFormat, "DISK", "USER", "1 MB", "256 MB", "1 GB", "GROWTH", "10,000 FILES", "TARGET")
	if err := onEachDisk(ctx, bin, dir, forkVerb, "", rounds); err != nil {
		return err
	}
	fmt.Printf("\nEach size is in %d files, and the 10,000 are of 4 KB. All are written out to the disk before a fork is timed.\n", forkLoads[0].files)
	fmt.Printf("Growth is the slower of the larger sizes against 1 MB. Up to %.2fx counts as none.\n", forkNoise)
	return nil
}

// compareForks prints the row of one disk and user.
func compareForks(ctx context.Context, bin, dir string, rounds int) error {
	program, err := writeOwnBundle(filepath.Join(dir, "counter"), "", countVerb)
	disk, diskErr := diskName(dir)
	reflinks, reflinkErr := hasReflinks(dir)
	if err := errors.Join(err, diskErr, reflinkErr); err != nil {
		return err
	}
	var times [len(forkLoads)][]time.Duration
	if err := withSession(ctx, bin, dir, func(s session) (err error) {
		var parents [len(forkLoads)]client.Sandbox
		for i, load := range forkLoads {
			if parents[i], err = s.createCounting(ctx, program); err != nil {
				return err
			} else if _, err := s.output(ctx, parents[i].ID, benchInside, fillVerb, strconv.Itoa(load.files), strconv.Itoa(load.size)); err != nil {
				return err
			}
		}
		for range 1 + rounds {
			for i, parent := range parents {
				took, err := s.timeFork(ctx, parent, 1, "2")
				if times[i] = append(times[i], took); err != nil {
					return err
				}
			}
		}
		return nil
	}); err != nil {
		return err
	}
	took := func(i int) float64 { return ms(median(times[i][1:])) } // the first turn warms up
	cell := func(i int) string { return fmt.Sprintf("%.0f ms", took(i)) }
	growth, target := max(took(1), took(2))/took(0), "none without reflinks"
	if reflinks {
		target = "no growth: " + verdict(growth <= forkNoise)
	}
	fmt.Printf(forkFormat, disk, os.Getuid(), cell(0), cell(1), cell(2), fmt.Sprintf("%.2fx", growth), cell(3), target)
	return nil
}

// fill writes files of random bytes, a hundred to a directory.
func fill(files, size string) error {
	count, err := strconv.Atoi(files)
	bytes, sizeErr := strconv.Atoi(size)
	err = errors.Join(err, sizeErr)
	data := make([]byte, bytes)
	_, _ = rand.Read(data) // it never fails
	for i := 0; i < count && err == nil; i++ {
		dir := strconv.Itoa(i / 100)
		err = errors.Join(os.MkdirAll(dir, 0o755), os.WriteFile(filepath.Join(dir, strconv.Itoa(i)), data, 0o644))
	}
	return err
}
