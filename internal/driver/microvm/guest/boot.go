package guest

import (
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"strconv"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/driver/microvm/serial"
	"github.com/paddock-sandbox/paddock/internal/nic"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
	"github.com/paddock-sandbox/paddock/internal/template"
)

const (
	cgroupDir = "/sys/fs/cgroup"
	// commands is the cgroup of all that the agent starts.
	commands = "commands"
	// spareMemory is kept from that cgroup, so that the agent and the relay go on when it is full.
	spareMemory = 12 * sandbox.MiB
	// settling lets the kernel finish what it has put off, which each sandbox would otherwise do again.
	settling = time.Second
)

// settings make the kernel behave as sandboxes do elsewhere.
var settings = map[string]string{
	"kernel/modprobe":                     Modprobe,
	"net/ipv4/ip_unprivileged_port_start": "0",
	"net/ipv4/ping_group_range":           "0 2147483647",
	"fs/inotify/max_user_watches":         "524288",
	"fs/inotify/max_user_instances":       "1024",
	"fs/protected_hardlinks":              "1",
	"kernel/threads-max":                  "4194304",
	"kernel/pid_max":                      "4194304",
	"vm/compaction_proactiveness":         "0", // this and the next would wake an idle guest, and copy its pages
	"vm/stat_interval":                    "60",
}

// boot does all that every sandbox would otherwise do at its start.
func (g *guest) boot(b serial.Boot) (err error) {
	if err := cmp.Or(g.enterRoot(b), nic.RaiseVirtual()); err != nil {
		return err
	} else if err := g.relay.mount(sharesDir); err != nil {
		return err
	}
	for name, value := range settings {
		_ = os.WriteFile("/proc/sys/"+name, []byte(value), 0) // not every kernel has each
	}
	if g.random, err = os.Open("/dev/urandom"); err != nil {
		return err
	} else if g.cgroups, err = os.OpenRoot(cgroupDir); err != nil {
		return err
	} else if err := cmp.Or(show(b.Mounts), g.makeCgroup()); err != nil {
		return err
	}
	schedulers, _ := filepath.Glob("/sys/block/vd*/queue/scheduler") // the pattern is well formed
	for _, name := range schedulers {
		_ = os.WriteFile(name, []byte("none"), 0) // the host has its own
	}
	unix.Umask(0o022)
	warmUp(b.SearchPath)
	if err := g.startAgent(b.MaxFileSize); err != nil {
		return fmt.Errorf("start the agent: %w", err)
	}
	unix.Sync() // or each sandbox would
	runtime.GC()
	err = cmp.Or(g.limitMemory(), g.prepareStart(b))
	time.Sleep(settling)
	return err
}

func (g *guest) makeCgroup() error {
	err := g.cgroups.WriteFile("cgroup.subtree_control", []byte("+memory +pids"), 0)
	if err = cmp.Or(err, g.cgroups.Mkdir(commands, 0o755)); err != nil {
		return fmt.Errorf("make a cgroup: %w", err)
	}
	return nil
}

func (g *guest) limitMemory() error {
	info, err := os.ReadFile("/proc/meminfo")
	var total, free, available int64
	if _, scanErr := fmt.Sscanf(string(info), "MemTotal: %d kB\nMemFree: %d kB\nMemAvailable: %d kB", &total, &free, &available); cmp.Or(err, scanErr) != nil {
		return fmt.Errorf("measure the memory: %w", cmp.Or(err, scanErr))
	}
	return g.cgroups.WriteFile(commands+"/memory.max", strconv.AppendInt(nil, max(available<<10-spareMemory, available<<9), 10), 0)
}

// warmUp brings the shells, and the lists of programs, into memory, which all sandboxes then share. The shells are the image's, so they run as nobody and leave no process.
func warmUp(searchPath []string) {
	for _, dir := range searchPath {
		if f, err := os.OpenFile(dir, os.O_RDONLY|unix.O_DIRECTORY, 0); err == nil { // an image may have anything there
			_, _ = f.Readdirnames(10_000)
			f.Close()
		}
	}
	for _, shell := range []string{"/bin/sh", "/bin/bash"} {
		p, err := os.StartProcess(shell, []string{shell, "-c", "/bin/true; /bin/echo; /bin/cat /etc/passwd /etc/group"}, &os.ProcAttr{Env: []string{"LANG=C.UTF-8"},
			Sys: &syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWPID, Credential: &syscall.Credential{Uid: 65534, Gid: 65534}}})
		if err == nil { // an image may have none
			timer := time.AfterFunc(10*time.Second, func() { _ = p.Kill() })
			_, _ = p.Wait()
			timer.Stop()
		}
	}
}

// startAgent makes it process 1 of a namespace, where no command can signal it or see the kernel's threads.
func (g *guest) startAgent(maxFileSize int64) error {
	port, portErr := openPort(serial.LinkPort)
	group, groupErr := g.cgroups.Open(commands)
	counter, counterErr := g.cgroups.Open(commands + "/memory.events")
	ready, saysReady, pipeErr := os.Pipe()
	if err := errors.Join(portErr, groupErr, counterErr, pipeErr); err != nil {
		return err
	}
	defer ready.Close()
	for resource, value := range map[int]uint64{unix.RLIMIT_NOFILE: 65536, unix.RLIMIT_FSIZE: uint64(maxFileSize), unix.RLIMIT_NPROC: unix.RLIM_INFINITY} {
		if err := unix.Setrlimit(resource, &unix.Rlimit{Cur: value, Max: value}); err != nil {
			return err
		}
	}
	files := []*os.File{os.Stdin, os.Stdout, os.Stderr, serial.LinkFD: os.NewFile(uintptr(port), "link"), serial.CgroupFD: group, serial.OOMCounterFD: counter, serial.ReadyFD: saysReady}
	agent, err := os.StartProcess(template.Agent, []string{template.Agent, AgentCommand}, &os.ProcAttr{
		Env: []string{"HOME=/", "GOMAXPROCS=1", "GODEBUG=asyncpreemptoff=1"}, Files: files, Sys: &syscall.SysProcAttr{Cloneflags: unix.CLONE_NEWPID, Setsid: true}})
	for _, f := range files[serial.LinkFD:] {
		f.Close()
	}
	if err != nil {
		return err
	}
	go func() {
		state, err := agent.Wait()
		halt(errors.Join(fmt.Errorf("the agent ended: %v", state), err))
	}()
	_, err = io.ReadFull(ready, make([]byte, 1))
	return err
}
