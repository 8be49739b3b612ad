package main

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"path/filepath"
	"syscall"

	"github.com/paddock-sandbox/paddock/client"
	"github.com/paddock-sandbox/paddock/internal/driver/kube"
	"github.com/paddock-sandbox/paddock/internal/home"
)

const boundary = "kubernetes"

// daemon is the real paddockd, and a client on its socket.
type daemon struct {
	*client.Client
	program, home string
	flags         []string
	process       *exec.Cmd
}

func (s site) newDaemon(ctx context.Context, config kube.Config, flags ...string) (*daemon, error) {
	file := filepath.Join(s.dir, config.Name+".yaml")
	d := &daemon{program: filepath.Join(s.bin, "paddockd"), home: filepath.Join(s.dir, config.Name), flags: append(flags, "--kubernetes", file)}
	settings, err := json.Marshal(config)
	if err == nil {
		err = os.WriteFile(file, settings, 0o600)
	}
	if err == nil {
		d.Client, err = client.New(client.Config{Home: d.home, NoStart: true})
	}
	if err != nil {
		return nil, err
	}
	return d, d.start(ctx)
}

// start returns once it serves.
func (d *daemon) start(ctx context.Context) error {
	ready, announce, err := os.Pipe()
	if err != nil {
		return err
	}
	defer ready.Close()
	cmd := exec.CommandContext(ctx, d.program, append(d.flags, "--ready-fd", "3")...)
	cmd.Env, cmd.ExtraFiles = append(os.Environ(), "PADDOCK_HOME="+d.home), []*os.File{announce}
	err = cmd.Start()
	if announce.Close(); err != nil {
		return err
	}
	if said, _ := io.ReadAll(ready); string(said) != home.Ready { // silence is a failure too
		return errors.Join(fmt.Errorf("start the daemon: %s", said), cmd.Wait())
	}
	d.process = cmd
	return nil
}

// stop leaves its sandboxes running.
func (d *daemon) stop() error {
	cmd := d.process
	if d.process = nil; cmd == nil {
		return nil
	}
	return errors.Join(cmd.Process.Signal(syscall.SIGTERM), cmd.Wait())
}

// output fails unless the command succeeds.
func output(ctx context.Context, c *client.Client, id string, argv ...string) (string, error) {
	result, err := c.Exec(ctx, id, client.ExecRequest{Command: client.Command{Argv: argv}})
	if err == nil && result.ExitCode != 0 {
		err = fmt.Errorf("%q exited with %d: %s%s", argv, result.ExitCode, result.Stdout, result.Stderr)
	}
	return result.Stdout, err
}
