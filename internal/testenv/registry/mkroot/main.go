// Command mkroot makes DIR/debian.tar, the files of the Debian image that tests use. It needs root and mmdebstrap.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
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

// unwanted is what no test reads. PostgreSQL needs LLVM and Z3 only to compile queries, and they are half of its size.
var unwanted = []string{
	"/usr/share/doc/*", "/usr/share/man/*", "/usr/share/info/*", "/usr/share/locale/*", "/usr/share/i18n/*",
	"/usr/share/zoneinfo/right/*", "/usr/lib/*/gconv/*", "/usr/lib/*/libLLVM*", "/usr/lib/*/libz3*", "/usr/lib/postgresql/*/lib/bitcode/*", "/usr/lib/postgresql/*/lib/llvmjit*",
}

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
	args := []string{
		"--mode=root", "--variant=essential", "--format=tar", "--include=sudo,postgresql,libcap2-bin",
		// The host's settings may name a proxy. mmdebstrap runs apt from outside the root, so they need to be there only while it does.
		`--setup-hook=apt-config dump | grep -E '^Acquire::https?::' > "$1/etc/apt/apt.conf.d/50host" || true`,
		`--essential-hook=mkdir -p "$1/etc/postgresql-common/createcluster.d" && echo 'create_main_cluster = false' > "$1/etc/postgresql-common/createcluster.d/none.conf"`,
		`--customize-hook=cd "$1" && rm -f etc/ssl/private/ssl-cert-snakeoil.key && for f in etc/resolv.conf etc/hostname; do rm -f $f; : > $f; done`,
	}
	for _, pattern := range unwanted {
		args = append(args, "--dpkgopt=path-exclude="+pattern)
	}
	draft := target + ".part"
	defer os.Remove(draft) //nolint:errcheck // it is gone already if all went well
	if err := command(ctx, "mmdebstrap", slices.Concat(args, []string{suite, draft}, sources)...); err != nil {
		return err
	}
	// The image has no apt, and should not tell where its packages came from.
	if err := command(ctx, "tar", "--delete", "--file", draft, "./etc/apt", "./var/lib/apt", "./var/cache/apt"); err != nil {
		return err
	}
	if err := os.Chmod(draft, 0o644); err != nil {
		return err
	}
	return os.Rename(draft, target)
}

func command(ctx context.Context, name string, args ...string) error {
	cmd := exec.CommandContext(ctx, name, args...)
	cmd.Stdout, cmd.Stderr = os.Stderr, os.Stderr
	if err := cmd.Run(); err != nil {
		return fmt.Errorf("%s: %w", name, err)
	}
	return nil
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
