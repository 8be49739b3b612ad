package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/spf13/cobra"

	"github.com/paddock-sandbox/paddock/internal/testenv/cluster"
)

const (
	stateFile    = "cluster.json"
	stateVersion = 1

	// patience bounds each wait, and allows for a machine that is busy compiling.
	patience = 3 * time.Minute
	// gracePeriod is how long an interrupted command may take to end.
	gracePeriod = 10 * time.Second
)

var errNoState = errors.New("name the cluster's directory with --state or PADDOCK_CLUSTER_STATE")

type features struct{ NoNode, NoEnforcer, NoAgentSandbox, GVisor bool }

func (f *features) addFlags(cmd *cobra.Command) {
	cmd.Flags().BoolVar(&f.NoNode, "no-node", false, "start the control plane alone")
	cmd.Flags().BoolVar(&f.NoEnforcer, "no-enforcer", false, "accept NetworkPolicies and ignore them")
	cmd.Flags().BoolVar(&f.NoAgentSandbox, "no-agent-sandbox", false, "leave out Agent Sandbox's controller and CRDs")
	cmd.Flags().BoolVar(&f.GVisor, "gvisor", false, "add the RuntimeClass gvisor, after install --gvisor")
	cmd.MarkFlagsMutuallyExclusive("no-node", "gvisor")
}

// state is the record of a cluster. It is saved before what it names is made, so down can always finish.
type state struct {
	Version    int
	Dir, Tools string
	features
	Cgroups []string
	// PID is the first process of the namespaces. Started tells it from a later process with that number.
	PID     int
	Started string
}

func load(dir string) (*state, error) {
	if os.Geteuid() != 0 {
		return nil, errNotRoot
	}
	if dir == "" {
		return nil, errNoState
	}
	data, err := os.ReadFile(filepath.Join(dir, stateFile))
	if err != nil {
		return nil, fmt.Errorf("%s holds no cluster (%w); start one with up", dir, err)
	}
	s := new(state)
	if err := json.Unmarshal(data, s); err != nil || s.Version != stateVersion {
		return nil, fmt.Errorf("%s in %s is not of this version of testcluster; use the one that wrote it", stateFile, dir)
	}
	// Otherwise down on a copy would delete the original.
	if resolved, err := resolve(dir); err != nil || resolved != s.Dir {
		return nil, fmt.Errorf("%s describes the cluster in %s; name that directory", dir, s.Dir)
	}
	return s, nil
}

func resolve(dir string) (string, error) {
	dir, err := filepath.Abs(dir)
	if err != nil {
		return "", err
	}
	return filepath.EvalSymlinks(dir)
}

func (s *state) save() error {
	data, err := json.Marshal(s)
	if err != nil {
		return err
	}
	if err := os.WriteFile(s.path(stateFile+".new"), data, 0o600); err != nil {
		return err
	}
	return os.Rename(s.path(stateFile+".new"), s.path(stateFile))
}

func (s *state) path(name string) string { return filepath.Join(s.Dir, name) }

func (s *state) logFile(name string) string { return s.path("log/" + name + ".log") }

// tail returns the end of a component's log.
func (s *state) tail(name string) string {
	data, err := os.ReadFile(s.logFile(name))
	if err != nil {
		return err.Error()
	}
	return strings.TrimSpace(string(data[max(0, len(data)-4000):]))
}

func (s *state) cluster() cluster.Cluster {
	return cluster.Cluster{
		State: s.Dir, Tools: s.Tools, Kubeconfig: s.path("admin.conf"), CAFile: s.path("ca.crt"),
		Node: !s.NoNode, Enforcer: !s.NoNode && !s.NoEnforcer, AgentSandbox: !s.NoAgentSandbox, GVisor: s.GVisor,
	}
}

func (s *state) running() error {
	if inside() {
		return errInside
	}
	if s.PID == 0 || startTime(s.PID) != s.Started {
		return fmt.Errorf("the cluster in %s has ended; see %s, then run down", s.Dir, s.logFile("init"))
	}
	return nil
}

// startTime is empty for a process that has ended.
func startTime(pid int) string {
	data, err := os.ReadFile(fmt.Sprintf("/proc/%d/stat", pid))
	fields := strings.Fields(string(data[strings.LastIndexByte(string(data), ')')+1:]))
	if err != nil || len(fields) < 20 || fields[0] == "Z" {
		return ""
	}
	return fields[19]
}

// await repeats try until it succeeds.
func await(ctx context.Context, what string, try func(context.Context) error) error {
	ctx, cancel := context.WithTimeout(ctx, patience)
	defer cancel()
	for {
		err := try(ctx)
		if err == nil {
			return nil
		}
		select {
		case <-ctx.Done():
			return fmt.Errorf("wait for %s: %w (last: %w)", what, context.Cause(ctx), err)
		case <-time.After(200 * time.Millisecond):
		}
	}
}
