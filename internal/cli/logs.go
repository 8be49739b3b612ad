package cli

import (
	"context"
	"errors"
	"io"
	"os"
	"strings"

	"github.com/spf13/cobra"
	"golang.org/x/sync/errgroup"

	"github.com/paddock-sandbox/paddock/client"
)

// commandLog is an element of the JSON of logs.
type commandLog struct {
	client.Process
	Stdout       string `json:"stdout"`
	Stderr       string `json:"stderr"`
	DroppedBytes int64  `json:"dropped_bytes"`
}

func (a *app) logs() *cobra.Command {
	var follow bool
	cmd := &cobra.Command{
		Use:   "logs ID [PROC]",
		Short: "Print the recent output of a sandbox's commands, or of one",
		Example: `  paddock logs fix-login
  paddock logs fix-login 3 --follow`,
		Args: takes(1, 2), ValidArgsFunction: completeArgs(sandboxNames, processNumbers),
		RunE: a.does(func(ctx context.Context, args []string) error {
			if follow && a.json {
				return errors.New("--follow has no end for --json to wait for; leave out one, or use paddock attach --json")
			}
			logs, err := a.chooseLogs(ctx, args)
			if err != nil {
				return err
			}
			var following errgroup.Group
			for i := range logs {
				read := func() error { return a.readLog(ctx, args[0], &logs[i], follow, len(logs) > 1) }
				if follow && logs[i].Running {
					following.Go(read)
				} else if err := read(); err != nil {
					return err
				}
			}
			if err := following.Wait(); err != nil {
				return err
			}
			return report(a, logs)
		}),
	}
	cmd.Flags().BoolVarP(&follow, "follow", "f", false, "go on until the running commands have exited")
	return cmd
}

func (a *app) chooseLogs(ctx context.Context, args []string) ([]commandLog, error) {
	if len(args) == 2 {
		process, err := parseProcess(args[1])
		return []commandLog{{Process: client.Process{ID: process}}}, err
	}
	list, err := a.Processes(ctx, args[0])
	logs := make([]commandLog, len(list))
	for i, p := range list {
		logs[i].Process = p
	}
	return logs, err
}

// readLog prints a command's output, or for JSON collects it in log.
func (a *app) readLog(ctx context.Context, id string, log *commandLog, follow, titled bool) error {
	open := a.Replay
	if follow {
		open = a.Follow
	}
	stream, err := open(ctx, id, log.ID)
	if err != nil {
		return err
	}
	defer stream.Close()
	log.Process = stream.Process
	outputs := map[client.StreamID]io.Writer{client.Stdout: os.Stdout, client.Stderr: os.Stderr}
	var stdout, stderr strings.Builder
	if a.json {
		outputs[client.Stdout], outputs[client.Stderr] = &stdout, &stderr
	}
	for {
		event, err := stream.Next()
		if titled && !a.json && err == nil && event.Exit == nil {
			notice("process %d: %s", log.ID, log.Command)
			titled = false
		}
		switch {
		case errors.Is(err, io.EOF):
			log.Stdout, log.Stderr = stdout.String(), stderr.String()
			return nil
		case event.DroppedBytes > 0:
			log.DroppedBytes += event.DroppedBytes
			noticeDropped(event.DroppedBytes)
		case outputs[event.Stream] != nil:
			_, err = outputs[event.Stream].Write(event.Data)
		}
		if err != nil {
			return err
		}
	}
}
