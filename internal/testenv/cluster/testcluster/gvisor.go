package main

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"path/filepath"

	"github.com/paddock-sandbox/paddock/internal/fstree"
)

const gvisorShim = "bin/containerd-shim-runsc-v1"

// installGVisor takes runsc from make build, and builds its shim for containerd.
func installGVisor(ctx context.Context, source, tools string) error {
	runsc, err := os.ReadFile(filepath.Join(source, "bin", "paddock-runsc"))
	if err != nil {
		return fmt.Errorf("%w; run make build", err)
	}
	// The module cache cannot be patched, so the shim is built from a copy.
	dir, err := os.MkdirTemp(tools, "shim-")
	if err != nil {
		return err
	}
	defer func() { _ = fstree.Remove(dir) }() // a copy that stays does no harm
	if err := os.CopyFS(dir, os.DirFS(filepath.Join(source, "third_party", "cluster", "shim"))); err != nil {
		return err
	}
	if _, err := goIn(ctx, dir, "mod", "vendor"); err != nil {
		return err
	}
	// Root may lack CAP_SYS_RESOURCE, and the shim ends if it cannot lower its score.
	if err := replaceOnce(filepath.Join(dir, "vendor/gvisor.dev/gvisor/pkg/shim/v1/service.go"), "oomScoreMaxKillable = -999", "oomScoreMaxKillable = 0"); err != nil {
		return err
	}
	if _, err := goIn(ctx, dir, "build", "-mod=vendor", "-trimpath", "-buildvcs=false", "-ldflags=-s -w", "-o", filepath.Join(tools, gvisorShim), "tool"); err != nil {
		return err
	}
	// A running program can be replaced, but not written.
	if err := os.WriteFile(filepath.Join(dir, "runsc"), runsc, 0o755); err != nil {
		return err
	}
	return os.Rename(filepath.Join(dir, "runsc"), filepath.Join(tools, "bin", "runsc"))
}

func replaceOnce(file, old, replacement string) error {
	text, err := os.ReadFile(file)
	if err != nil {
		return err
	}
	if n := bytes.Count(text, []byte(old)); n != 1 {
		return fmt.Errorf("%s has %q %d times, not once; adapt testcluster to this version of gVisor", file, old, n)
	}
	return os.WriteFile(file, bytes.Replace(text, []byte(old), []byte(replacement), 1), 0o644)
}
