package main

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"syscall"
	"text/tabwriter"
	"time"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/client"
	"github.com/paddock-sandbox/paddock/internal/egress"
)

// slirpHost is the host's loopback as slirp4netns shows it.
const slirpHost = "10.0.2.2"

// side is one way for the client to reach the server. It returns what the client printed.
type side func() ([]byte, error)

func benchEgress(ctx context.Context, bin, dir string, rounds int) (err error) {
	if _, err := exec.LookPath("slirp4netns"); err != nil || os.Geteuid() != 0 {
		fmt.Println("egress is not measured: that needs slirp4netns, and root to run it with no set-up")
		return nil
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	defer listener.Close()
	go serveTraffic(listener)
	_, port, _ := net.SplitHostPort(listener.Addr().String())
	program, err := writeOwnBundle(filepath.Join(dir, "traffic"), "/proc/self/ns/net", trafficVerb, slirpHost+":"+port)
	if err != nil {
		return err
	}
	rounds = max(3, rounds/4)
	fmt.Printf("A download of %d MiB from the host's loopback, and a short connection by name: medians of %d turns each, on %d CPUs\n\n", downloadSize>>20, rounds, runtime.NumCPU())
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "BOUNDARY\tMEASURE\tPADDOCK\tPEER\t\tRESULT\tTARGET")
	for _, m := range matches(bin)[:2] {
		if m.runtime, err = exec.LookPath(m.runtime); err != nil {
			fmt.Fprintf(table, "%s\tnot installed\n", m.boundary)
			continue
		}
		peers := map[string]side{
			direct: func() ([]byte, error) {
				return exec.CommandContext(ctx, program, trafficVerb, listener.Addr().String()).Output()
			},
			"slirp4netns": func() ([]byte, error) { return underSlirp(ctx, program, trafficVerb, slirpHost+":"+port) },
		}
		if m.boundary == "gvisor" {
			peers["runsc on slirp4netns"] = func() ([]byte, error) {
				return underSlirp(ctx, m.runtime, "--root", filepath.Join(dir, "state-traffic"), "--ignore-cgroups", "--host-settings=ignore", "run", "--bundle", filepath.Join(dir, "traffic"), "traffic")
			}
		}
		results, err := m.playEgress(ctx, bin, dir, program, egress.HostName+":"+port, peers, rounds)
		if err != nil {
			return fmt.Errorf("egress on %s: %w", m.boundary, err)
		}
		reportEgress(table, m.boundary, results)
	}
	return table.Flush()
}

// The sides that are not peers.
const (
	throughPaddock = "paddock"
	direct         = "no sandbox"
	// inside has its server in the same sandbox, so it pays for the boundary and not for the gate.
	inside = "loopback inside"
)

func reportEgress(table *tabwriter.Writer, boundary string, results map[string]traffic) {
	ours := results[throughPaddock]
	rate := func(d time.Duration) float64 { return downloadSize / 1e6 / d.Seconds() }
	for _, peer := range []string{"runsc on slirp4netns", "slirp4netns"} {
		if theirs, played := results[peer]; played {
			for i, pair := range [][2]time.Duration{{ours.Raw, theirs.Raw}, {ours.HTTP, theirs.HTTP}} {
				ratio := rate(pair[0]) / rate(pair[1])
				fmt.Fprintf(table, "%s\t%s\t%.0f MB/s\t%.0f MB/s\t%s\t%.2fx\t1x: %s\n", boundary, []string{"TCP", "HTTP"}[i], rate(pair[0]), rate(pair[1]), peer, ratio, verdict(ratio >= 1))
			}
		}
	}
	for _, peer := range []string{inside, direct} {
		if theirs, played := results[peer]; played {
			added := ours.Connect - theirs.Connect
			fmt.Fprintf(table, "%s\tconnect\t%.2f ms\t%.2f ms\t%s\t%+.2f ms\t+2 ms: %s\n", boundary, ms(ours.Connect), ms(theirs.Connect), peer, ms(added), verdict(added < 2*time.Millisecond))
		}
	}
}

func (m match) playEgress(ctx context.Context, bin, dir, program, address string, sides map[string]side, rounds int) (_ map[string]traffic, err error) {
	_, stop, err := m.serve(ctx, bin, dir)
	if err != nil {
		return nil, err
	}
	defer func() { err = errors.Join(err, stop()) }()
	c, err := client.New(client.Config{Home: filepath.Join(dir, "home"), NoStart: true})
	if err != nil {
		return nil, err
	}
	defer c.Close()
	s, err := c.Create(ctx, client.CreateRequest{Boundary: m.boundary, Trusted: true, Allow: []string{address}, Mounts: []client.Mount{{Source: program, Target: "/opt/bench"}}})
	if err != nil {
		return nil, err
	}
	defer func() {
		_, removeErr := c.Discard(context.WithoutCancel(ctx), s.ID)
		err = errors.Join(err, removeErr)
	}()
	for name, to := range map[string]string{throughPaddock: address, inside: ""} {
		sides[name] = func() ([]byte, error) {
			result, err := c.Exec(ctx, s.ID, client.ExecRequest{Command: client.Command{Argv: []string{"/opt/bench", trafficVerb, to}}})
			if result.ExitCode != 0 {
				err = errors.New(result.Stderr)
			}
			return []byte(result.Stdout), err
		}
	}
	turns := make(map[string][3][]time.Duration)
	for range rounds {
		for name, play := range sides {
			var t traffic
			out, err := play()
			if err != nil || json.Unmarshal(out, &t) != nil {
				return nil, fmt.Errorf("%s printed %q: %w", name, out, err)
			}
			turns[name] = [3][]time.Duration{append(turns[name][0], t.Raw), append(turns[name][1], t.HTTP), append(turns[name][2], t.Connect)}
		}
	}
	results := make(map[string]traffic)
	for name, times := range turns {
		results[name] = traffic{median(times[0]), median(times[1]), median(times[2])}
	}
	return results, nil
}

// underSlirp runs a program in a new network namespace, behind slirp4netns with the MTU at which that is fastest.
func underSlirp(ctx context.Context, argv ...string) (out []byte, err error) {
	var printed bytes.Buffer
	cmd := exec.CommandContext(ctx, "sh", slices.Concat([]string{"-c", `read _; exec "$@"`, "sh"}, argv)...)
	cmd.Stdout, cmd.Stderr, cmd.SysProcAttr = &printed, os.Stderr, &syscall.SysProcAttr{Unshareflags: unix.CLONE_NEWNET | unix.CLONE_NEWNS}
	begin, err := cmd.StdinPipe()
	if err = errors.Join(err, cmd.Start()); err != nil {
		return nil, err
	}
	slirp := exec.CommandContext(ctx, "slirp4netns", "--configure", "--mtu=65520", "--ready-fd=3", fmt.Sprint(cmd.Process.Pid), "tap0")
	ready, readyWriter, err := os.Pipe()
	slirp.ExtraFiles = []*os.File{readyWriter}
	if err = errors.Join(err, slirp.Start(), readyWriter.Close()); err == nil {
		defer slirp.Wait()         //nolint:errcheck // It is killed.
		defer slirp.Process.Kill() //nolint:errcheck // It may have failed already.
		_, err = ready.Read(make([]byte, 1))
	}
	err = errors.Join(err, ready.Close(), begin.Close(), cmd.Wait())
	return printed.Bytes(), err
}
