// Package guest is the init process of a VM. It assembles the root, starts the agent, and from then on relays the
// kernel's file system requests to the warden and carries out the warden's orders. No promise to the host rests on it.
//
// It is not the agent itself, since the agent waits for those requests, even while it forks.
package guest

import (
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"time"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/driver/microvm/modprobe"
	"github.com/paddock-sandbox/paddock/internal/driver/microvm/serial"
	"github.com/paddock-sandbox/paddock/internal/proctree"
)

// The arguments that make paddock-agent run Init and Agent.
const (
	InitCommand  = "guest"
	AgentCommand = "guest-agent"
)

type guest struct {
	relay *relay
	// lower is the directory that lies over the root disk, and cgroups the top of those.
	lower, cgroups *os.Root
	// random is the kernel's generator.
	random *os.File
	// unwritten are the files that a start writes, by path.
	unwritten map[string]*os.File
	// frozen are the cgroups that a hold froze.
	frozen []string
}

// Init returns only where it is not process 1 of a VM. Otherwise a failure ends the VM, with the cause on its console.
func Init() error {
	if _, err := os.Stat("/modules"); os.Getpid() != 1 || err != nil {
		return errors.New("this is the init process of a microVM, and runs nowhere else")
	}
	halt(new(guest).run())
	return nil
}

// halt ends the VM. If process 1 exited, the kernel's trace would bury the cause.
func halt(cause error) {
	fmt.Fprintln(os.Stderr, cause)
	_ = unix.IoctlSetInt(2, unix.TCSBRK, 1) // waits until the console has taken it
	_ = unix.Reboot(unix.LINUX_REBOOT_CMD_RESTART)
	os.Exit(1)
}

func (g *guest) run() error {
	unix.Umask(0)
	if err := mountAll("", kernelMounts); err != nil {
		return err
	} else if err := errors.Join(modprobe.LoadDir("/modules"), os.RemoveAll("/modules")); err != nil {
		return err
	}
	port, err := openPort(serial.FilesPort)
	if err != nil {
		return err
	}
	if g.relay, err = newRelay(port); err != nil {
		return err
	}
	runtime.GOMAXPROCS(3) // so that neither the relay nor an order waits for the other's to be taken from it
	slowMonitor(20 * time.Millisecond)
	orders := make(chan serial.Frame, 16)
	go g.obey(orders)
	g.relay.send(serial.Frame{Kind: serial.Hello})
	return g.relay.run(orders)
}

// slowMonitor has the Go runtime's monitor look less often. After each system call it would do so every 20 microseconds,
// which is less than that takes under emulation. Its thread is the first that the runtime starts.
func slowMonitor(every time.Duration) {
	if threads, _ := proctree.PIDs("/proc/self/task"); len(threads) > 1 {
		slices.Sort(threads)
		_ = os.WriteFile(fmt.Sprintf("/proc/%d/timerslack_ns", threads[1]), fmt.Append(nil, every.Nanoseconds()), 0) // it is then only slower
	}
}

// obey runs beside the reading of the port, since an order may wait for files.
func (g *guest) obey(orders <-chan serial.Frame) {
	for order := range orders {
		var err error
		switch order.Kind {
		case serial.OrderBoot:
			err = with(order.Data, g.boot)
		case serial.OrderHold:
			err = g.hold()
		case serial.OrderRenew:
			err = with(order.Data, g.renew)
		case serial.OrderClock:
			err = with(order.Data, correctClock)
		case serial.OrderNothing:
		default:
			err = fmt.Errorf("this guest knows no order %q", order.Kind)
		}
		done := serial.Frame{Kind: serial.Done, Tag: order.Tag}
		if err != nil {
			done.Data = []byte(err.Error())
		}
		g.relay.send(done)
	}
}

func with[T serial.Boot | serial.Renewal](data []byte, do func(T) error) error {
	var order T
	if err := json.Unmarshal(data, &order); err != nil {
		return err
	}
	return do(order)
}

// openPort waits for the port's device, which the kernel adds some time after its driver, and until the host's end is
// known to be open. Before that a read would find the end of the file. The descriptor does not block.
func openPort(number int) (int, error) {
	for began := time.Now(); time.Since(began) < time.Minute; time.Sleep(2 * time.Millisecond) {
		names, _ := filepath.Glob(fmt.Sprintf("/dev/vport*p%d", number)) // the pattern is well formed
		if len(names) == 0 {
			continue
		}
		port, err := unix.Open(names[0], unix.O_RDWR|unix.O_CLOEXEC|unix.O_NONBLOCK, 0)
		if err != nil {
			continue
		}
		state := []unix.PollFd{{Fd: int32(port), Events: unix.POLLOUT}}
		if _, err := unix.Poll(state, 0); err == nil && state[0].Revents&unix.POLLHUP == 0 {
			return port, nil
		}
		unix.Close(port)
	}
	return -1, fmt.Errorf("the VM has no serial port %d", number)
}
