// Command testcluster runs a real one-node Kubernetes cluster for tests. The cluster has namespaces of its own,
// with no link to the machine's network, and cgroups beneath its caller's.
package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"os/signal"
	"runtime"
	"syscall"

	"github.com/spf13/cobra"

	"github.com/paddock-sandbox/paddock/internal/testenv/cluster"
)

// self still names this program after go run has deleted it.
const self = "/proc/self/exe"

var endSignals = []os.Signal{syscall.SIGINT, syscall.SIGTERM, syscall.SIGHUP}

// Namespaces and the signal at a parent's death belong to a thread.
func init() { runtime.LockOSThread() }

// exitStatus is that of the user's command, which has said what went wrong.
type exitStatus int

func (e exitStatus) Error() string { return fmt.Sprintf("exit status %d", int(e)) }

func main() {
	err := newRoot().Execute()
	if status, ok := err.(exitStatus); ok { //nolint:errorlint // if it is joined with another error, that must be shown
		os.Exit(int(status))
	} else if err != nil {
		fmt.Fprintln(os.Stderr, "testcluster:", err)
		os.Exit(1)
	}
}

func newRoot() *cobra.Command {
	root := &cobra.Command{Use: "testcluster", Short: "Run a one-node Kubernetes cluster for tests", SilenceErrors: true, SilenceUsage: true}
	root.CompletionOptions.DisableDefaultCmd = true
	dir := root.PersistentFlags().String("state", os.Getenv("PADDOCK_CLUSTER_STATE"),
		"the cluster's directory, which up makes and down deletes ($PADDOCK_CLUSTER_STATE)")
	var f features
	add := func(use, short string, args cobra.PositionalArgs, run func(context.Context, []string) error) *cobra.Command {
		cmd := &cobra.Command{Use: use, Short: short, Hidden: short == "", Args: args,
			RunE: func(cmd *cobra.Command, args []string) error { return run(cmd.Context(), args) }}
		cmd.Flags().SetInterspersed(false)
		root.AddCommand(cmd)
		return cmd
	}
	loaded := func(run func(context.Context, *state, []string) error) func(context.Context, []string) error {
		return func(ctx context.Context, args []string) error {
			s, err := load(*dir)
			if err != nil {
				return err
			}
			return run(ctx, s, args)
		}
	}

	installCmd := add("install", "Get the cluster's programs into $PADDOCK_CLUSTER_TOOLS", cobra.NoArgs,
		func(ctx context.Context, _ []string) error { return install(ctx, f.GVisor) })
	installCmd.Flags().BoolVar(&f.GVisor, "gvisor", false, "also build gVisor's shim for containerd")
	f.addFlags(add("up", "Start a cluster and leave it running", cobra.NoArgs, func(ctx context.Context, _ []string) error {
		ctx, stop := signal.NotifyContext(ctx, endSignals...)
		defer stop()
		_, err := up(ctx, *dir, f, false)
		return err
	}))
	f.addFlags(add("run -- COMMAND...", "Start a cluster, run a command in it, and remove it", cobra.MinimumNArgs(1),
		func(ctx context.Context, args []string) error { return runOnce(ctx, *dir, f, args) }))
	add("down", "End a cluster and delete all that it made", cobra.NoArgs, func(ctx context.Context, args []string) error {
		if _, err := os.Stat(*dir); *dir != "" && errors.Is(err, os.ErrNotExist) {
			return nil
		}
		return loaded(func(_ context.Context, s *state, _ []string) error { return s.down() })(ctx, args)
	})
	add("exec -- COMMAND...", "Run a command in a cluster's namespaces", cobra.MinimumNArgs(1), loaded(enter))
	add("enforcer start|stop", "Enforce NetworkPolicies, or ignore them", cobra.MatchAll(cobra.ExactArgs(1), cobra.OnlyValidArgs),
		loaded(func(ctx context.Context, s *state, args []string) error {
			if s.NoNode {
				return errors.New("a cluster with no node has no enforcer; start one without --no-node")
			}
			if err := s.running(); err != nil {
				return err
			}
			return cluster.SetEnforcer(ctx, fmt.Sprintf("/proc/%d/root%s", s.PID, cluster.ControlSocket), args[0] == "start")
		})).ValidArgs = []string{"start", "stop"}

	add("init", "", cobra.NoArgs, loaded(beInit))
	add("supervise", "", cobra.NoArgs, loaded(supervise))
	add("kubelet", "", cobra.ArbitraryArgs, loaded(beKubelet))
	return root
}

// runOnce leaves nothing behind. If it is killed outright the cluster ends too, and down removes the rest.
func runOnce(ctx context.Context, dir string, f features, args []string) (err error) {
	if dir == "" {
		if dir, err = os.MkdirTemp("", "paddock-cluster-"); err != nil {
			return err
		}
		defer func() { _ = os.Remove(dir) }() // it is still there only if up refused to begin
	}
	ctx, stop := signal.NotifyContext(ctx, endSignals...)
	defer stop()
	s, err := up(ctx, dir, f, true)
	if err != nil {
		return err
	}
	// Another process enters, since this one could not remove cgroups that it is in.
	cmd := exec.CommandContext(ctx, self, append([]string{"exec", "--state", s.Dir, "--"}, args...)...)
	cmd.Stdin, cmd.Stdout, cmd.Stderr = os.Stdin, os.Stdout, os.Stderr
	cmd.Env = append(os.Environ(), "PADDOCK_CLUSTER_ALONE=true")
	cmd.Cancel, cmd.WaitDelay = func() error { return cmd.Process.Signal(syscall.SIGTERM) }, gracePeriod
	err = statusOf(cmd.Run())
	if s.running() != nil {
		err = errors.Join(err, fmt.Errorf("the cluster ended early:\n%s", s.tail("init")))
	}
	if downErr := s.down(); downErr != nil {
		return errors.Join(err, downErr)
	}
	return err
}

// statusOf turns a command's failure into the status that a shell would give.
func statusOf(err error) error {
	exit, ok := errors.AsType[*exec.ExitError](err)
	if !ok {
		return err
	}
	if status := exit.Sys().(syscall.WaitStatus); status.Signaled() {
		return exitStatus(128 + int(status.Signal()))
	}
	return exitStatus(exit.ExitCode())
}
