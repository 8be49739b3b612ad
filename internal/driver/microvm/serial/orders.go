package serial

import (
	"time"

	"github.com/paddock-sandbox/paddock/internal/template"
)

// The kinds of frame on the files port.
const (
	// Files is a FUSE request from the guest, or its reply.
	Files Kind = 'f'
	// Hello is the first thing that a guest says after it has booted.
	Hello Kind = 'h'
	// Done answers the order with the same tag. Its data, if it has any, says why that failed.
	Done Kind = 'd'

	// OrderBoot has a Boot as its data, in JSON.
	OrderBoot Kind = 'B'
	// OrderHold stops the guest's commands, and its requests for files, until OrderRenew.
	OrderHold Kind = 'H'
	// OrderNothing does nothing, so its answer shows that the guest has read all that came before.
	OrderNothing Kind = 'N'
	// OrderRenew has a Renewal.
	OrderRenew Kind = 'R'
	// OrderClock has a Renewal of which only the time counts.
	OrderClock Kind = 'C'
)

// The serial numbers of the guest's disks.
const (
	// RootDisk is an EROFS file system. DataDisk, if there is one, has the contents of its files.
	RootDisk = "root"
	DataDisk = "data"
	// ModulesDisk is an EROFS file system with the kernel's modules.
	ModulesDisk = "modules"
	// OwnDisk is an empty ext4 file system, for all that the guest changes.
	OwnDisk = "own"
)

// Boot is what a guest does before its memory is saved for sandboxes to start from. So it names none of them.
type Boot struct {
	// Entries lie over the root disk. Remove lists empty directories to take out of it.
	Entries []template.Entry `json:"entries"`
	Remove  []string         `json:"remove,omitempty"`
	// Unwritten are those of Entries that name the sandbox, and so are empty until its Start.
	Unwritten []string `json:"unwritten"`
	Mounts    []Mount  `json:"mounts"`
	// SearchPath are directories whose lists are worth having in memory.
	SearchPath []string `json:"search_path,omitempty"`
	// Sudo is set if the agent is to serve as that.
	Sudo bool `json:"sudo,omitempty"`
	// MaxFileSize bounds each file that a command writes.
	MaxFileSize int64 `json:"max_file_size"`
}

// Mount shows a share of the host's.
type Mount struct {
	Share  string `json:"share"`
	Target string `json:"target"`
	// File is set if it is no directory.
	File     bool `json:"file,omitempty"`
	Writable bool `json:"writable,omitempty"`
}

// Renewal is what a guest must learn anew whenever it has stood still, since it may be one of several copies by then.
type Renewal struct {
	// Time is in Unix nanoseconds.
	Time    int64  `json:"time"`
	Entropy []byte `json:"entropy,omitempty"`
	// Start is set only the first time.
	Start *Start `json:"start,omitempty"`
}

// ClockSlack is how far a guest's clock may be from the host's before it is corrected.
const ClockSlack = 250 * time.Millisecond

// Start makes a sandbox of a guest that has booted.
type Start struct {
	Name string `json:"name"`
	// Files are the contents, by path, of Boot.Unwritten.
	Files  map[string]string `json:"files"`
	Mounts []Mount           `json:"mounts,omitempty"`
	Pids   int64             `json:"pids"`
}

// The descriptors that the agent inherits in a guest.
const (
	LinkFD = 3 + iota
	// CgroupFD is the cgroup of its commands, and OOMCounterFD that cgroup's memory.events.
	CgroupFD
	OOMCounterFD
	// ReadyFD is a pipe, to which it writes once it has nothing left to do but wait.
	ReadyFD
)
