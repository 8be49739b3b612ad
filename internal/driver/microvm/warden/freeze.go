package warden

import (
	"bufio"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"os"
	"slices"

	"github.com/paddock-sandbox/paddock/internal/driver/microvm/serial"
	"github.com/paddock-sandbox/paddock/internal/driver/microvm/share"
)

// A daemon that rings link.ForControl has the VM stand still until it hangs up, so a daemon that dies thaws it.
// The warden answers with a Report. Each save that the daemon then asks for is answered with the two states, and another.
const (
	save    serial.Kind = 's'
	devices serial.Kind = 'd'
	shares  serial.Kind = 'f'
	report  serial.Kind = 'r'
)

const (
	// maxDevices bounds the state of a VM's devices, which is some hundred kilobytes.
	maxDevices = 12 << 20
	// maxSaved bounds both states together. A file that the guest knows takes less than 512 bytes, with its name.
	maxSaved = maxDevices + share.MaxDeleted + 512*(share.MaxNodes+share.MaxHandles)
)

// Report is a warden's answer.
type Report struct {
	Error string `json:"error,omitempty"`
	// PID is the hypervisor's, in the jail.
	PID int `json:"pid,omitempty"`
	// Held are the files that the guest has open in its read-only shares.
	Held []Held `json:"held,omitempty"`
}

// Held is a share.Held that survives JSON, though its path may not be UTF-8.
type Held struct {
	Share    string `json:"share"`
	Path     []byte `json:"path"`
	Size     int64  `json:"size"`
	Modified int64  `json:"modified"`
}

func (w *warden) freeze(daemon *os.File) {
	defer daemon.Close()
	w.control.Lock()
	defer w.control.Unlock()
	in, out := serial.NewReader(daemon), serial.NewWriter(daemon)
	// After these, no byte is on its way over the files port, where it would be no part of an image. A guest that hangs can still be stopped.
	holdErr := w.guest.order(serial.OrderHold, nil, orderPatience)
	if holdErr == nil {
		holdErr = w.guest.order(serial.OrderNothing, nil, orderPatience)
	}
	defer w.renew(nil, orderPatience) //nolint:errcheck // The link shows it if the guest hangs.
	w.guest.serving.Lock()
	defer w.guest.serving.Unlock()
	if err := w.monitor.Stop(); err != nil {
		send(out, Report{}, err)
		return
	}
	defer w.monitor.Continue() //nolint:errcheck // So it does if the hypervisor has ended.
	for send(out, Report{PID: w.vm.process.Pid}, nil); ; {
		if f, err := in.Next(); err != nil || f.Kind != save {
			return
		} else if holdErr != nil {
			send(out, Report{}, holdErr)
			continue
		}
		held, err := w.save(out)
		send(out, Report{Held: held}, err)
	}
}

func send(out *serial.Writer, r Report, failure error) {
	if failure != nil {
		r.Error = failure.Error()
	}
	data, _ := json.Marshal(r) // it is plain data
	if len(data) > serial.MaxData {
		data, _ = json.Marshal(Report{Error: "its processes have too many of the host's files open"})
	}
	_ = out.Send(serial.Frame{Kind: report, Data: data}) // the daemon may have hung up
}

func (w *warden) save(out *serial.Writer) ([]Held, error) {
	if err := w.monitor.SaveDevices(savedDevices); err != nil {
		return nil, err
	} else if _, err := io.Copy(out.Stream(devices, 0), io.NewSectionReader(w.vm.saved, 0, maxDevices)); err != nil {
		return nil, err
	}
	state := bufio.NewWriterSize(out.Stream(shares, 0), 64<<10)
	open, err := w.guest.shares.Save(state)
	var held []Held
	for _, h := range open { // those of writable shares are of no concern to a restore, and may be too many for a Report
		if slices.ContainsFunc(w.shares, func(s share.Share) bool { return s.Name == h.Share && !s.Writable }) {
			held = append(held, Held{h.Share, []byte(h.Path), h.Size, h.Modified.UnixNano()})
		}
	}
	return held, cmp.Or(err, state.Flush())
}

// Frozen is the daemon's hold on a VM that stands still.
type Frozen struct {
	conn *net.UnixConn
	in   *serial.Reader
	// PID is the hypervisor's, in the jail.
	PID int
}

// Freeze takes over a connection that was rung link.ForControl. It first waits for a guest that is not ready yet.
func Freeze(conn *net.UnixConn) (*Frozen, error) {
	f := &Frozen{conn: conn, in: serial.NewReader(conn)}
	r, err := f.receive(nil)
	if f.PID = r.PID; err == nil && r.Error != "" {
		err = errors.New(r.Error)
	}
	return f, err
}

// Save writes the states of the devices and of the file server. A failure of the VM's own is in the Report.
func (f *Frozen) Save(toDevices, toShares io.Writer) (Report, error) {
	if err := serial.NewWriter(f.conn).Send(serial.Frame{Kind: save}); err != nil {
		return Report{}, err
	}
	return f.receive(map[serial.Kind]io.Writer{devices: toDevices, shares: toShares})
}

func (f *Frozen) receive(to map[serial.Kind]io.Writer) (r Report, _ error) {
	for total := 0; ; {
		frame, err := f.in.Next()
		switch total += serial.HeaderSize + len(frame.Data); {
		case err != nil:
			return r, fmt.Errorf("the VM did not answer: %w", err)
		case frame.Kind == report:
			return r, json.Unmarshal(frame.Data, &r)
		case to[frame.Kind] == nil:
			return r, fmt.Errorf("the VM sent a frame of kind %q", frame.Kind)
		case total > maxSaved:
			return r, fmt.Errorf("the VM sent more than %d MiB of state", maxSaved>>20)
		}
		if _, err := to[frame.Kind].Write(frame.Data); err != nil {
			return r, err
		}
	}
}

// Thaw returns once the guest runs and has been renewed, or at the connection's deadline.
func (f *Frozen) Thaw() {
	if f.conn.CloseWrite() == nil {
		_, _ = io.Copy(io.Discard, f.conn) // however it ends, the warden has let go
	}
	f.conn.Close()
}
