package qemu

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"debug/elf"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"

	"github.com/paddock-sandbox/paddock/internal/fstree"
)

const (
	program  = "qemu-system-x86_64"
	firmware = "qboot.rom"
	// Loader is the name of the dynamic loader in an Installation's directory.
	Loader = "ld.so"
	// The oldest that has been tried.
	leastMajor, leastMinor = 7, 2
)

// Find returns the path of the host's QEMU. It starts nothing.
func Find() (string, error) {
	path, err := exec.LookPath(program)
	if err != nil {
		return "", errors.New("QEMU is not installed; install the package qemu-system-x86 (qemu-system-x86-core on Fedora)")
	}
	return filepath.EvalSymlinks(path)
}

// Installation is every file of the host's that QEMU needs. Its jail shows a copy of them, and no others.
type Installation struct {
	// Version is its major and minor number. A VM that one saved can be restored by no other.
	Version string
	// Interpreter, if set, is the path at which it expects the Loader.
	Interpreter string
	// files has their paths by their names in the copy.
	files map[string]string
}

// Inspect asks a QEMU what it needs.
func Inspect(ctx context.Context, path string) (*Installation, error) {
	i := &Installation{files: map[string]string{program: path}}
	out, err := exec.CommandContext(ctx, path, "-version").CombinedOutput()
	var major, minor int
	if _, scanErr := fmt.Sscanf(string(out), "QEMU emulator version %d.%d", &major, &minor); err != nil || scanErr != nil {
		return nil, fmt.Errorf("run %s: %w: %.200q", path, cmp.Or(err, scanErr), out)
	} else if i.Version = fmt.Sprintf("%d.%d", major, minor); major < leastMajor || major == leastMajor && minor < leastMinor {
		return nil, fmt.Errorf("%s is QEMU %s; install %d.%d or later", path, i.Version, leastMajor, leastMinor)
	}
	prefix := filepath.Dir(filepath.Dir(path))
	for _, name := range []string{firmware, "pvh.bin", "linuxboot_dma.bin", "kvmvapic.bin"} {
		if i.add(name, prefix+"/share/qemu", prefix+"/share/qemu-kvm"); i.files[name] == "" {
			return nil, fmt.Errorf("QEMU's firmware %s is not in %s/share/qemu; install the package qemu-system-data", name, prefix)
		}
	}
	i.add("accel-tcg-x86_64.so", prefix+"/lib/x86_64-linux-gnu/qemu", prefix+"/lib64/qemu", prefix+"/lib/qemu") // some builds have it inside
	return i, i.addLibraries(ctx, path)
}

func (i *Installation) add(name string, dirs ...string) {
	if at := slices.IndexFunc(dirs, func(dir string) bool { return fstree.Exists(filepath.Join(dir, name)) }); at >= 0 {
		i.files[name] = filepath.Join(dirs[at], name)
	}
}

func (i *Installation) addLibraries(ctx context.Context, path string) error {
	binary, err := elf.Open(path)
	if err != nil {
		return fmt.Errorf("%s must be QEMU itself, and not a script that runs it: %w", path, err)
	}
	defer binary.Close() //nolint:errcheck // It was only read.
	at := slices.IndexFunc(binary.Progs, func(p *elf.Prog) bool { return p.Type == elf.PT_INTERP })
	if at < 0 {
		return nil
	}
	name, err := io.ReadAll(binary.Progs[at].Open())
	if err != nil {
		return err
	}
	i.Interpreter = string(bytes.TrimRight(name, "\x00"))
	i.files[Loader] = i.Interpreter
	out, err := exec.CommandContext(ctx, i.Interpreter, "--list", path).Output()
	if err != nil {
		return fmt.Errorf("list the libraries of %s: %w", path, err)
	}
	for _, match := range regexp.MustCompile(`(?m)^\s*([^/\s]+) => (/.*) \(0x`).FindAllStringSubmatch(string(out), -1) {
		i.files[match[1]] = match[2]
	}
	return nil
}

// ID changes when any of the files does, as at an upgrade. It is quick.
func (i *Installation) ID() string {
	sum := sha256.New()
	for _, name := range slices.Sorted(maps.Keys(i.files)) {
		if info, err := os.Stat(i.files[name]); err == nil {
			_, _ = fmt.Fprintln(sum, name, info.Size(), info.ModTime().UnixNano())
		}
	}
	return fmt.Sprintf("%s-%x", i.Version, sum.Sum(nil)[:8])
}

// Copy fills a directory, which is to show at Dir.
func (i *Installation) Copy(dir string) error {
	for name, source := range i.files {
		content, err := os.ReadFile(source)
		if err == nil {
			err = os.WriteFile(filepath.Join(dir, name), content, 0o755)
		}
		if err != nil {
			return err
		}
	}
	return nil
}
