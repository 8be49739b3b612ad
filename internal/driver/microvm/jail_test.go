package microvm

import (
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/client"
	"github.com/paddock-sandbox/paddock/internal/driver/leader"
	"github.com/paddock-sandbox/paddock/internal/driver/microvm/qemu"
	"github.com/paddock-sandbox/paddock/internal/driver/microvm/serial"
	"github.com/paddock-sandbox/paddock/internal/fstree"
	"github.com/paddock-sandbox/paddock/internal/proctree"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
	"github.com/paddock-sandbox/paddock/internal/testenv"
)

// process is a directory of the host's /proc.
type process string

// self is the control: it is in no jail.
const self process = "/proc/self"

func (p process) path(name string) string { return string(p) + "/" + name }

func (p process) read(t *testing.T, name string) string {
	t.Helper()
	data, err := os.ReadFile(p.path(name))
	must(t, err)
	return string(data)
}

// field returns a line's value in a file such as status.
func field(t *testing.T, text, name string) string {
	t.Helper()
	match := regexp.MustCompile(`(?m)^` + name + `:\s*(.*)$`).FindStringSubmatch(text)
	if match == nil {
		t.Fatalf("there is no %s in %q", name, text)
	}
	return match[1]
}

func (p process) list(t *testing.T, dir string) (names []string) {
	t.Helper()
	entries, err := os.ReadDir(p.path(dir))
	must(t, err)
	for _, e := range entries {
		names = append(names, e.Name())
	}
	return names
}

// jailedVM is a running sandbox, as the host sees it.
type jailedVM struct {
	warden, qemu process
	handle       leader.Handle
	// dir is the driver's, and mounted a directory that it was given.
	dir, mounted string
}

func TestTheJail(t *testing.T) {
	r, vm := newRig(t, newDriver(t)), jailedVM{mounted: testenv.Dir(t)}
	must(t, os.Chmod(vm.mounted, 0o755), os.WriteFile(filepath.Join(vm.mounted, "given"), nil, 0o644))
	s, err := r.create(client.CreateRequest{Limits: client.Limits{CPUs: 1, MemoryBytes: 512 * sandbox.MiB}, Mounts: []client.Mount{{Source: vm.mounted, Target: "/mounted"}}})
	must(t, err)
	vm.dir = filepath.Join(r.data, "sandboxes", s.ID, "run")
	vm.handle, err = leader.Load(vm.dir)
	all, listErr := proctree.List()
	must(t, err, listErr)
	for _, p := range proctree.Trees(all, vm.handle.Is) {
		if dir := process(fmt.Sprint("/proc/", p.PID)); vm.handle.Is(p) {
			vm.warden = dir
		} else if vm.qemu != "" || !strings.HasPrefix(dir.read(t, "comm"), "qemu") {
			t.Fatalf("the jail also has %s", dir.read(t, "cmdline"))
		} else {
			vm.qemu = dir
		}
	}
	t.Run("privileges", vm.privileges)
	t.Run("namespaces", vm.namespaces)
	t.Run("cgroup", vm.cgroup)
	t.Run("QEMU's files", vm.files)
	t.Run("QEMU's descriptors", vm.descriptors)
	t.Run("the warden's files", vm.wardensFiles)
}

func (vm jailedVM) privileges(t *testing.T) {
	filters := func(status string) int {
		n, err := strconv.Atoi(field(t, status, "Seccomp_filters"))
		must(t, err)
		return n
	}
	// The warden has one capability, the jail's filter and its own. QEMU has the jail's, the driver's and its own.
	for p, want := range map[process]struct{ capabilities, filters int }{vm.warden: {1 << unix.CAP_DAC_OVERRIDE, 2}, vm.qemu: {0, 3}} {
		for _, thread := range p.list(t, "task") {
			data, err := os.ReadFile(p.path("task/" + thread + "/status"))
			if err != nil && thread != filepath.Base(string(p)) {
				continue // QEMU's workers come and go
			}
			status := string(data)
			held := fmt.Sprintf("%016x", want.capabilities)
			for name, value := range map[string]string{"CapEff": held, "CapPrm": held, "CapAmb": fmt.Sprintf("%016x", 0), "NoNewPrivs": "1", "Seccomp": "2"} {
				if got := field(t, status, name); got != value {
					t.Errorf("%s has %s %s, not %s", p.path("task/"+thread), name, got, value)
				}
			}
			if got := filters(status) - filters(self.read(t, "status")); got < want.filters {
				t.Errorf("%s has %d filters of its own, not %d", p.path("task/"+thread), got, want.filters)
			}
		}
		if uids := strings.Fields(field(t, p.read(t, "status"), "Uid")); slices.Contains(uids, "0") {
			t.Errorf("%s has the ids %q on the host", p, uids)
		}
	}
}

func (vm jailedVM) namespaces(t *testing.T) {
	same := func(a, b process, kind string) bool {
		one, err := os.Readlink(a.path("ns/" + kind))
		other, otherErr := os.Readlink(b.path("ns/" + kind))
		must(t, err, otherErr)
		return one == other
	}
	for _, kind := range []string{"user", "pid", "mnt", "net"} {
		if same(vm.warden, self, kind) || same(vm.qemu, self, kind) || !same(self, process(fmt.Sprint("/proc/", os.Getpid())), kind) {
			t.Errorf("the jail has the host's %s namespace", kind)
		}
	}
	for _, kind := range []string{"user", "pid", "ipc", "uts"} {
		if same(vm.qemu, vm.warden, kind) {
			t.Errorf("QEMU has the warden's %s namespace", kind)
		}
	}
	if mapped := vm.qemu.read(t, "uid_map"); mapped != "" || vm.warden.read(t, "uid_map") == "" {
		t.Errorf("QEMU's namespace maps %q, or the warden's nothing", mapped)
	}
	// Where their modules are loaded, every namespace has tunnels that lead nowhere.
	unconfigured := regexp.MustCompile(`^(tunl|sit|ip6tnl|gre|gretap|erspan|ip6gre|ip_vti|ip6_vti)0$`)
	var devices []string
	for _, match := range regexp.MustCompile(`(?m)^\s*(\S+):`).FindAllStringSubmatch(vm.qemu.read(t, "net/dev"), -1) {
		devices = append(devices, match[1])
	}
	if devices = slices.DeleteFunc(devices, unconfigured.MatchString); !slices.Equal(devices, []string{"lo"}) || strings.Count(vm.qemu.read(t, "net/route"), "\n") > 1 {
		t.Errorf("QEMU has the devices %q and the routes\n%s", devices, vm.qemu.read(t, "net/route"))
	}
}

func (vm jailedVM) cgroup(t *testing.T) {
	if len(vm.handle.Cgroup.Paths()) == 0 {
		t.Skip("skipped: this user can make no cgroup")
	}
	for _, dir := range vm.handle.Cgroup.Paths() {
		data, err := os.ReadFile(filepath.Join(dir, "cgroup.procs"))
		must(t, err)
		got, want := strings.Fields(string(data)), []string{filepath.Base(string(vm.warden)), filepath.Base(string(vm.qemu))}
		if slices.Sort(got); !slices.Equal(got, slices.Sorted(slices.Values(want))) {
			t.Errorf("%s has the processes %q, not %q", dir, got, want)
		}
	}
}

func (vm jailedVM) files(t *testing.T) {
	// The loader's link is all that lies outside QEMU's own directory, beside the disks and the place for its devices' state.
	expected := regexp.MustCompile(`^(qemu/[^/]+|(own|root|data|modules)\.disk|devices)$`)
	var disks int
	must(t, fs.WalkDir(os.DirFS(vm.qemu.path("root/")), ".", func(name string, e fs.DirEntry, err error) error {
		if err != nil || e.IsDir() {
			return err
		}
		path := vm.qemu.path("root/" + name)
		if target, _ := os.Readlink(path); target == filepath.Join(qemu.Dir, qemu.Loader) {
			return nil
		} else if !expected.MatchString(name) || !e.Type().IsRegular() {
			t.Errorf("QEMU sees %s", name)
		}
		var mount unix.Statfs_t
		err = unix.Statfs(path, &mount)
		if writable := mount.Flags&unix.ST_RDONLY == 0; writable != ("/"+name == qemu.DiskFile(serial.OwnDisk) || name == "devices") {
			t.Errorf("that %s is on a writable mount is %t", name, writable)
		}
		disks += strings.Count(name, ".disk")
		return err
	}))
	if disks != 4 {
		t.Errorf("it found %d disks", disks)
	}
}

func (vm jailedVM) descriptors(t *testing.T) {
	own, err := os.Stat(filepath.Join(vm.dir, diskFile))
	memory, memoryErr := os.Stat(vm.warden.path("root/memory"))
	must(t, err, memoryErr)
	var writesOwn, hasMemory bool
	for _, fd := range vm.qemu.list(t, "fd") {
		info, err := os.Stat(vm.qemu.path("fd/" + fd))
		name, linkErr := os.Readlink(vm.qemu.path("fd/" + fd))
		flags, flagsErr := strconv.ParseInt(field(t, vm.qemu.read(t, "fdinfo/"+fd), "flags"), 8, 64)
		must(t, err, linkErr, flagsErr)
		writes := flags&unix.O_ACCMODE != unix.O_RDONLY
		switch {
		case !strings.HasPrefix(name, "/"): // a socket, or one of the kernel's objects
		case os.SameFile(info, own):
			writesOwn = writesOwn || writes
		case writes || !info.Mode().IsRegular():
			t.Errorf("QEMU has %s open, with the flags %#o", name, flags)
		}
		hasMemory = hasMemory || os.SameFile(info, memory)
	}
	if !writesOwn || !hasMemory {
		t.Errorf("that it writes its own disk is %t, and that it has the memory's file %t", writesOwn, hasMemory)
	}
	mappings := regexp.MustCompile(`(?m)^\S+ ...(.) .* /\S*memory$`).FindAllStringSubmatch(vm.qemu.read(t, "maps"), -1)
	if len(mappings) == 0 || slices.ContainsFunc(mappings, func(m []string) bool { return m[1] != "p" }) {
		t.Errorf("it maps the memory's file as %q", mappings)
	}
}

func (vm jailedVM) wardensFiles(t *testing.T) {
	expected := regexp.MustCompile(`^/(|proc|tmp|paddock-agent|plan\.json|memory|devices|shares|share\d+|vm|vm/qemu|vm/\w+\.disk)$`)
	var seen []string
	for line := range strings.Lines(vm.warden.read(t, "mountinfo")) {
		seen = append(seen, strings.Fields(line)[4])
	}
	for _, name := range vm.warden.list(t, "root/") {
		seen = append(seen, "/"+name)
	}
	if unexpected := slices.DeleteFunc(seen, expected.MatchString); len(unexpected) > 0 {
		t.Errorf("the warden sees %q", unexpected)
	}
	for _, name := range []string{"/etc/passwd", vm.dir, vm.mounted} {
		if !fstree.Exists(self.path("root"+name)) || fstree.Exists(vm.warden.path("root"+name)) {
			t.Errorf("the warden sees the host's %s, or the host does not", name)
		}
	}
	if given, _ := filepath.Glob(vm.warden.path("root/share*/given")); len(given) != 1 {
		t.Errorf("it has the file that the sandbox was given at %q", given)
	}
	if pids, err := proctree.PIDs(vm.warden.path("root/proc")); err != nil || len(pids) != 2 {
		t.Errorf("it sees the processes %v (%v)", pids, err)
	}
}
