//go:build linux

package main

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/paddock-sandbox/paddock/client"
	"github.com/paddock-sandbox/paddock/internal/driver/leader"
	"github.com/paddock-sandbox/paddock/internal/proctree"
	"github.com/paddock-sandbox/paddock/internal/testenv"
	"github.com/paddock-sandbox/paddock/internal/testenv/leaks"
	"github.com/paddock-sandbox/paddock/internal/testenv/registry"
)

// vmDesk is a desk whose daemon emulates. Its scripts have the flags of a VM as $VM: each size costs a boot, so the tests share one.
type vmDesk struct {
	desk
	cache string
}

func newVMDesk(t *testing.T, files map[string]string) vmDesk {
	cache, kernel := testenv.VM(t)
	testenv.Tool(t, "qemu-system-x86_64")
	s := newStudio(t)
	s.Env = append(s.Env, "PADDOCK_VM_ACCEL=emulation", "PADDOCK_VM_CACHE="+cache, "PADDOCK_VM_KERNEL="+kernel, "VM=--boundary microvm --trusted --cpus 1 --memory 512M")
	return vmDesk{s.desk(t, "", files), cache}
}

func (d vmDesk) inspect(id string) (s client.Sandbox) {
	d.t.Helper()
	out, _ := d.sh("paddock inspect --json " + id)
	must(d.t, json.Unmarshal([]byte(out), &s))
	return s
}

// onHost returns the processes of the VM in a directory of a sandbox's, as far as they have started.
func (d vmDesk) onHost(id, dir string) (warden, qemu proctree.Proc) {
	d.t.Helper()
	handle, err := leader.Load(filepath.Join(d.Home, "data", "sandboxes", id, dir))
	must(d.t, err)
	all, err := proctree.List()
	must(d.t, err)
	for _, p := range proctree.Trees(all, handle.Is) {
		if name, _ := os.ReadFile(fmt.Sprintf("/proc/%d/comm", p.PID)); handle.Is(p) {
			warden = p
		} else if strings.HasPrefix(string(name), "qemu") {
			qemu = p
		}
	}
	return warden, qemu
}

func (d vmDesk) kill(p proctree.Proc) {
	d.t.Helper()
	if p.PID == 0 {
		d.t.Fatal("there is no such process")
	}
	must(d.t, syscall.Kill(p.PID, syscall.SIGKILL))
}

func (d vmDesk) awaitEnd(procs ...proctree.Proc) {
	d.t.Helper()
	testenv.Eventually(d.t, "the VM's processes have ended", func() bool {
		return !slices.ContainsFunc(procs, func(p proctree.Proc) bool {
			now, err := proctree.Stat(p.PID)
			return err == nil && now.Started == p.Started && !now.Dead
		})
	})
}

func (d vmDesk) leftNothing(ids ...string) {
	d.t.Helper()
	for _, id := range ids {
		ids = append(ids, id+"-bake")
	}
	if found := leaks.Find(filepath.Join(d.Home, "data"), ids); len(found) > 0 {
		d.t.Errorf("left behind: %q", found)
	}
}

// bakeOf returns the directory in the cache that a sandbox was restored from.
func (d vmDesk) bakeOf(id string) string {
	d.t.Helper()
	warden, _ := d.onHost(id, "run")
	used, err := os.Stat(fmt.Sprintf("/proc/%d/root/memory", warden.PID))
	must(d.t, err)
	names, _ := filepath.Glob(filepath.Join(d.cache, "*", "bakes", "*", "memory"))
	for _, name := range names {
		if info, err := os.Stat(name); err == nil && os.SameFile(info, used) {
			return filepath.Dir(name)
		}
	}
	d.t.Fatalf("%s runs from none of %q", id, names)
	return ""
}

// hasSize asks the guest's kernel what it found. The firmware keeps less than a megabyte.
func (d vmDesk) hasSize(id, sudo string, cpus, mebibytes int) {
	d.t.Helper()
	out, _ := d.sh("paddock exec " + id + " -- " + sudo + ` sh -c 'nproc; dmesg' | sed -n '1p; s/.* Memory: [0-9]*K\/\([0-9]*\)K available.*/\1/p'`)
	var gotCPUs, kibibytes int
	if _, err := fmt.Sscan(out, &gotCPUs, &kibibytes); err != nil || gotCPUs != cpus || kibibytes>>10 != mebibytes-1 {
		d.t.Errorf("its CPUs and kibibytes are %q, for %d and %d MiB (%v)", out, cpus, mebibytes, err)
	}
}

// kernelJobs each take a real kernel, and print what follows their script.
var kernelJobs = [][2]string{
	{`grep ^dummy /proc/modules || sudo modprobe dummy; grep -o ^dummy /proc/modules`, "dummy"},
	// Nothing asks for the module of loop devices but the kernel itself.
	{`grep ^loop /proc/modules || cd /tmp; mkdir files mounted; echo text >files/note; /sbin/mkfs.ext4 -q -d files disk 2M >&2
	  sudo mount -o loop disk mounted; cat mounted/note; stat -f -c %T mounted; grep -o ^loop /proc/modules`, "text ext2/ext3 loop"},
	{`mkdir -p /tmp/bundle/rootfs; cp config.json /tmp/bundle; cp "$(command -v busybox)" /tmp/bundle/rootfs; sudo runc run --bundle /tmp/bundle job`, "1 boxed 7"},
}

// The container has a cgroup of its own, with a limit.
const runcConfig = `{"ociVersion": "1.0.2", "root": {"path": "rootfs"}, "hostname": "boxed",
	"process": {"cwd": "/", "args": ["/busybox", "sh", "-c", "echo $$; /busybox hostname; /busybox cat /sys/fs/cgroup/pids.max"]},
	"mounts": [{"destination": "/proc", "type": "proc", "source": "proc"}, {"destination": "/dev", "type": "tmpfs", "source": "tmpfs"},
		{"destination": "/sys/fs/cgroup", "type": "cgroup", "source": "cgroup"}],
	"linux": {"resources": {"pids": {"limit": 7}}, "namespaces": [{"type": "pid"}, {"type": "mount"}, {"type": "uts"}, {"type": "network"}, {"type": "cgroup"}]}}`

func TestAVMHasARealKernelOfTheSizeAskedFor(t *testing.T) {
	t.Parallel()
	testenv.Tool(t, "runc")
	testenv.Tool(t, "busybox")
	files := map[string]string{"config.json": runcConfig}
	for i, job := range kernelJobs {
		files[fmt.Sprint("job", i)] = job[0]
	}
	d := newVMDesk(t, files)
	vm, _ := d.create("$VM")
	control, _ := d.create("--boundary gvisor")
	for i, job := range kernelJobs {
		run := fmt.Sprint(" -- sh -e job", i)
		d.prints("paddock exec "+vm+run, job[1])
		if r := d.try("paddock exec " + control + run); r.Status == 0 || r.Status == 125 || r.Stdout != "" {
			t.Errorf("in gVisor, %s: %+v", job[0], r)
		}
	}
	d.hasSize(vm, "sudo", 1, 512)
}

// draw prints numbers from getrandom and from /dev/urandom, the host's name and the time. Given two pipes, it says on the first that it runs, and waits for a reader of the second.
const draw = `open RANDOM, "/dev/urandom" or die;
if (@ARGV) { open READY, ">$ARGV[0]"; close READY; open STDOUT, ">$ARGV[1]" }
($called, $names) = ("\0" x 16, "\0" x 390);
syscall(318, $called, 16, 0) == 16 and sysread(RANDOM, $read, 16) == 16 and syscall(63, $names) == 0 or die;
print join(" ", unpack("H*", $called), unpack("H*", $read), unpack("x65 Z65", $names), time), "\n";
`

func TestEachCopyOfAVMIsRenewed(t *testing.T) {
	t.Parallel()
	testenv.Tool(t, "perl")
	d := newVMDesk(t, map[string]string{"draw": draw})
	drawn := make(map[string]bool)
	check := func(name, command string) {
		t.Helper()
		const slack = 2 // seconds, for a busy host
		before := time.Now().Unix()
		out, _ := d.sh("paddock exec " + name + " -- " + command)
		var called, read, host string
		var now int64
		if _, err := fmt.Sscan(out, &called, &read, &host, &now); err != nil || drawn[called] || drawn[read] || host != name || now < before-slack || now > time.Now().Unix()+slack {
			t.Errorf("%s drew %q at %d, after %v (%v)", name, out, before, drawn, err)
		}
		drawn[called], drawn[read] = true, true
	}
	parent, _ := d.create("$VM --name parent")
	twin, _ := d.create("$VM --name twin")
	if one, other := d.bakeOf(parent), d.bakeOf(twin); one != other {
		t.Logf("the host's system changed meanwhile, so they are of the bakes %s and %s", one, other)
	}
	check("parent", "perl draw")
	check("twin", "perl draw")

	// A clock that was merely left running would be nearly right.
	const setBack = "sudo date -s @1000000000 +%Y"
	d.prints("paddock exec parent -- sh -ec 'mkfifo /tmp/ready /tmp/out; perl draw /tmp/ready /tmp/out >/dev/null 2>&1 & cat /tmp/ready; "+setBack+"'", "2001")
	d.sh("paddock fork parent -n 2 --name child")
	for _, name := range []string{"child-1", "child-2", "parent"} {
		check(name, "cat /tmp/out")
	}
	d.prints("paddock exec twin -- "+setBack+"; paddock pause twin >&2; paddock resume twin >&2", "2001")
	check("twin", "perl draw")
}

func TestAnEmulatedVMTakesUntrustedCodeOnlyWithConsent(t *testing.T) {
	t.Parallel()
	d := newVMDesk(t, nil)
	const untrusted = "--boundary microvm --cpus 1 --memory 512M"
	d.fails("paddock create "+untrusted, "emulated", "PADDOCK_VM_ACCEL", "--trusted", "PADDOCK_ALLOW_EMULATION")
	d.prints("paddock ls --quiet; paddock daemon stop >&2; PADDOCK_ALLOW_EMULATION=1 paddock daemon start >&2", "")
	id, notices := d.create(untrusted)
	if s := d.inspect(id); !s.Emulated || s.Trusted || s.Isolation != "own_kernel" || s.State != client.StateRunning {
		t.Errorf("got %+v", s)
	}
	for _, text := range []string{notices, d.Sh("paddock ls"), d.Sh("paddock inspect " + id)} {
		d.has(text, "emulated")
	}
	if unnamed, _ := d.create(""); d.inspect(unnamed).Boundary != "gvisor" {
		t.Error("it was picked for code that did not name it")
	}
}

func TestAVMThatDiesIsExplainedAndLosesNoWork(t *testing.T) {
	t.Parallel()
	d := newVMDesk(t, nil)
	inside := func(script string) func(string) {
		return func(id string) {
			if r := d.try("paddock exec " + id + " -- sudo sh -c '" + script + "'"); r.Status != 125 {
				t.Errorf("%s: %+v", script, r)
			}
		}
	}
	const lastWords = "the last words"
	for _, c := range []struct {
		name   string
		end    func(id string)
		reason []string
	}{
		{"panic", inside("echo c >/proc/sysrq-trigger"), []string{"Kernel panic", "sysrq"}},
		{"reboot", inside("busybox reboot -f; sleep 600"), []string{"halted", lastWords}},
		{"poweroff", inside("busybox poweroff -f; sleep 600"), []string{"halted", lastWords}},
		{"qemu", func(id string) { _, qemu := d.onHost(id, "run"); d.kill(qemu) }, []string{"QEMU", "killed", lastWords}},
		{"warden", func(id string) { warden, _ := d.onHost(id, "run"); d.kill(warden) }, []string{"killed", lastWords}},
	} {
		id, _ := d.create("$VM --name " + c.name)
		d.sh("paddock exec " + id + " -- sh -ec 'echo edited >README; echo \"<0>" + lastWords + "\" | sudo tee /dev/kmsg'")
		testenv.Eventually(t, "the console has been written down", func() bool {
			return d.Try("grep -q '"+lastWords+"' $PADDOCK_HOME/data/sandboxes/"+id+"/run/console.log").Status == 0
		})
		warden, qemu := d.onHost(id, "run")
		c.end(id)
		testenv.Eventually(t, c.name+" has stopped it", func() bool { return d.inspect(id).State == client.StateStopped })
		d.has(d.inspect(id).Reason, c.reason...)
		d.awaitEnd(warden, qemu)
		if c.name == "panic" {
			d.prints("paddock start "+id+" >&2; paddock exec "+id+" -- cat README", "edited")
		}
		d.prints("paddock rm "+id+" >&2; git show paddock/"+c.name+":README", "edited")
		d.leftNothing(id)
	}
}

// A pulled image has a bake that no other test uses. Its steps share it, since each boot is slow.
func TestTheBakeOfAnImage(t *testing.T) {
	t.Parallel()
	d := newVMDesk(t, nil)
	d.Push(t, "busybox", registry.Busybox(t))
	const flags, booting = "--boundary microvm --trusted --cpus 2 --memory 256M --image $R/busybox", "Booting a microVM"
	ids := []string{d.killDaemonInABake("exec paddock create " + flags)}

	const many = 4
	out, notices := d.sh(fmt.Sprintf("for i in $(seq %d); do paddock create %s & done; wait", many, flags))
	first := strings.Fields(out)
	if len(first) != many || strings.Count(notices, booting) != 1 {
		t.Fatalf("%d creates at once made %q, and said:\n%s", many, first, notices)
	}
	bake := d.bakeOf(first[0])
	t.Cleanup(func() { must(t, os.RemoveAll(bake)) })
	for _, id := range first {
		if other := d.bakeOf(id); other != bake {
			t.Errorf("there are the bakes %s and %s", bake, other)
		}
	}

	id := first[0]
	d.hasSize(id, "", 2, 256)
	const look = " -- sh -ec 'cat README /etc/note; test ! -L /bin/vi; id -u'"
	d.prints("paddock exec "+id+" -- sh -ec 'rm /bin/vi; echo kept >/etc/note'; paddock stop "+id+" >&2; paddock start "+id+" >&2; paddock exec "+id+look, "text kept 0")
	child, _ := d.sh("paddock fork " + id)
	d.prints("paddock exec "+child+look+"; paddock exec "+child+" -- rm /etc/note; paddock exec "+id+look, "text kept 0 text kept 0")
	d.prints("paddock exec "+first[1]+" -- sh -c 'test -L /bin/vi -a ! -e /etc/note && echo untouched'", "untouched")
	d.sh("paddock rm --discard $(paddock ls --quiet)")

	// Only QEMU finds this damage. The bake then goes, so an empty directory can stand in for one that has lost its files.
	must(t, os.Truncate(filepath.Join(bake, "devices"), 1000))
	d.has(d.try("paddock run "+flags+" -- true").Stderr, "could not be loaded", "its console ends")
	must(t, os.Mkdir(bake, 0o755))
	d.has(d.prints("paddock ls --quiet; paddock run "+flags+" -- cat README", "text"), booting)
	d.leftNothing(append(append(ids, first...), child)...)
}

// killDaemonInABake returns the id of the sandbox that was being created, once the next daemon has cleared up.
func (d vmDesk) killDaemonInABake(create string) (id string) {
	d.t.Helper()
	daemon, err := strconv.Atoi(d.Sh("paddock daemon start --json | jq .pid"))
	must(d.t, err)
	creating := d.Command("cd " + d.repo.Dir + "; " + create)
	must(d.t, creating.Start())
	var warden, qemu proctree.Proc
	testenv.Eventually(d.t, "a VM boots", func() bool {
		if dirs, _ := filepath.Glob(filepath.Join(d.Home, "data", "sandboxes", "*")); len(dirs) == 1 {
			id = filepath.Base(dirs[0])
			warden, qemu = d.onHost(id, "run/bake")
		}
		return qemu.PID != 0
	})
	d.kill(proctree.Proc{PID: daemon})
	exits(d.t, creating, 125)
	d.prints("paddock ls --quiet", "")
	d.awaitEnd(warden, qemu)
	return id
}
