package main

import (
	"context"
	"errors"
	"net"
	"net/http"
	"os/exec"
	"strings"
	"sync"
	"syscall"

	"github.com/paddock-sandbox/paddock/internal/testenv/cluster"
)

// enforcer is the one component that tests may stop and start.
type enforcer struct {
	supervisor

	mu sync.Mutex
	// stop is nil while it does not run. It returns when the process has ended.
	stop func()
}

func (sv supervisor) serveEnforcer(ctx context.Context) error {
	e := &enforcer{supervisor: sv}
	if err := e.set(ctx, !sv.NoEnforcer); err != nil {
		return err
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "unix", cluster.ControlSocket)
	if err != nil {
		return err
	}
	mux := http.NewServeMux()
	for verb, on := range map[string]bool{"start": true, "stop": false} {
		mux.HandleFunc("POST /enforcer/"+verb, func(w http.ResponseWriter, _ *http.Request) {
			if err := e.set(ctx, on); err != nil {
				http.Error(w, err.Error(), http.StatusInternalServerError)
			}
		})
	}
	go func() { sv.fail(http.Serve(listener, mux)) }()
	return nil
}

func (e *enforcer) set(ctx context.Context, on bool) error {
	e.mu.Lock()
	defer e.mu.Unlock()
	if on && e.stop == nil {
		if err := e.startLocked(ctx); err != nil {
			return err
		}
	} else if !on && e.stop != nil {
		e.stop()
		e.stop = nil
	}
	// kube-router gives every pod a chain, all in one step, and the DNS pod is always there.
	return await(ctx, "the enforcer", func(ctx context.Context) error {
		rules, err := output(exec.CommandContext(ctx, "iptables", "--list-rules"))
		if err == nil && strings.Contains(rules, "KUBE-POD-FW-") != on {
			return errors.New("the firewall has not changed:\n" + e.tail("enforcer"))
		}
		return err
	})
}

func (e *enforcer) startLocked(ctx context.Context) error {
	ctx, cancel := context.WithCancel(ctx)
	cmd := exec.CommandContext(ctx, "enforcer", "--kubeconfig=admin.conf", "--hostname-override="+cluster.NodeName, "--service-cluster-ip-range="+cluster.ServiceCIDR)
	cmd.Cancel, cmd.WaitDelay = func() error { return cmd.Process.Signal(syscall.SIGTERM) }, patience
	if err := e.spawn("enforcer", cmd); err != nil {
		cancel()
		return err
	}
	done := make(chan struct{})
	go func() {
		defer close(done)
		if err := cmd.Wait(); ctx.Err() == nil {
			e.ended("enforcer", err)
		}
	}()
	e.stop = func() {
		cancel()
		<-done
	}
	return nil
}
