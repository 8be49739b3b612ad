package disk

import (
	"bytes"
	"crypto/sha256"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/paddock-sandbox/paddock/internal/sandbox"
	"github.com/paddock-sandbox/paddock/internal/testenv"
)

func must(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// host is a directory that shows at /usr, and a cache.
type host struct {
	testing.TB
	*Systems
	usr    string
	mounts []sandbox.Mount
	gets   int
}

func newHost(t testing.TB) *host {
	h := hostIn(t, testenv.Dir(t))
	h.mkdir("")
	return h
}

func hostIn(t testing.TB, dir string) *host {
	return &host{TB: t, Systems: NewSystems(dir + "/systems"), usr: dir + "/usr", mounts: []sandbox.Mount{{Source: dir + "/usr", Target: "/usr"}}}
}

func (h *host) at(name string) string { return filepath.Join(h.usr, name) }

func (h *host) mkdir(name string) {
	h.Helper()
	if _, err := os.Stat(h.at(name)); err != nil {
		h.mkdir(filepath.Join(name, ".."))
		must(h, os.Mkdir(h.at(name), 0o755))
		must(h, os.Chmod(h.at(name), 0o755))
	}
}

func (h *host) write(name, text string) {
	h.Helper()
	h.mkdir(filepath.Dir(name))
	must(h, os.WriteFile(h.at(name), []byte(text), 0o644))
	must(h, os.Chmod(h.at(name), 0o644))
}

// fill writes that many files of two blocks.
func (h *host) fill(files int) {
	for i := range files {
		h.write(fmt.Sprintf("lib/%d/%d", i%7, i), strings.Repeat(fmt.Sprintf("%07d\n", i), 1024))
	}
}

// get reads the host again.
func (h *host) get(hidden ...string) System {
	h.Helper()
	h.gets++
	system, err := h.Get(h.Context(), h.mounts, hidden, fmt.Sprint(h.gets))
	must(h, err)
	return system
}

// extract unpacks a System with fsck.erofs, which is given only as much of the data as the System claims.
func (h *host) extract(system System) string {
	h.Helper()
	dir := testenv.Dir(h)
	must(h, Copy(dir+"/data", system.Data))
	must(h, os.Truncate(dir+"/data", system.DataSize))
	fsck := exec.CommandContext(h.Context(), testenv.Tool(h, "fsck.erofs"), "--device="+dir+"/data", "--extract="+dir+"/root", "--preserve-perms", system.Meta)
	if out, err := fsck.CombinedOutput(); err != nil || len(out) > 0 {
		h.Fatalf("fsck.erofs: %v: %s", err, out)
	}
	return dir + "/root"
}

func (h *host) describe(dir string) map[string]string {
	h.Helper()
	files := map[string]string{}
	must(h, filepath.Walk(dir, func(name string, info fs.FileInfo, err error) error {
		if err != nil {
			return err
		}
		var content []byte
		link, _ := os.Readlink(name)
		if info.Mode().IsRegular() {
			content, err = os.ReadFile(name)
		}
		files[name[len(dir):]] = fmt.Sprintf("%v %d %q %x", info.Mode(), info.ModTime().UnixNano(), link, sha256.Sum256(content))
		return err
	}))
	return files
}

// check compares a System with the host as it is.
func (h *host) check(system System) {
	h.Helper()
	h.checkAgainst(system, h.describe(h.usr))
}

func (h *host) checkAgainst(system System, want map[string]string) {
	h.Helper()
	got := h.describe(h.extract(system) + "/usr")
	for _, name := range testenv.Differing(want, got) {
		h.Fatalf("%q is %s, want %s", name, got[name], want[name])
	}
}

func (h *host) checkNames(system System, want string) {
	h.Helper()
	if got := strings.Join(slices.Sorted(maps.Keys(h.describe(h.extract(system))))[1:], " "); got != want {
		h.Fatalf("it has %s\nwant %s", got, want)
	}
}

// holds reports whether a guest could find text on the device.
func (h *host) holds(system System, text string) bool {
	data, err := os.ReadFile(system.Data)
	must(h, err)
	return bytes.Contains(data, []byte(text))
}

func (h *host) files(suffix string) []string {
	names, err := filepath.Glob(h.path("*" + suffix))
	must(h, err)
	return names
}

func (h *host) age(by time.Duration, names ...string) {
	for _, name := range names {
		must(h, os.Chtimes(name, time.Time{}, time.Now().Add(-by)))
	}
}

func stat(t testing.TB, name string) fs.FileInfo {
	t.Helper()
	info, err := os.Stat(name)
	must(t, err)
	return info
}
