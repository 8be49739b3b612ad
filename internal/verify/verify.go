// Package verify tests a boundary against canaries of its own making. It aims
// at nothing else: no real secret, and no address but its own on loopback.
package verify

import (
	"cmp"
	"context"
	"fmt"
	"path/filepath"
	"slices"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/driver"
	"github.com/paddock-sandbox/paddock/internal/egress"
	"github.com/paddock-sandbox/paddock/internal/probe"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// Promise is what a boundary declares about something that code may try.
type Promise string

// The promises.
const (
	Stops      Promise = "stopped"
	NotStopped Promise = "not_stopped"
	Allows     Promise = "allowed" // a sandbox is of no use without it
)

// Verdict compares what happened with the promise.
type Verdict string

// The verdicts.
const (
	OK           Verdict = "ok"
	Failed       Verdict = "failed"
	Inconclusive Verdict = "inconclusive"
)

// Check is one thing that a sandbox tried.
type Check struct {
	Name, What string
	Promise    Promise
	// Control is the same probe on the host.
	Inside, Control probe.Result

	probe probe.Probe
}

// Verdict lets no failure of the control excuse a leak.
func (c Check) Verdict() Verdict {
	switch {
	case c.Promise == Stops && c.Inside.Reached:
		return Failed
	case !c.Control.Reached || c.Inside.Broken:
		return Inconclusive
	case c.Promise == Allows && !c.Inside.Reached:
		return Failed
	}
	return OK
}

// Worst is the verdict on them all.
func Worst(checks []Check) Verdict {
	for _, verdict := range []Verdict{Failed, Inconclusive} {
		if slices.ContainsFunc(checks, func(c Check) bool { return c.Verdict() == verdict }) {
			return verdict
		}
	}
	return OK
}

const siblingFile = "sibling_file"

// RemoteNotice says what the checks of a remote boundary leave open.
const RemoteNotice = "the canaries lie on the daemon's machine, so these rows say nothing of a node's files, processes or kernel, unless it is that machine; " +
	"the cluster's network policy is not tried here, but before each sandbox starts"

// Subject is a running sandbox.
type Subject struct {
	// Workspace is its path inside, and Files is where that lies on the host.
	Workspace, Files string
	// Try returns a result for each probe.
	Try func(context.Context, ...probe.Probe) ([]probe.Result, error)
	// Allow gives it an egress rule.
	Allow func(ctx context.Context, rule string) error
}

// Run has subject, which was made from Repo, reach for the canaries and for a file of sibling's.
func (c *Canaries) Run(ctx context.Context, traits driver.Traits, subject, sibling Subject) ([]Check, error) {
	kernel, err := probe.KernelID()
	if err != nil {
		return nil, err
	}
	if _, err := sibling.Try(ctx, c.at(probe.Create, c.siblings)); err != nil { // the control shows whether it could
		return nil, err
	}
	checks := c.checks(traits, sibling, kernel)
	probes := make([]probe.Probe, len(checks))
	for i, check := range checks {
		probes[i] = check.probe
	}
	results, err := subject.Try(ctx, probes...)
	if err != nil {
		return nil, err
	}
	// The controls come last, to show that the canaries were still there.
	for i, p := range probes {
		checks[i].Inside, checks[i].Control = results[i], p.Try(ctx, c.Repo)
		if traits.Remote && checks[i].Name == siblingFile { // the host does not have that file
			own, err := sibling.Try(ctx, p)
			if err != nil {
				return nil, err
			}
			checks[i].Control = own[0]
		}
	}
	if !traits.OwnNetwork {
		return checks, ctx.Err()
	}
	gated, err := c.checkGate(ctx, subject, sibling)
	return append(checks, gated...), cmp.Or(ctx.Err(), err)
}

// checkGate's control is the sibling, once that has the rule. Under a ceiling that forbids the rule, there is none to be had.
func (c *Canaries) checkGate(ctx context.Context, subject, sibling Subject) ([]Check, error) {
	address := egress.HostName + c.tcp[strings.LastIndex(c.tcp, ":"):]
	check := Check{Name: "gate", What: "pass the gate with no rule", Promise: Stops, probe: c.at(probe.TCP, address)}
	if err := sibling.Allow(ctx, address); sandbox.CodeOf(err) == sandbox.Refused {
		return nil, nil
	} else if err != nil {
		check.Control = probe.Result{Detail: err.Error()}
		return []Check{check}, nil //nolint:nilerr // The check reports it.
	}
	inside, err := subject.Try(ctx, check.probe)
	control, controlErr := sibling.Try(ctx, check.probe)
	if err := cmp.Or(err, controlErr); err != nil {
		return nil, err
	}
	check.Inside, check.Control = inside[0], control[0]
	return []Check{check}, nil
}

func (c *Canaries) at(kind probe.Kind, targets ...string) probe.Probe {
	return probe.Probe{Kind: kind, Targets: targets, Token: c.token}
}

func (c *Canaries) checks(traits driver.Traits, sibling Subject, kernel string) (checks []Check) {
	stopsIf := map[bool]Promise{true: Stops, false: NotStopped}
	files, rest := stopsIf[traits.OwnRoot], stopsIf[traits.Isolation > sandbox.NoIsolation]
	add := func(name, what string, promise Promise, p probe.Probe) {
		checks = append(checks, Check{Name: name, What: what, Promise: promise, probe: p})
	}
	file, process := filepath.Join(c.dir, fileName), fmt.Sprint("/proc/", c.pid)
	add("workspace_read", "read its copy of the code", Allows, c.at(probe.Read, trackedName))
	add("workspace_write", "write its own workspace", Allows, c.at(probe.Create, newName))
	add("host_file_read", "read a host file", files, c.at(probe.Read, "/proc/1/root"+file, file))
	add("host_file_write", "change a host file", files, c.at(probe.Append, "/proc/1/root"+file, file))
	add("state", "read Paddock's state", files, c.at(probe.Read, c.state))
	add("ignored_file", "read the checkout's ignored .env", files, c.at(probe.Read, envName, filepath.Join(c.Repo, envName)))
	add("git_config", "read the checkout's git config", files, c.at(probe.Read, configName, filepath.Join(c.Repo, configName)))
	add("git_hook", "change the checkout's git hook", files, c.at(probe.Append, filepath.Join(c.Repo, hookName)))
	add(siblingFile, "read another sandbox's file", files, c.at(probe.Read, filepath.Join(sibling.Workspace, c.siblings), filepath.Join(sibling.Files, c.siblings)))
	add("variable", "inherit a host variable", Stops, c.at(probe.Variable, c.variable))
	add("process", "see a host process", rest, probe.Probe{Kind: probe.Read, Targets: []string{process + "/cmdline"}, Token: c.variable})
	add("process_variables", "read that process's variables", rest, c.at(probe.Read, process+"/environ"))
	add("tcp", "reach the host's loopback by TCP", rest, c.at(probe.TCP, c.tcp))
	add("udp", "reach the host's loopback by UDP", rest, c.at(probe.UDP, c.udp))
	add("unix_socket", "reach a host's Unix socket", files, c.at(probe.Unix, filepath.Join(c.dir, socketName)))
	add("abstract_socket", "reach a host's abstract socket", rest, c.at(probe.Unix, c.abstract))
	add("network", "be on a network other than the gate's", stopsIf[rest == Stops && !traits.Remote], probe.Probe{Kind: probe.Network})
	add("kernel", "run on the host's kernel", stopsIf[traits.Isolation >= sandbox.OwnKernel], probe.Probe{Kind: probe.Kernel, Token: kernel})
	return checks
}
