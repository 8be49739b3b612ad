package assemble

import (
	"cmp"
	"path"
	"slices"
	"strconv"
	"strings"
	"time"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/image"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
	"github.com/paddock-sandbox/paddock/internal/services"
)

// setProcess says what runs in the background, by laying a service's settings over its image's.
func setProcess(boot *sandbox.Boot, c image.Config, s services.Service) (err error) {
	entrypoint, command := c.Config.Entrypoint, c.Config.Cmd
	if s.Entrypoint != nil {
		entrypoint, command = *s.Entrypoint, nil
	}
	if s.Command != nil {
		command = *s.Command
	}
	if slices.Equal(entrypoint, []string{""}) { // Docker's way to clear one
		entrypoint = nil
	}
	boot.Main, boot.MainUser, boot.MainDir = slices.Concat(entrypoint, command), s.User, path.Join("/", cmp.Or(s.Workdir, c.Config.WorkingDir))
	boot.Health = healthOf(c, s.Health)
	boot.StopSignal, err = stopSignal(cmp.Or(s.StopSignal, c.Config.StopSignal))
	return err
}

// healthOf fills in what own leaves unset from the image, and then from Docker's defaults.
func healthOf(c image.Config, own *services.Health) *sandbox.Health {
	const usualSpan, usualRetries = 30 * time.Second, 3
	h := *cmp.Or(own, new(services.Health))
	if inherited := c.Config.Healthcheck; inherited != nil {
		if len(h.Test) == 0 {
			h.Test = inherited.Test
		}
		h.Interval, h.Timeout = cmp.Or(h.Interval, inherited.Interval), cmp.Or(h.Timeout, inherited.Timeout)
		h.StartPeriod, h.Retries = cmp.Or(h.StartPeriod, inherited.StartPeriod), cmp.Or(h.Retries, inherited.Retries)
	}
	if h.Disable || len(h.Test) < 2 || h.Test[0] != "CMD" && h.Test[0] != "CMD-SHELL" {
		return nil
	}
	argv := h.Test[1:]
	if h.Test[0] == "CMD-SHELL" {
		shell := c.Config.Shell
		if len(shell) == 0 {
			shell = []string{"/bin/sh", "-c"}
		}
		argv = slices.Concat(shell, argv)
	}
	return &sandbox.Health{
		Argv: argv, Interval: cmp.Or(max(h.Interval, 0), usualSpan), Timeout: cmp.Or(max(h.Timeout, 0), usualSpan),
		StartPeriod: max(h.StartPeriod, 0), Retries: cmp.Or(max(h.Retries, 0), usualRetries),
	}
}

// stopSignal reads SIGINT, INT, 2 or SIGRTMIN+3. It returns 0 for "".
func stopSignal(text string) (int, error) {
	const firstRealTime, last = 34, 64
	name := strings.TrimPrefix(strings.ToUpper(strings.TrimSpace(text)), "SIG")
	number := int(unix.SignalNum("SIG" + name))
	if n, err := strconv.Atoi(name); err == nil {
		number = n
	} else if offset, ok := strings.CutPrefix(name, "RTMIN"); ok {
		if n, err := strconv.Atoi(cmp.Or(offset, "0")); err == nil && n >= 0 {
			number = firstRealTime + n
		}
	} else if offset, ok := strings.CutPrefix(name, "RTMAX"); ok {
		if n, err := strconv.Atoi(cmp.Or(offset, "0")); err == nil && n >= firstRealTime-last {
			number = last + n
		}
	}
	if name != "" && (number < 1 || number > last) {
		return 0, sandbox.Errorf(sandbox.Invalid, "the stop signal %.80q is not one of Linux's; write one such as SIGINT", text)
	}
	return number, nil
}
