// Package debian makes the files of an image with mmdebstrap, from the release and the mirrors that this machine uses.
package debian

import (
	"archive/tar"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
)

// Root describes the files.
type Root struct {
	// Options are mmdebstrap's. Its hooks find the release's name in $SUITE.
	Options []string
	// Unwanted matches the paths that are left out, which begin with "./".
	Unwanted *regexp.Regexp
}

// Make writes them to the tar archive target, unless it exists. It needs root, or subordinate ids.
func (root Root) Make(ctx context.Context, target string) error {
	if _, err := os.Stat(target); err == nil {
		return nil
	}
	suite, sources, err := hostSources(ctx)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(target), 0o755); err != nil {
		return err
	}
	dir, err := os.MkdirTemp(filepath.Dir(target), "draft-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir) //nolint:errcheck // nothing reads it
	whole, draft := filepath.Join(dir, "whole"), filepath.Join(dir, "trimmed")
	cmd := exec.CommandContext(ctx, "mmdebstrap", slices.Concat([]string{
		"--format=tar",
		// The host's settings may name a proxy.
		`--setup-hook=apt-config dump | grep -E '^Acquire::https?::' > "$1/etc/apt/apt.conf.d/50host" || true`,
	}, root.Options, []string{suite, whole}, sources)...)
	// With a fixed date, the same packages give the same archive.
	cmd.Env = append(os.Environ(), "SUITE="+suite, "SOURCE_DATE_EPOCH=1700000000")
	cmd.Stdout, cmd.Stderr = os.Stderr, os.Stderr
	cmd.Cancel = func() error { return cmd.Process.Signal(os.Interrupt) } // it has mounts to undo
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("mmdebstrap: %w", err)
	}
	if err := root.trim(whole, draft); err != nil {
		return err
	}
	return os.Rename(draft, target)
}

// trim copies an archive without what is unwanted. GNU tar's --delete damages archives of this kind.
func (root Root) trim(from, to string) error {
	in, err := os.Open(from)
	if err != nil {
		return err
	}
	defer in.Close()
	out, err := os.Create(to)
	if err != nil {
		return err
	}
	defer out.Close()
	r, w := tar.NewReader(in), tar.NewWriter(out)
	for {
		h, err := r.Next()
		if errors.Is(err, io.EOF) {
			return errors.Join(w.Close(), out.Chmod(0o644), out.Close())
		} else if err != nil {
			return err
		}
		if root.Unwanted.MatchString(h.Name) {
			continue
		}
		if err := w.WriteHeader(h); err != nil {
			return err
		}
		if _, err := io.Copy(w, r); err != nil {
			return err
		}
	}
}

// hostSources returns the host's release of Debian, and the lines of a sources.list for it.
func hostSources(ctx context.Context) (suite string, sources []string, _ error) {
	out, err := exec.CommandContext(ctx, "apt-get", "indextargets", "--format", "$(REPO_URI) $(CODENAME)", "Created-By: Packages", "Origin: Debian", "Component: main").Output()
	if err != nil {
		return "", nil, fmt.Errorf("apt-get indextargets: %w", err)
	}
	for line := range strings.Lines(string(out)) {
		uri, codename, _ := strings.Cut(strings.TrimSpace(line), " ")
		if source := "deb " + uri + " " + codename + " main"; !slices.Contains(sources, source) {
			sources = append(sources, source)
		}
		if suite == "" && !strings.Contains(codename, "-") {
			suite = codename
		}
	}
	if suite == "" {
		return "", nil, errors.New("apt knows no source of Debian's packages; run apt-get update, on Debian")
	}
	return suite, sources, nil
}
