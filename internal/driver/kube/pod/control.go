package pod

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"time"

	"github.com/paddock-sandbox/paddock/internal/link"
	"github.com/paddock-sandbox/paddock/internal/template"
)

// The control line carries one request and then its reply at a time, each a JSON value. Fields may be added.

// Request has one of its fields set.
type Request struct {
	// Describe asks for Facts about the volume at that path.
	Describe string `json:"describe,omitempty"`
	// Files are written beneath template.OwnDir.
	Files map[string][]byte `json:"files,omitempty"`
	// Try are connected to, all at once.
	Try     []netip.AddrPort `json:"try,omitempty"`
	Measure bool             `json:"measure,omitempty"`
	Quit    bool             `json:"quit,omitempty"`
}

// Reply answers a Request.
type Reply struct {
	Error string `json:"error,omitempty"`
	Facts Facts  `json:"facts,omitzero"`
	// Reached are those of Try that took the connection.
	Reached []netip.AddrPort `json:"reached,omitempty"`
	CPU     time.Duration    `json:"cpu,omitempty"`
	Memory  int64            `json:"memory,omitempty"`
}

const (
	maxRequest = 16 << 20
	maxReply   = 1 << 20
	// callTimeout bounds the wait for a reply.
	callTimeout = 30 * time.Second
)

// Call makes a request on a control line, which is of no further use after a failure.
func Call(ctx context.Context, c net.Conn, request Request) (reply Reply, err error) {
	ctx, cancel := context.WithTimeout(ctx, callTimeout)
	defer cancel()
	defer context.AfterFunc(ctx, func() { c.Close() })()
	if err = json.NewEncoder(c).Encode(request); err == nil {
		err = json.NewDecoder(io.LimitReader(c, maxReply)).Decode(&reply)
	}
	switch {
	case err != nil && ctx.Err() != nil:
		return Reply{}, ctx.Err()
	case err == nil && reply.Error != "":
		err = errors.New(link.Printable(reply.Error))
	}
	return reply, err
}

// controlled is the pod's end of control lines.
type controlled struct {
	oomCounter int
}

func (p *controlled) serve(c net.Conn) {
	defer c.Close()
	for {
		var request Request
		if json.NewDecoder(io.LimitReader(c, maxRequest)).Decode(&request) != nil {
			return
		}
		reply, err := p.do(request)
		if err != nil {
			reply.Error = err.Error()
		}
		if json.NewEncoder(c).Encode(reply) != nil {
			return
		}
	}
}

func (p *controlled) do(request Request) (reply Reply, err error) {
	switch {
	case request.Quit: // no signal may end it, since commands can send any
		os.Exit(0)
	case request.Describe != "":
		reply.Facts, err = describe(request.Describe)
		reply.Facts.OOMCounter = p.oomCounter
	case request.Try != nil:
		reply.Reached, err = tryAll(request.Try)
	case request.Measure:
		reply.CPU, reply.Memory, err = measure(cgroupRoot)
	case request.Files != nil:
		err = writeFiles(request.Files)
	default:
		err = errors.New("this pod's agent is too old for that; stop the sandbox and start it again")
	}
	return reply, err
}

func writeFiles(files map[string][]byte) error {
	root, err := os.OpenRoot(template.OwnDir)
	if err != nil {
		return err
	}
	defer root.Close()
	for name, content := range files {
		if err := errors.Join(root.MkdirAll(filepath.Dir(name), 0o755), root.WriteFile(name, content, 0o644)); err != nil {
			return fmt.Errorf("write to %s: %w", template.OwnDir, err)
		}
	}
	return nil
}
