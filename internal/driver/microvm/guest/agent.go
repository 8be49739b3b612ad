package guest

import (
	"context"
	"encoding/json"
	"io"
	"net"
	"os"
	"runtime"
	"time"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/agent"
	"github.com/paddock-sandbox/paddock/internal/driver/microvm/serial"
	"github.com/paddock-sandbox/paddock/internal/link"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// Agent runs the agent on the link port. It returns only on failure.
func Agent() error {
	if err := (mount{"proc", "/proc", "proc", plain | unix.MS_NOEXEC, ""}).make(""); err != nil { // of its own namespace
		return err
	}
	for _, fd := range []int{serial.LinkFD, serial.CgroupFD, serial.OOMCounterFD} {
		unix.CloseOnExec(fd)
	}
	if err := unix.SetNonblock(serial.LinkFD, true); err != nil {
		return err
	}
	port := os.NewFile(serial.LinkFD, "link")
	answer, err := agent.New()
	if err != nil {
		return err
	}
	runtime.GC()
	slowMonitor(2 * time.Millisecond)
	if err := rehearse(answer); err != nil {
		return err
	}
	ready := os.NewFile(serial.ReadyFD, "ready")
	if _, err := ready.Write([]byte{1}); err != nil {
		return err
	}
	ready.Close()
	return serial.Listen(port, func(line byte, socket io.ReadWriteCloser) { answer(link.Line(line), socket) })
}

// rehearse makes the first use of the link and of its types, which is the slow one, before the guest's memory is saved.
func rehearse(answer func(link.Line, io.ReadWriteCloser)) error {
	_, _ = json.Marshal(link.Reply{Process: sandbox.Process{StartedAt: time.Now()}, Exit: new(sandbox.Exit)})
	_ = json.Unmarshal([]byte(`{"setup":{"layer":{"omit":[""]},"env":{"":""}},"identity":{},"command":{"argv":[""],"env":{"":""}}}`), new(link.Request))
	ours, its := net.Pipe()
	answer(link.ForLink, its)
	conn, err := link.Connect(ours)
	if err != nil {
		return err
	}
	defer conn.Close()
	return conn.Hello(context.Background(), nil)
}
