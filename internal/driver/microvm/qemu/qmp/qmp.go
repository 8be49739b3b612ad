// Package qmp speaks to QEMU's monitor. It stands apart from package qemu so that the warden links no more than this.
package qmp

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"time"
)

// maxLine bounds what QEMU says at once, since a guest may have taken it over.
const maxLine = 64 << 10

// Monitor is a connection, for one caller at a time.
type Monitor struct {
	to    io.Writer
	lines *bufio.Scanner
}

// New takes over a socket.
func New(socket io.ReadWriter) *Monitor {
	m := &Monitor{to: socket, lines: bufio.NewScanner(socket)}
	m.lines.Buffer(nil, maxLine)
	return m
}

type answer struct {
	Return *struct {
		Status string `json:"status"`
	} `json:"return"`
	Error *struct {
		Description string `json:"desc"`
	} `json:"error"`
}

// call returns the status in the answer, if that has one.
func (m *Monitor) call(command, arguments string) (status string, _ error) {
	if _, err := fmt.Fprintf(m.to, `{"execute":%q,"arguments":{%s}}`, command, arguments); err != nil {
		return "", fmt.Errorf("QEMU has ended: %w", err)
	}
	for m.lines.Scan() { // greetings and events are passed over
		var a answer
		if err := json.Unmarshal(m.lines.Bytes(), &a); err != nil {
			return "", fmt.Errorf("QEMU's answer to %s: %w", command, err)
		} else if a.Error != nil {
			return "", fmt.Errorf("QEMU refused %s: %s", command, a.Error.Description)
		} else if a.Return != nil {
			return a.Return.Status, nil
		}
	}
	return "", errors.Join(errors.New("QEMU has ended"), m.lines.Err())
}

// AwaitRunning is the first call. It returns once QEMU has loaded any saved state, and the guest runs.
func (m *Monitor) AwaitRunning() error {
	if _, err := m.call("qmp_capabilities", ""); err != nil {
		return err
	}
	for ; ; time.Sleep(time.Millisecond) {
		if status, err := m.call("query-status", ""); err != nil || status == "running" {
			return err
		}
	}
}

// Stop returns once the processors stand still, and the disks have been written.
func (m *Monitor) Stop() error {
	_, err := m.call("stop", "")
	return err
}

// Continue undoes Stop.
func (m *Monitor) Continue() error {
	_, err := m.call("cont", "")
	return err
}

// SaveDevices writes all of a stopped VM but its memory to a file, as QEMU names that. Despite its name, the command needs no Xen.
// A migration can leave memory out only if that is shared, and a restored guest's is private.
func (m *Monitor) SaveDevices(file string) error {
	_, err := m.call("xen-save-devices-state", fmt.Sprintf(`"filename":%q,"live":false`, file))
	return err
}
