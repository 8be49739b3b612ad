// Package oci provides the gvisor and container boundaries. Both run an OCI
// runtime in a jail that has a single host id, with or without root, so that
// there is one path to test.
package oci

import (
	"context"
	"encoding/json"
	"io/fs"
	"os"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/paddock-sandbox/paddock/internal/cgroup"
	"github.com/paddock-sandbox/paddock/internal/driver"
	"github.com/paddock-sandbox/paddock/internal/driver/leader"
	"github.com/paddock-sandbox/paddock/internal/fstree"
	"github.com/paddock-sandbox/paddock/internal/jail"
	"github.com/paddock-sandbox/paddock/internal/link"
	"github.com/paddock-sandbox/paddock/internal/rollback"
	"github.com/paddock-sandbox/paddock/internal/template"
)

// Host is what both drivers need of the machine.
type Host struct {
	// Agent is the path of paddock-agent.
	Agent   string
	Cgroups cgroup.Hierarchy
}

const cgroupFix = "give the daemon a cgroup of its own: run it as root, or on a systemd host as " +
	"`systemd-run --user -p Delegate=yes paddockd`"

func (h Host) probe() error {
	if err := leader.NeedProgram(h.Agent); err != nil {
		return err
	}
	return jail.Probe()
}

// Destroy implements driver.Driver.
func (Host) Destroy(ctx context.Context, dir string) error { return leader.Destroy(ctx, dir) }

// Paths in the jail.
const (
	bundleDir    = jail.Stage
	rootDir      = jail.Stage + "/root"
	stateDir     = jail.Stage + "/state"
	agentInside  = template.Agent
	agentOutside = rootDir + agentInside
)

// launch is an instance being described. A driver adds its own parts to what
// newLaunch fills in, and then starts it.
type launch struct {
	host   Host
	dir    string
	owner  fstree.Owner
	limits cgroup.Limits
	group  cgroup.Group
	plan   jail.Plan
	config specs.Spec
	setup  link.Setup
	// doorbell is the descriptor on which the runtime passes the doorbell on.
	doorbell int
}

func (l *launch) addEntry(name string, mode fs.FileMode, content string) {
	l.plan.Entries = append(l.plan.Entries, template.Entry{Path: name, Mode: mode, Content: content})
}

// stage shows a host path to the runtime at name.
func (l *launch) stage(source, name string, mode fs.FileMode, writable bool) {
	l.addEntry(name, mode|0o755, "")
	l.plan.Binds = append(l.plan.Binds, jail.Bind{Source: source, Target: name, Writable: writable})
}

// ownedDir makes a directory on the host that the sandbox can write.
func (l *launch) ownedDir(dir string, mode fs.FileMode) error {
	if err := mkdirExact(dir, mode); err != nil {
		return err
	}
	return fstree.Give(dir, l.owner)
}

func (l *launch) start(ctx context.Context) (*leader.Leader, error) {
	config, err := json.Marshal(l.config)
	if err != nil {
		return nil, err
	}
	l.addEntry(bundleDir+"/config.json", 0o644, string(config))

	handle := leader.Handle{Cgroup: l.group}
	if err := handle.Save(l.dir); err != nil {
		return nil, err
	}
	if err := rollback.Checkpoint(ctx, "cgroup"); err != nil {
		return nil, err
	}
	if err := l.group.Create(l.limits); err != nil {
		return nil, err
	}
	files, err := leader.OpenFiles(l.dir)
	if err != nil {
		return nil, err
	}
	defer files.Close()
	if err := rollback.Checkpoint(ctx, "launch"); err != nil {
		return nil, err
	}
	c := jail.Config{Helper: l.host.Agent, Owner: l.owner, Group: l.group, Started: func(pid int) error {
		if err := rollback.Checkpoint(ctx, "record the process"); err != nil {
			return err
		}
		return handle.SaveStarted(l.dir, pid)
	}}
	c.Files[0], c.Files[1], c.Files[2] = files.Null, files.Log, files.Log
	c.Files[l.doorbell] = files.Doorbell
	if fd := l.setup.OOMCounter; fd != 0 {
		if c.Files[fd], err = os.Open(l.group.OOMCounter()); err != nil {
			return nil, err
		}
		defer c.Files[fd].Close()
	}
	if err := jail.Start(c, l.plan); err != nil {
		return nil, err
	}
	return leader.Find(l.dir)
}

var (
	_ driver.Driver   = (*GVisor)(nil)
	_ driver.Driver   = (*Container)(nil)
	_ driver.Restorer = (*GVisor)(nil)
	_ driver.Freezer  = (*sentry)(nil)
)
