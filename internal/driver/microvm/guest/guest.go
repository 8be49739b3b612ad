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
	"time"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/driver/microvm/modprobe"
	"github.com/paddock-sandbox/paddock/internal/driver/microvm/serial"
)

// The arguments that make paddock-agent run Init and Agent.
const (
	InitCommand  = "guest"
	AgentCommand = "guest-agent"
)

type guest struct {
	out   *serial.Writer
	relay relay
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
	g.out = serial.NewWriter(port)
	orders := make(chan serial.Frame, 16)
	go g.obey(orders)
	if err := g.out.Send(serial.Frame{Kind: serial.Hello}); err != nil {
		return err
	}
	for in := serial.NewReader(port); ; {
		f, err := in.Next()
		if err != nil {
			return fmt.Errorf("read from the host: %w", err)
		} else if f.Kind == serial.Files {
			g.relay.reply(f.Data)
			continue
		}
		f.Data = append([]byte(nil), f.Data...)
		orders <- f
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
		if err := g.out.Send(done); err != nil {
			halt(fmt.Errorf("write to the host: %w", err))
		}
	}
}

func with[T serial.Boot | serial.Renewal](data []byte, do func(T) error) error {
	var order T
	if err := json.Unmarshal(data, &order); err != nil {
		return err
	}
	return do(order)
}

// openPort waits for the port's device, which the kernel adds some time after its driver.
func openPort(number int) (*os.File, error) {
	for began := time.Now(); time.Since(began) < time.Minute; time.Sleep(2 * time.Millisecond) {
		names, _ := filepath.Glob(fmt.Sprintf("/dev/vport*p%d", number)) // the pattern is well formed
		if len(names) == 0 {
			continue
		}
		port, err := os.OpenFile(names[0], os.O_RDWR, 0)
		if err == nil && isConnected(port) {
			return port, nil
		} else if err == nil {
			port.Close()
		}
	}
	return nil, fmt.Errorf("the VM has no serial port %d", number)
}

// isConnected reports whether the host's end is known to be open. Until then a read finds the end of the file.
func isConnected(port *os.File) (connected bool) {
	if raw, err := port.SyscallConn(); err == nil {
		_ = raw.Control(func(fd uintptr) { // it is open
			state := []unix.PollFd{{Fd: int32(fd), Events: unix.POLLOUT}}
			_, err := unix.Poll(state, 0)
			connected = err == nil && state[0].Revents&unix.POLLHUP == 0
		})
	}
	return connected
}
