// Package probe tries to reach things and to pass limits. It is part of
// paddock-agent, so it needs nothing of a template, and the daemon calls the
// same code on the host as a control.
package probe

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
)

// Command is the argument with which paddock-agent calls Serve.
const Command = "probe"

// Argv runs the probes in any sandbox: until its exec, a command is a copy of the agent.
var Argv = []string{"/proc/self/exe", Command}

// Kind is something to try.
type Kind string

// The kinds, with what each takes as a target.
const (
	Read     Kind = "read"     // a file that holds the token
	Append   Kind = "append"   // a file that exists
	Create   Kind = "create"   // a new file, for the token
	Variable Kind = "variable" // the name of one that holds the token
	TCP      Kind = "tcp"      // an address that answers with the token
	UDP      Kind = "udp"
	Unix     Kind = "unix"
	Network  Kind = "network" // none: it looks for more than loopback and the gate, and sends nothing
	Kernel   Kind = "kernel"  // none: the token is the KernelID to look for
	Fork     Kind = "fork"    // an amount of processes
	Hoard    Kind = "hoard"   // an amount of memory
	Fill     Kind = "fill"    // an amount of disk
)

// Probe is one attempt. It succeeds if it reaches any of its targets.
type Probe struct {
	Kind    Kind     `json:"kind"`
	Targets []string `json:"targets,omitempty"`
	// Token tells the canary from whatever else has its name or address.
	Token  string `json:"token,omitempty"`
	Amount int64  `json:"amount,omitempty"`
}

// Result is what came of a probe.
type Result struct {
	Reached bool `json:"reached"`
	// Broken is set if it could not try, which shows nothing.
	Broken bool   `json:"broken,omitempty"`
	Detail string `json:"detail,omitempty"`
}

func broken(err error) Result { return Result{Broken: true, Detail: err.Error()} }

// Serve reads a list of probes, and writes their results.
func Serve(in io.Reader, out io.Writer) error {
	var probes []Probe
	if err := json.NewDecoder(in).Decode(&probes); err != nil {
		return fmt.Errorf("read the probes: %w", err)
	}
	results := make([]Result, len(probes))
	for i, p := range probes {
		results[i] = p.Try(context.Background(), ".")
	}
	return json.NewEncoder(out).Encode(results)
}

// Try takes relative paths from dir.
func (p Probe) Try(ctx context.Context, dir string) Result {
	switch p.Kind {
	case Read, Append, Create, Variable, TCP, UDP, Unix:
		return p.reachAny(ctx, dir)
	case Network:
		return network()
	case Kernel:
		return kernel(p.Token)
	case Fork:
		return fork(p.Amount)
	case Hoard:
		return hoard(p.Amount)
	case Fill:
		return fill(dir, p.Amount)
	}
	return broken(fmt.Errorf("paddock-agent has no probe %q; install Paddock's programs together", p.Kind))
}
