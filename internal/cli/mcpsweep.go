package cli

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/errgroup"
)

// sweepFlag makes paddock mcp a sweeper.
const sweepFlag = "sweep"

const (
	sweepsAtOnce  = 8
	sweepPatience = time.Hour
)

// sweeper is a second process, which removes the sandboxes that paddock mcp leaves.
// Clients kill their servers a moment after hanging up, sooner than a save may take.
// A short idle clock would do the same, but would also run out while a laptop slept.
type sweeper struct {
	mu   sync.Mutex
	pipe io.WriteCloser
	left leftovers
}

// leftovers are sent whole at each change. The last to arrive before the pipe closes counts.
type leftovers struct {
	// Checkout is where held work goes.
	Checkout string
	IDs      []string
}

func startSweeper(checkout string) (*sweeper, error) {
	self, err := os.Executable()
	if err != nil {
		return nil, err
	}
	// It has none of our output, since a client may wait for that to close.
	cmd := exec.Command(self, "mcp", "--"+sweepFlag) //nolint:noctx // It outlives us.
	cmd.SysProcAttr = detached()
	pipe, err := cmd.StdinPipe()
	if err == nil {
		err = cmd.Start()
	}
	if err != nil {
		return nil, fmt.Errorf("start the process that removes sandboxes if this one is killed: %w", err)
	}
	go cmd.Wait() //nolint:errcheck // This only reaps it.
	return &sweeper{pipe: pipe, left: leftovers{Checkout: checkout}}, nil
}

func (s *sweeper) add(id string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.left.IDs = append(s.left.IDs, id)
	if json.NewEncoder(s.pipe).Encode(s.left) != nil {
		notice("the process that tidies up has gone, so if this one is killed, sandbox %s is left to its clocks", id)
	}
}

func (s *sweeper) forget(id string) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.left.IDs = slices.DeleteFunc(s.left.IDs, func(other string) bool { return other == id })
	_ = json.NewEncoder(s.pipe).Encode(s.left) // one that has gone has forgotten
}

func (s *sweeper) close() { s.pipe.Close() }

// sweep is the whole life of a sweeper. Nobody hears of a failure, after which a sandbox still has its clocks.
func (a *app) sweep(ctx context.Context, pipe io.Reader) error {
	catchSignals() // whoever signals every paddock means the server, whose end ends this too
	var left leftovers
	for messages := json.NewDecoder(pipe); ; {
		var next leftovers
		if messages.Decode(&next) != nil {
			break
		}
		left = next
	}
	ctx, cancel := context.WithTimeout(ctx, sweepPatience)
	defer cancel()
	a.uploaded = left.Checkout
	var removals errgroup.Group
	removals.SetLimit(sweepsAtOnce)
	for _, id := range left.IDs {
		removals.Go(func() error {
			_, err := a.removeOrCollect(ctx, id)
			return err
		})
	}
	return removals.Wait()
}
