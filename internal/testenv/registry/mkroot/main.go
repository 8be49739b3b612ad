// Command mkroot makes DIR/debian.tar, the files of the Debian image that tests use. It needs root and mmdebstrap.
package main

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

func main() {
	if len(os.Args) != 2 {
		fmt.Fprintln(os.Stderr, "usage: mkroot DIR")
		os.Exit(2)
	}
	if err := run(context.Background(), os.Args[1]); err != nil {
		fmt.Fprintln(os.Stderr, "mkroot:", err)
		os.Exit(1)
	}
}

// unwanted matches the paths that are left out.
var unwanted = regexp.MustCompile(`^\./(` + strings.Join([]string{
	// These tell of the host, and of where the packages came from. The image has no apt.
	`(etc|var/lib|var/cache|var/log)/apt/`, `etc/(hostname|resolv\.conf)$`, `etc/ssl/(certs|private)/.`,
	// No test reads these.
	`usr/share/(doc|man|info|locale|i18n|zoneinfo/right|postgresql/[^/]+/man)/.`, `usr/lib/[^/]+/(gconv|perl/[^/]+/(CORE|auto/Encode/[A-Z]{2}))/`,
	// PostgreSQL needs LLVM only to compile queries, and it is half of its size.
	`usr/lib/[^/]+/lib(LLVM|z3)`, `usr/lib/postgresql/[^/]+/lib/(bitcode|llvmjit)`,
}, "|") + `)`)

func run(ctx context.Context, dir string) error {
	target := filepath.Join(dir, "debian.tar")
	if _, err := os.Stat(target); err == nil {
		return nil
	}
	suite, sources, err := hostSources(ctx)
	if err != nil {
		return err
	}
	if err := os.MkdirAll(dir, 0o755); err != nil {
		return err
	}
	whole, draft := target+".whole", target+".part"
	defer os.Remove(whole) //nolint:errcheck // the next run writes over it
	cmd := exec.CommandContext(ctx, "mmdebstrap", append([]string{
		"--mode=root", "--variant=essential", "--format=tar", "--include=sudo,postgresql,libcap2-bin",
		// The host's settings may name a proxy.
		`--setup-hook=apt-config dump | grep -E '^Acquire::https?::' > "$1/etc/apt/apt.conf.d/50host" || true`,
		`--essential-hook=mkdir -p "$1/etc/postgresql-common/createcluster.d" && echo 'create_main_cluster = false' > "$1/etc/postgresql-common/createcluster.d/none.conf"`,
		suite, whole,
	}, sources...)...)
	cmd.Stdout, cmd.Stderr = os.Stderr, os.Stderr
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("mmdebstrap: %w", err)
	}
	if err := trim(whole, draft); err != nil {
		return err
	}
	return os.Rename(draft, target)
}

// trim copies an archive without what is unwanted. GNU tar's --delete damages archives of this kind.
func trim(from, to string) error {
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
		if unwanted.MatchString(h.Name) {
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
