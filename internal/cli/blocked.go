package cli

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/paddock-sandbox/paddock/client"
	"github.com/paddock-sandbox/paddock/internal/config"
	"github.com/paddock-sandbox/paddock/internal/egress"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// Bounds on what is said of denials, whose hosts and number a sandbox chooses.
const (
	maxBlockedLines = 10
	maxHintedHosts  = 3
	maxFixBytes     = 300
	denialsPatience = 2 * time.Second
)

// tellBlocked says what a run was kept from, and returns that. removal is nil if the sandbox is still there.
func (a *app) tellBlocked(ctx context.Context, s client.Sandbox, removal *client.Removal, keep bool, expected func(client.Blocked) bool) []client.Blocked {
	blocked := []client.Blocked{}
	if removal != nil {
		blocked = append(blocked, removal.Blocked...)
	} else if keep && s.Isolation != sandbox.NoIsolation.String() {
		ctx, cancel := context.WithTimeout(ctx, denialsPatience)
		defer cancel()
		e, err := a.Egress(ctx, s.ID)
		if blocked = append(blocked, e.Blocked...); err != nil {
			notice("cannot tell what was blocked: %v", err)
		}
	}
	for _, line := range blockedLines(slices.DeleteFunc(slices.Clone(blocked), expected)) {
		notice("%s", line)
	}
	return blocked
}

// blockedLines puts the most frequent first. It offers no rule for a host that it does not show.
func blockedLines(blocked []client.Blocked) (lines []string) {
	blocked = slices.SortedStableFunc(slices.Values(blocked), func(a, b client.Blocked) int { return cmp.Compare(b.Count, a.Count) })
	var exact, withPresets []string
	for _, b := range blocked[:min(len(blocked), maxBlockedLines)] {
		line, fix := "blocked "+hostAndPort(b.Host, b.Port), narrowFix(b.Fix)
		if b.Count > 1 {
			line += fmt.Sprintf(" (%d times)", b.Count)
		}
		if fix == "" || b.Rule != egress.ByDefault || strings.Contains(fix, " ") { // otherwise the flag says it all
			line += fmt.Sprintf(": %.200s", b.Reason)
		}
		if lines = append(lines, line); fix == "" {
			continue
		}
		exact = appendNew(exact, "--allow "+config.Quote(fix))
		if target := (egress.Target{Name: b.Host, Port: uint16(cmp.Or(b.Port, 443))}); fix == target.Rule().String() {
			fix = cmp.Or(egress.PresetFor(target), fix)
		}
		withPresets = appendNew(withPresets, "--allow "+config.Quote(fix))
	}
	if more := len(blocked) - maxBlockedLines; more > 0 {
		lines = append(lines, fmt.Sprintf("blocked %d more, which --json lists", more))
	}
	if len(exact) > 0 {
		lines = append(lines, "to allow what you trust, add: "+strings.Join(exact, " "))
	}
	if !slices.Equal(exact, withPresets) {
		lines = append(lines, "or, with all the hosts of each service: "+strings.Join(withPresets, " "))
	}
	return lines
}

// narrowFix returns a rule that is fit to paste, or "". A sandbox that asks for the name * must not earn a wildcard.
func narrowFix(fix string) string {
	r, _, err := egress.ParseRule(fix)
	if err != nil || len(fix) > maxFixBytes || r.Public || r.Subdomains || r.Preset != "" || r.Prefix.IsValid() && !r.Prefix.IsSingleIP() {
		return ""
	}
	return r.String()
}

func hostAndPort(host string, port int) string {
	if host = fmt.Sprintf("%.253s", host); port == 0 {
		return host
	}
	return net.JoinHostPort(host, strconv.Itoa(port))
}

func appendNew(list []string, item string) []string {
	if slices.Contains(list, item) {
		return list
	}
	return append(list, item)
}

// hintAtDenials names what was blocked while a command that failed was running.
func (a *app) hintAtDenials(ctx context.Context, id string, exit client.Exit) {
	if exit.ExitCode == 0 {
		return
	}
	ctx, cancel := context.WithTimeout(ctx, denialsPatience)
	defer cancel()
	log, _ := a.EgressLog(ctx, id) // the command's own failure is the news
	if hint := denialHint(id, log.Decisions, a.started); hint != "" {
		notice("%s", hint)
	}
}

func denialHint(id string, decisions []client.Decision, since time.Time) string {
	var hosts, fixes []string
	more := ""
	for _, d := range decisions {
		host := hostAndPort(d.Host, d.Port)
		switch {
		case d.Allowed || d.Time.Before(since) || slices.Contains(hosts, host):
		case len(hosts) == maxHintedHosts:
			more = " and more"
		default:
			if hosts = append(hosts, host); narrowFix(d.Fix) != "" {
				fixes = appendNew(fixes, config.Quote(narrowFix(d.Fix)))
			}
		}
	}
	switch blocked := "blocked " + strings.Join(hosts, ", ") + more; {
	case len(hosts) == 0:
		return ""
	case len(fixes) == 0:
		return fmt.Sprintf("%s; to see why, run: paddock egress log %s --denied", blocked, config.Quote(id))
	default:
		return fmt.Sprintf("%s; to allow what you trust, run: paddock egress allow %s %s", blocked, config.Quote(id), strings.Join(fixes, " "))
	}
}
