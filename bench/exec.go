package main

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"
	"text/tabwriter"
	"time"

	"github.com/paddock-sandbox/paddock/client"
	"github.com/paddock-sandbox/paddock/internal/home"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

func benchExec(ctx context.Context, bin, dir string, rounds int) error {
	if _, err := exec.LookPath("podman"); err != nil || os.Geteuid() != 0 {
		fmt.Println("exec is not measured: that needs podman, and root to run it with no set-up")
		return nil //nolint:nilerr // It has been reported.
	}
	fmt.Printf("Running true in a live sandbox, over TCP with a key and a new connection each time: medians of %d turns each\n\n", rounds)
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "BOUNDARY\tRUNTIME\tPADDOCK\tPODMAN EXEC\tFASTER BY\tTARGET")
	for _, m := range matches(bin) {
		name := m.runtimeName()
		var err error
		if m.runtime, err = exec.LookPath(m.runtime); err != nil {
			fmt.Fprintf(table, "%s\t%s\tnot installed\n", m.boundary, name)
			continue
		}
		ours, theirs, err := m.playExec(ctx, bin, dir, rounds)
		if err != nil {
			return fmt.Errorf("exec on %s: %w", name, err)
		}
		ratio := float64(theirs) / float64(ours)
		fmt.Fprintf(table, "%s\t%s\t%.1f ms\t%.1f ms\t%.1fx\t5x: %s\n", m.boundary, name, ms(ours), ms(theirs), ratio, verdict(ratio >= 5))
	}
	return table.Flush()
}

func (m match) playExec(ctx context.Context, bin, dir string, rounds int) (ours, theirs time.Duration, err error) {
	c, stop, err := m.serve(ctx, bin, dir)
	if err != nil {
		return 0, 0, err
	}
	defer func() { err = errors.Join(err, stop()) }()
	s, err := c.Create(ctx, client.CreateRequest{Boundary: m.boundary, Trusted: true})
	if err != nil {
		return 0, 0, err
	}
	defer func() {
		_, removeErr := c.Discard(context.WithoutCancel(ctx), s.ID)
		err = errors.Join(err, removeErr)
	}()
	peer, err := m.startPodman(ctx, dir)
	if err != nil {
		return 0, 0, err
	}
	defer func() { err = errors.Join(err, peer.stop()) }()

	var all [2][]time.Duration
	for range warmUp + rounds {
		c.Close()
		began := time.Now()
		result, err := c.Exec(ctx, s.ID, client.ExecRequest{Command: client.Command{Argv: []string{"true"}}})
		if ours = time.Since(began); err != nil || result.ExitCode != 0 {
			return 0, 0, cmp.Or(err, fmt.Errorf("true failed: %+v", result))
		}
		if theirs, err = peer.timeExec(); err != nil {
			return 0, 0, err
		}
		all[0], all[1] = append(all[0], ours), append(all[1], theirs)
	}
	return median(all[0][warmUp:]), median(all[1][warmUp:]), nil
}

// serve starts a daemon on TCP, and returns a client that has a key.
func (m match) serve(ctx context.Context, bin, dir string) (_ *client.Client, stop func() error, err error) {
	ready, readyWriter, err := os.Pipe()
	if err != nil {
		return nil, nil, err
	}
	defer ready.Close()
	daemon := exec.CommandContext(context.WithoutCancel(ctx), filepath.Join(bin, "paddockd"), "--listen", "127.0.0.1:0", "--ready-fd", "3")
	daemon.Env, daemon.ExtraFiles, daemon.SysProcAttr = m.environment(dir), []*os.File{readyWriter}, &syscall.SysProcAttr{Setpgid: true}
	err = daemon.Start()
	if readyWriter.Close(); err != nil {
		return nil, nil, err
	}
	if said, _ := io.ReadAll(ready); string(said) != home.Ready { // silence is a failure too
		return nil, nil, errors.Join(fmt.Errorf("start the daemon: %s", said), daemon.Wait())
	}
	end := func() error { return errors.Join(daemon.Process.Signal(syscall.SIGTERM), daemon.Wait()) }
	own, err := client.New(client.Config{Home: filepath.Join(dir, "home"), NoStart: true})
	if err != nil {
		return nil, nil, errors.Join(err, end())
	}
	defer own.Close()
	d, err := own.Daemon(ctx)
	key, keyErr := own.CreateKey(ctx, client.KeyRequest{Name: "bench-" + sandbox.NewID(), Grants: []string{"trusted"}})
	c, clientErr := client.New(client.Config{URL: d.URL, Key: key.Secret})
	if err := errors.Join(err, keyErr, clientErr); err != nil {
		return nil, nil, errors.Join(err, end())
	}
	return c, end, nil
}
