// Command fanout runs a job in each of 50 sandboxes at once.
//
//	go run ./examples/fanout
//
// It uses the daemon at PADDOCK_URL with PADDOCK_KEY, or else the user's own.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/paddock-sandbox/paddock/client"
)

func main() {
	jobs := flag.Int("n", 50, "how many sandboxes")
	flag.Parse()
	if err := run(*jobs); err != nil {
		fmt.Fprintln(os.Stderr, "fanout:", err)
		os.Exit(1)
	}
}

func run(jobs int) error {
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt)
	defer stop()
	c, err := client.New(client.Config{})
	if err != nil {
		return err
	}
	defer c.Close()

	began := time.Now()
	group, ctx := errgroup.WithContext(ctx)
	for n := 1; n <= jobs; n++ {
		group.Go(func() error { return job(ctx, c, n) })
	}
	if err := group.Wait(); err != nil {
		return err
	}
	fmt.Printf("%d jobs in %v\n", jobs, time.Since(began).Round(time.Millisecond))
	return nil
}

func job(ctx context.Context, c *client.Client, n int) (err error) {
	s, err := create(ctx, c)
	if err != nil {
		return err
	}
	defer func() {
		_, removeErr := c.Discard(context.WithoutCancel(ctx), s.ID)
		err = errors.Join(err, removeErr)
	}()
	if _, err := c.WriteFile(ctx, s.ID, "job.sh", strings.NewReader(`echo $(($1 * $1))`), 0); err != nil {
		return err
	}
	result, err := c.Exec(ctx, s.ID, client.ExecRequest{Command: client.Command{Argv: []string{"sh", "job.sh", fmt.Sprint(n)}, TimeoutSeconds: 30}})
	if err != nil {
		return err
	} else if result.ExitCode != 0 {
		return fmt.Errorf("job %d exited with %d: %q", n, result.ExitCode, result.Stderr)
	}
	fmt.Printf("job %d in %s: %q\n", n, s.ID, result.Stdout)
	return nil
}

// create tries again for as long as the host or the project has no room.
func create(ctx context.Context, c *client.Client) (client.Sandbox, error) {
	for {
		// If this program dies, the idle clock removes the sandbox.
		s, err := c.Create(ctx, client.CreateRequest{TTLSeconds: 60, Metadata: map[string]string{"example": "fanout"}})
		wait, again := client.RetryAfter(err)
		if !again {
			return s, err
		}
		select {
		case <-time.After(wait):
		case <-ctx.Done():
			return s, err
		}
	}
}
