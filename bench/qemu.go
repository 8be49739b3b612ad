package main

import (
	"bufio"
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"time"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/driver/microvm/kernel"
	"github.com/paddock-sandbox/paddock/internal/driver/microvm/qemu"
)

const (
	// qemuPatience bounds the life of a bare QEMU.
	qemuPatience = 2 * time.Minute
	// bareInit runs a program at once, and again for each line on the console. By its path, true is no builtin.
	bareInit = "#!%s\nwhile :; do %s; echo \"ran $?\"; read -r line; done\n"
	// ignoreShared leaves the guest's memory out of a migration.
	ignoreShared = `"capabilities":[{"capability":"x-ignore-shared","state":true},{"capability":"events","state":true}]`
)

// bareQEMU is the least that runs true in a VM: no jail, no agent, no disk, and no device but a console with a shell on it.
type bareQEMU struct {
	program, dir string
	memory       int64
	// hardware is what every run is given, and boots what a boot needs beside.
	hardware, boots []string
}

// newBareQEMU boots a guest with the kernel and the tuning of Paddock's machine, and saves it in dir.
func newBareQEMU(ctx context.Context, program, dir string, source kernel.Source, machine qemu.Machine) (*bareQEMU, error) {
	kernelDir, initrd := filepath.Join(dir, "kernel"), filepath.Join(dir, "initrd")
	if err := os.Mkdir(dir, 0o755); err != nil {
		return nil, err
	} else if err := cmp.Or(source.Unpack(ctx, kernelDir), writeBareInitrd(ctx, initrd)); err != nil {
		return nil, err
	}
	k, err := kernel.Open(kernelDir)
	if err != nil {
		return nil, err
	}
	b := &bareQEMU{program: program, dir: dir, memory: machine.Memory, boots: []string{"-kernel", k.Image, "-initrd", initrd}, hardware: []string{
		"-nodefaults", "-no-user-config", "-display", "none", "-no-reboot", "-serial", "stdio", "-chardev", "socket,id=monitor,fd=3", "-mon", "monitor,mode=control"}}
	ours, _ := machine.Command(true)
	for i, option := range ours {
		if slices.Contains([]string{"-machine", "-bios", "-accel", "-cpu", "-smp", "-m"}, option) {
			b.hardware = append(b.hardware, option, ours[i+1])
		} else if option == "-append" {
			line, _, _ := strings.Cut(ours[i+1], " -- ")
			// QEMU holds back input for the time of four characters, which at the default speed is 4 ms.
			b.boots = append(b.boots, option, strings.Replace(line, "console=ttyS0 ", "console=ttyS0,115200 ", 1))
		}
	}
	_, err = b.run(ctx, "memory-backend-file,mem-path=memory,share=on", b.boots, func(vm *bareVM) error {
		err := vm.awaitRun()
		for range warmUp {
			err = cmp.Or(err, vm.runAgain())
		}
		return cmp.Or(err, vm.migrate("migrate", "exec:cat >devices", func(m qmpMessage) bool { return m.Data.Status == "completed" }),
			vm.send("quit", ""), vm.awaitEnd()) // QEMU waits for cat
	})
	return b, err
}

// timeBoot is from exec to the first output.
func (b *bareQEMU) timeBoot(ctx context.Context) (time.Duration, error) {
	return b.run(ctx, "memory-backend-ram", b.boots, (*bareVM).awaitRun)
}

// timeRestore is from exec to the first output. Input that came before the devices' state would be lost.
func (b *bareQEMU) timeRestore(ctx context.Context) (time.Duration, error) {
	devices, err := os.Open(filepath.Join(b.dir, "devices"))
	if err != nil {
		return 0, err
	}
	defer devices.Close()
	return b.run(ctx, "memory-backend-file,mem-path=memory,share=off", []string{"-incoming", "defer"}, func(vm *bareVM) error {
		if err := vm.migrate("migrate-incoming", "fd:4", func(m qmpMessage) bool { return m.Event == "RESUME" }); err != nil {
			return err
		}
		return vm.runAgain()
	}, devices)
}

// run times a QEMU until play returns, and then kills it. Its files are numbered from 4.
func (b *bareQEMU) run(ctx context.Context, backend string, args []string, play func(*bareVM) error, files ...*os.File) (time.Duration, error) {
	ctx, cancel := context.WithTimeout(ctx, qemuPatience)
	defer cancel()
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_STREAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return 0, err
	}
	near, far := os.NewFile(uintptr(pair[0]), "monitor"), os.NewFile(uintptr(pair[1]), "monitor")
	defer far.Close()
	monitor, err := net.FileConn(near)
	if near.Close(); err != nil {
		return 0, err
	}
	defer monitor.Close()
	var complaints strings.Builder
	cmd := exec.CommandContext(ctx, b.program, slices.Concat(b.hardware, args, []string{"-object", fmt.Sprintf("%s,id=ram,size=%d", backend, b.memory)})...)
	cmd.Dir, cmd.Stderr, cmd.ExtraFiles, cmd.SysProcAttr = b.dir, &complaints, append([]*os.File{far}, files...), &syscall.SysProcAttr{Pdeathsig: syscall.SIGKILL}
	keys, keysErr := cmd.StdinPipe()
	console, consoleErr := cmd.StdoutPipe()
	began := time.Now()
	if err := cmp.Or(keysErr, consoleErr, cmd.Start()); err != nil {
		return 0, err
	}
	far.Close()
	err = play(&bareVM{keys: keys, console: bufio.NewScanner(console), monitor: monitor, messages: json.NewDecoder(monitor)})
	took := time.Since(began)
	err = errors.Join(err, ctx.Err())
	cancel()
	if _ = cmd.Wait(); err != nil { // it was killed
		return 0, fmt.Errorf("run bare QEMU: %w: %s", err, &complaints)
	}
	return took, nil
}

// bareVM is a running bareQEMU. Every wait ends when that does.
type bareVM struct {
	keys, monitor io.Writer
	console       *bufio.Scanner
	messages      *json.Decoder
}

type qmpMessage struct {
	Error *struct{ Desc string }
	Event string
	Data  struct{ Status string }
}

// awaitRun returns once the guest's program has succeeded.
func (vm *bareVM) awaitRun() error {
	var last string
	for vm.console.Scan() {
		line := strings.TrimSpace(vm.console.Text())
		if line == "ran 0" {
			return nil
		} else if strings.HasPrefix(line, "ran ") {
			return fmt.Errorf("its guest said %q, and %q", last, line)
		}
		last = cmp.Or(line, last)
	}
	return fmt.Errorf("it ended, and its guest last said %q", last)
}

func (vm *bareVM) runAgain() error {
	if _, err := io.WriteString(vm.keys, "\n"); err != nil {
		return err
	}
	return vm.awaitRun()
}

func (vm *bareVM) awaitEnd() error {
	for vm.console.Scan() {
		continue
	}
	return vm.console.Err()
}

func (vm *bareVM) send(command, arguments string) error {
	_, err := fmt.Fprintf(vm.monitor, `{"execute":%q,"arguments":{%s}}`, command, arguments)
	return err
}

// migrate saves or loads the devices, and returns at the message that says so. Its commands go at once, and nothing is polled.
func (vm *bareVM) migrate(command, uri string, done func(qmpMessage) bool) error {
	err := cmp.Or(vm.send("qmp_capabilities", ""), vm.send("migrate-set-capabilities", ignoreShared), vm.send(command, fmt.Sprintf(`"uri":%q`, uri)))
	for err == nil {
		var m qmpMessage
		switch err = vm.messages.Decode(&m); {
		case m.Error != nil:
			err = errors.New(m.Error.Desc)
		case m.Data.Status == "failed":
			err = errors.New("it failed")
		case done(m):
			return nil
		}
	}
	return fmt.Errorf("%s: %w", command, err)
}

// writeBareInitrd writes a cpio archive of the host's sh and true, with their libraries.
func writeBareInitrd(ctx context.Context, to string) error {
	shell, err := exec.LookPath("sh")
	program, programErr := exec.LookPath("true")
	if err := errors.Join(err, programErr); err != nil {
		return err
	}
	var archive bytes.Buffer
	has := make(map[string]bool)
	add := func(name string, mode int, data []byte) {
		if has[name] {
			return
		}
		has[name] = true
		const consoleMajor, consoleMinor = 5, 1 // only a device heeds them
		fmt.Fprintf(&archive, "070701%08x%08x%016x%08x%08x%08x%016x%08x%08x%08x%08x%s\x00", len(has), mode, 0, 1, 0, len(data), 0, consoleMajor, consoleMinor, len(name)+1, 0, name)
		archive.Write(make([]byte, -archive.Len()&3))
		archive.Write(data)
		archive.Write(make([]byte, -archive.Len()&3))
	}
	add("/dev", unix.S_IFDIR|0o755, nil)
	add("/dev/console", unix.S_IFCHR|0o600, nil)
	add("/init", unix.S_IFREG|0o755, fmt.Appendf(nil, bareInit, shell, program))
	libraries, _ := exec.CommandContext(ctx, "ldd", shell, program).Output() // a static program has none
	for _, name := range append(regexp.MustCompile(`/[^\s:]+`).FindAllString(string(libraries), -1), shell, program) {
		data, err := os.ReadFile(name)
		if err != nil {
			return err
		}
		for at, c := range name {
			if c == '/' && at > 0 {
				add(name[:at], unix.S_IFDIR|0o755, nil)
			}
		}
		add(name, unix.S_IFREG|0o755, data)
	}
	add("TRAILER!!!", 0, nil)
	return os.WriteFile(to, archive.Bytes(), 0o644)
}
