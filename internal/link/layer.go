package link

import (
	"cmp"
	"context"
	"errors"
	"io"

	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// The calls about a layer.
const (
	OpExportLayer Op = "export_layer"
	OpImportLayer Op = "import_layer"
)

// Layer says which files are a sandbox's own, apart from its workspace and its home. The zero value says that none are.
type Layer struct {
	// Scratch are directories that start empty, and that the user can write.
	Scratch []string `json:"scratch,omitempty"`
	// Overlay is set if the root is an overlay, so that the layer is all that has changed in it.
	Overlay bool `json:"overlay,omitempty"`
	// Image is set if an image lies beneath that, which unlike the host's system never changes.
	Image bool `json:"image,omitempty"`
	// Upper, if the overlay is the host kernel's and not gVisor's, is where its upper directory shows.
	Upper string `json:"upper,omitempty"`
	// UpperEmpty is set if nothing is there yet, so that the set-up need not look.
	UpperEmpty bool `json:"upper_empty,omitempty"`
	// Shown is what such a root starts with besides Setup.GiveToRoot: links, and the host's files and directories.
	Shown []string `json:"shown,omitempty"`
	// Omit is no part of the layer, nor is anything beneath it.
	Omit []string `json:"omit,omitempty"`
}

// ExportLayer writes the sandbox's layer to w while its commands run on. It refuses one of more than limit bytes.
// The bytes are the sandbox's: store them, and let only ImportLayer read them.
func (c *Conn) ExportLayer(ctx context.Context, w io.Writer, limit int64) error {
	// Only the whole is timed, since the agent is silent while it passes over a file's holes.
	ctx, cancel := context.WithTimeout(ctx, workTimeout)
	defer cancel()
	s, _, err := c.open(ctx, Request{Op: OpExportLayer})
	if err != nil {
		return err
	}
	defer s.Close()
	defer context.AfterFunc(ctx, s.Close)()
	return s.receive(ctx, w, limit, sandbox.Errorf(sandbox.Exhausted, "the sandbox's files outside its workspace and home take more space than can be kept; delete some, as from /tmp"))
}

// receive copies an archive to w, and fails with tooLarge past limit bytes.
func (s *Stream) receive(ctx context.Context, w io.Writer, limit int64, tooLarge error) error {
	for ctx.Err() == nil {
		event, err := s.Next()
		switch {
		case errors.Is(err, io.EOF):
			return nil
		case err != nil:
			return cmp.Or(ctx.Err(), err)
		case len(event.Data) == 0:
			return broken(errors.New("an archive holds something other than bytes"))
		}
		if limit -= int64(len(event.Data)); limit < 0 {
			return tooLarge
		}
		if _, err := w.Write(event.Data); err != nil {
			return err
		}
	}
	return ctx.Err()
}

// ImportLayer gives a sandbox that has run no command the layer that any other exported. leftOut counts the
// files and deletions for which this one has no place. r may still be being read when it returns.
func (c *Conn) ImportLayer(ctx context.Context, r io.Reader) (leftOut int, err error) {
	reply, err := c.upload(ctx, Request{Op: OpImportLayer}, r)
	return max(0, reply.LeftOut), err
}
