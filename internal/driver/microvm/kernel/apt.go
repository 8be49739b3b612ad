package kernel

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"
)

// maxPackages bounds the packages of one kernel. No distribution has more than three.
const maxPackages = 8

// fetch downloads the kernel that a meta package stands for into dir. apt checks it against the distribution's signatures.
func fetch(ctx context.Context, meta, dir string) ([]string, error) {
	names := []string{meta}
	for i := 0; i < len(names) && len(names) <= maxPackages; i++ {
		out, err := apt(ctx, dir, meta, "apt-cache", "depends", "--important", names[i])
		if err != nil {
			return nil, err
		}
		for _, name := range kernelPackages(out) {
			if !slices.Contains(names, name) {
				names = append(names, name)
			}
		}
	}
	if len(names) == 1 || len(names) > maxPackages {
		return nil, fmt.Errorf("apt does not say which kernel %s stands for; %s", meta, aptFix(meta))
	}
	if _, err := apt(ctx, dir, meta, "apt-get", append([]string{"download", "-q"}, names[1:]...)...); err != nil {
		return nil, err
	}
	return filesLike(dir, "", ".deb"), nil
}

// kernelPackages picks those with an image or modules from the output of apt-cache depends. Of alternatives it takes the first.
func kernelPackages(depends string) []string {
	var names []string
	alternative := false
	for line := range strings.Lines(depends) {
		kind, name, _ := strings.Cut(strings.TrimSpace(line), ": ")
		if !strings.HasSuffix(kind, "Depends") {
			continue
		}
		for _, prefix := range []string{"linux-image-", "linux-binary-", "linux-modules-"} {
			if release, ok := strings.CutPrefix(name, prefix); ok && !alternative && validRelease(release) {
				names = append(names, name)
			}
		}
		alternative = strings.HasPrefix(kind, "|")
	}
	return names
}

func apt(ctx context.Context, dir, meta, program string, args ...string) (string, error) {
	cmd := exec.CommandContext(ctx, program, args...)
	var stderr bytes.Buffer
	cmd.Dir, cmd.Env, cmd.Stderr = dir, append(os.Environ(), "LC_ALL=C"), &stderr
	// apt's own children hold the pipes for a moment after it is killed.
	cmd.WaitDelay = time.Second
	out, err := cmd.Output()
	if ctx.Err() != nil {
		return "", ctx.Err()
	}
	if err != nil {
		said := ""
		for line := range strings.Lines(stderr.String()) {
			if text, ok := strings.CutPrefix(line, "E: "); ok && said == "" {
				said = fmt.Sprintf(": %.300s", strings.TrimSpace(text))
			}
		}
		return "", fmt.Errorf("%s %s: %w%s; %s", program, args[0], err, said, aptFix(meta))
	}
	return string(out), nil
}

func aptFix(meta string) string {
	return "run sudo apt-get update and try again, or set " + variable + " to the .deb of the kernel that " + meta + " depends on"
}

// filesLike is filepath.Glob for a directory whose name may have any characters.
func filesLike(dir, prefix, suffix string) []string {
	entries, _ := os.ReadDir(dir) // One that cannot be read has nothing for us.
	var paths []string
	for _, e := range entries {
		if strings.HasPrefix(e.Name(), prefix) && strings.HasSuffix(e.Name(), suffix) {
			paths = append(paths, filepath.Join(dir, e.Name()))
		}
	}
	return paths
}
