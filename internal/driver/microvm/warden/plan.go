// Package warden is process 1 of a VM's jail, on the host. It starts the hypervisor, and stands between the guest and
// all else: it serves the host's files, answers the doorbell, and copies packets. It outlives the daemon, and ends with the VM.
//
// It takes the guest and the hypervisor to be hostile. If they took it over, they would find only the sandbox's own files.
package warden

import (
	"strings"
	"time"

	"github.com/paddock-sandbox/paddock/internal/driver/microvm/serial"
	"github.com/paddock-sandbox/paddock/internal/driver/microvm/share"
	"github.com/paddock-sandbox/paddock/internal/jail"
)

// Command is the argument that makes paddock-agent run Run.
const Command = "warden"

// The warden's descriptors.
const (
	DoorbellFD = 3
	// ConsoleFD is a file, in which it keeps the end of what the guest's console and the hypervisor have said.
	ConsoleFD = 4
)

// Paths in the jail.
const (
	PlanFile = jail.Stage + "/plan.json"
	// Root is the hypervisor's root directory.
	Root = jail.Stage + "/vm"
	// MemoryFile is what the guest's memory starts as. It is never written.
	MemoryFile = jail.Stage + "/memory"
	// DevicesFile and SharesFile are the saved states of the devices and of the file server, for a restore.
	DevicesFile = jail.Stage + "/devices"
	SharesFile  = jail.Stage + "/shares"
)

// Confined returns the path that a staged file has once the warden runs. No link lies on the way to it.
func Confined(staged string) string { return strings.TrimPrefix(staged, jail.Stage) }

// savedDevices, beneath Root, is where the hypervisor saves the state of its devices.
const savedDevices = "/devices"

// The hypervisor's descriptors. Its output and its errors go to the console.
const (
	// MemoryFD is MemoryFile, open for reading.
	MemoryFD = iota
	SerialFD
	_
	MonitorFD
	FilesFD
	LinkFD
	// NetworkFD is a datagram socket, with an Ethernet frame in each.
	NetworkFD
	// DevicesFD yields DevicesFile, in a restore.
	DevicesFD
)

// Plan is what a warden does.
type Plan struct {
	Argv []string `json:"argv"`
	Env  []string `json:"env"`
	// Filter is a seccomp filter for the hypervisor alone.
	Filter []byte        `json:"filter"`
	Shares []share.Share `json:"shares"`
	// UID and GID own the shares' files, as the guest sees them.
	UID uint32 `json:"uid"`
	GID uint32 `json:"gid"`
	// Boots is set unless the VM is restored. One that boots lasts only for Patience, so that none outlives a daemon.
	Boots bool `json:"boots,omitempty"`
	// Boot, if set, is given to a guest that has booted. Start, if set, is given to one that has been restored.
	Boot  *serial.Boot  `json:"boot,omitempty"`
	Start *serial.Start `json:"start,omitempty"`
	// Patience is how long the guest may take to be ready.
	Patience time.Duration `json:"patience"`
}
