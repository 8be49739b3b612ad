package gitguard

import (
	"bytes"
	"compress/gzip"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
)

const (
	// maxCommandBytes bounds what comes before the pack, both as it is sent and as it is decoded.
	maxCommandBytes = 512 << 10
	maxPacket       = 65520
)

// ReportType is the Content-Type of a Report.
const ReportType = "application/x-git-receive-pack-result"

// ErrMalformed is the error for a push that a server might read differently.
var ErrMalformed = errors.New("the commands of the push are malformed, or there are too many")

// Update is one command of a push.
type Update struct{ Old, New, Ref string }

// Commands are what a push asks for. Git's probe before a large push has no Updates.
type Commands struct {
	Updates      []Update
	Options      []string
	capabilities []string
}

// ReadPush reads the commands of a git-receive-pack request. whole is the body as it was sent, from its start.
func ReadPush(body io.Reader, contentEncoding string) (c Commands, whole io.Reader, err error) {
	var seen bytes.Buffer
	whole = io.MultiReader(&seen, body)
	plain := io.TeeReader(io.LimitReader(body, maxCommandBytes), &seen)
	switch contentEncoding {
	case "":
	case "gzip", "x-gzip":
		if plain, err = gzip.NewReader(plain); err != nil {
			return c, whole, ErrMalformed
		}
	default:
		return c, whole, ErrMalformed
	}
	if !c.read(io.LimitReader(plain, maxCommandBytes)) || seen.Len() >= maxCommandBytes {
		return Commands{}, whole, ErrMalformed
	}
	return c, whole, nil
}

// readSection returns the packets up to a flush.
func readSection(r io.Reader) (packets []string, ok bool) {
	for {
		var digits [4]byte
		if _, err := io.ReadFull(r, digits[:]); err != nil {
			return nil, false
		}
		size, err := strconv.ParseUint(string(digits[:]), 16, 16)
		if err != nil || size <= 4 || size > maxPacket {
			return packets, err == nil && size == 0
		}
		packet := make([]byte, size-4)
		if _, err := io.ReadFull(r, packet); err != nil {
			return nil, false
		}
		packets = append(packets, string(packet))
	}
}

func (c *Commands) read(r io.Reader) bool {
	packets, ok := readSection(r)
	for len(packets) > 0 && strings.HasPrefix(packets[0], "shallow ") && isID(strings.TrimSuffix(packets[0][len("shallow "):], "\n")) {
		packets = packets[1:]
	}
	if !ok {
		return false
	} else if len(packets) == 0 { // nothing may hide behind a probe
		n, err := io.Copy(io.Discard, io.LimitReader(r, 1))
		return n == 0 && err == nil
	}
	first, capabilities, _ := strings.Cut(strings.TrimSuffix(packets[0], "\n"), "\x00")
	if c.capabilities, packets[0] = strings.Fields(capabilities), first; strings.ContainsAny(capabilities, "\x00\n") {
		return false
	} else if first == "push-cert" {
		packets = certified(packets[1:])
	}
	for _, packet := range packets {
		u, ok := parseUpdate(packet)
		if c.Updates = append(c.Updates, u); !ok {
			return false
		}
	}
	if strings.Contains(capabilities, "push-options") {
		c.Options, ok = readSection(r)
	}
	return ok && len(c.Updates) > 0
}

// certified returns the commands of a push certificate, or none if it is at all unusual.
func certified(lines []string) []string {
	isSignature := func(line string) bool { return strings.HasPrefix(line, "-----BEGIN ") }
	start, end := slices.Index(lines, "\n")+1, slices.IndexFunc(lines, isSignature)
	if start < 2 || end < start || slices.Index(lines, "push-cert-end\n") != len(lines)-1 || slices.ContainsFunc(lines[end+1:], isSignature) {
		return nil
	}
	for i, line := range lines {
		words := strings.Fields(line)
		looksLikeCommand := len(words) > 1 && isID(words[0])
		if strings.IndexAny(line, "\x00\n") != len(line)-1 || !strings.HasSuffix(line, "\n") || looksLikeCommand && (i < start || i > end) {
			return nil
		}
	}
	return lines[start:end]
}

func parseUpdate(packet string) (Update, bool) {
	words := strings.SplitN(strings.TrimSuffix(packet, "\n"), " ", 3)
	if len(words) != 3 {
		return Update{}, false
	}
	u := Update{Old: words[0], New: words[1], Ref: words[2]}
	return u, isID(u.Old) && isID(u.New) && len(u.Old) == len(u.New) &&
		u.Ref != "" && len(u.Ref) <= 4096 && !strings.ContainsFunc(u.Ref, func(c rune) bool { return c <= ' ' })
}

// Objection says why a sandbox whose own ref is branch may not make the push. It is empty if it may.
func (c Commands) Objection(branch string) string {
	for _, u := range c.Updates {
		switch {
		case branch == "":
			return "this sandbox has no branch of its own, so it may not push"
		case u.Ref != branch:
			return fmt.Sprintf("this sandbox may push only to %s, not to %.100s", branch, u.Ref)
		case strings.Trim(u.New, "0") == "":
			return "this sandbox may not delete " + branch
		}
	}
	for _, option := range c.Options {
		// With these, GitLab merges the branch, and Gitea changes the repository's settings.
		name, _, _ := strings.Cut(strings.ToLower(strings.TrimSpace(option)), "=")
		if strings.Contains(name, "auto_merge") || strings.Contains(name, "merge_when") || strings.HasPrefix(name, "repo.") {
			return fmt.Sprintf("the push option %.60q reaches beyond this sandbox's branch", name)
		}
	}
	return ""
}

// Report returns the answer with which git shows every update as rejected. It is nil if the client asked for none.
func (c Commands) Report(reason string) []byte {
	if !slices.Contains(c.capabilities, "report-status") && !slices.Contains(c.capabilities, "report-status-v2") {
		return nil
	}
	report := appendPacket(nil, "unpack ok\n")
	for _, u := range c.Updates {
		report = appendPacket(report, "ng "+u.Ref+" "+reason+"\n")
	}
	if report = append(report, "0000"...); !slices.Contains(c.capabilities, "side-band-64k") {
		return report
	}
	var banded []byte
	for part := range slices.Chunk(report, maxPacket-5) {
		banded = appendPacket(banded, "\x01"+string(part))
	}
	return append(banded, "0000"...)
}

func appendPacket(b []byte, text string) []byte { return fmt.Appendf(b, "%04x%s", len(text)+4, text) }
