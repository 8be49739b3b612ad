package guest

import (
	"cmp"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"strconv"
	"strings"
	"time"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/driver/microvm/serial"
)

// hold keeps every command from running, so that none sees the time or the random numbers of the VM that this one was
// copied from. A process that is in the kernel stops on its way out, so there is nothing to wait for.
func (g *guest) hold() error {
	if g.cgroups == nil { // a trial's guest has no root, and no commands
		return nil
	}
	g.relay.hold(true)
	groups, err := fs.ReadDir(g.cgroups.FS(), ".") // containers have their own
	for _, group := range groups {
		name := group.Name() + "/cgroup.freeze"
		if !group.IsDir() || !g.hasProcesses(group.Name()) {
			continue
		} else if was, _ := g.cgroups.ReadFile(name); string(was) == "0\n" && g.cgroups.WriteFile(name, []byte("1"), 0) == nil {
			g.frozen = append(g.frozen, name)
		}
	}
	return err
}

func (g *guest) hasProcesses(group string) bool {
	events, _ := g.cgroups.ReadFile(group + "/cgroup.events") // it may be gone
	return strings.Contains(string(events), "populated 1")
}

// renew ends a hold.
func (g *guest) renew(r serial.Renewal) error {
	err := errors.Join(setClock(r.Time), g.reseed(r.Entropy))
	g.relay.hold(false)
	for _, name := range g.frozen {
		_ = g.cgroups.WriteFile(name, []byte("0"), 0) // it may be gone
	}
	if g.frozen = nil; r.Start == nil || err != nil {
		return err
	}
	return g.start(*r.Start)
}

// pidsFile bounds the commands' processes.
const pidsFile = cgroupDir + "/" + commands + "/pids.max"

// prepareStart does beforehand what it can of start. An emulator translates each piece of code that a restored guest
// runs, so the time that a create takes is mostly a matter of how much code that is.
func (g *guest) prepareStart(b serial.Boot) (err error) {
	_ = json.Unmarshal([]byte(`{"start":{"files":{"":""},"mounts":[{}]}}`), new(serial.Renewal)) // the first use of a type is the slow one
	g.unwritten = make(map[string]*os.File)
	g.unwritten[pidsFile], err = os.OpenFile(pidsFile, os.O_WRONLY, 0)
	for _, name := range b.Unwritten {
		// They are written beneath the overlay, which keeps no copy of a file's content.
		f, openErr := g.lower.OpenFile(name[1:], os.O_WRONLY, 0)
		g.unwritten[name], err = f, cmp.Or(err, openErr)
	}
	return err
}

func (g *guest) start(s serial.Start) error {
	err := unix.Sethostname([]byte(s.Name))
	s.Files[pidsFile] = strconv.FormatInt(s.Pids, 10)
	for name, content := range s.Files {
		_, writeErr := g.unwritten[name].WriteString(content)
		err = cmp.Or(err, writeErr)
	}
	return cmp.Or(err, show(s.Mounts))
}

func setClock(nanoseconds int64) error {
	now := unix.NsecToTimespec(nanoseconds)
	return os.NewSyscallError("set the clock", unix.ClockSettime(unix.CLOCK_REALTIME, &now))
}

// correctClock leaves alone a clock that is about right, since the order took a while to come.
func correctClock(r serial.Renewal) error {
	if time.Since(time.Unix(0, r.Time)).Abs() < serial.ClockSlack {
		return nil
	}
	return setClock(r.Time)
}

// reseed has the kernel's generator take a new key at once, and not at its next turn.
func (g *guest) reseed(entropy []byte) error {
	info := binary.NativeEndian.AppendUint32(nil, uint32(8*len(entropy))) // a struct rand_pool_info
	info = append(binary.NativeEndian.AppendUint32(info, uint32(len(entropy))), entropy...)
	_, _, errno := unix.Syscall(unix.SYS_IOCTL, g.random.Fd(), unix.RNDADDENTROPY, uintptr(unsafe.Pointer(&info[0]))) //nolint:gosec // The call takes a pointer.
	if errno == 0 {
		_, _, errno = unix.Syscall(unix.SYS_IOCTL, g.random.Fd(), unix.RNDRESEEDCRNG, 0)
	}
	if errno != 0 {
		return fmt.Errorf("renew the random numbers: %w", errno)
	}
	return nil
}
