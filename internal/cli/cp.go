package cli

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"path"
	"path/filepath"
	"strings"

	"github.com/spf13/cobra"

	"github.com/paddock-sandbox/paddock/client"
	"github.com/paddock-sandbox/paddock/internal/archive"
)

func (a *app) cp() *cobra.Command {
	return &cobra.Command{
		Use:   "cp SRC ID:DST | cp ID:SRC DST",
		Short: "Copy a file or directory into or out of a sandbox",
		Long: `Copy a file or directory into or out of a sandbox, as cp -r does.

If DST is a directory or ends in /, the copy goes inside it. SRC/. copies what a
directory holds. A relative path in a sandbox starts where its commands do.`,
		Example: `  paddock cp .env.test fix-login:
  paddock cp fix-login:coverage.html /tmp/
  paddock cp fix-login:dist/. public`,
		Args: takes(2, 2), DisableFlagsInUseLine: true,
		RunE: a.does(func(ctx context.Context, args []string) error {
			fromID, from := splitPlace(args[0])
			toID, to := splitPlace(args[1])
			switch {
			case (fromID == "") == (toID == ""):
				return errors.New("exactly one side must be in a sandbox; write that as ID:PATH, and a local name with a colon as ./NAME")
			case from == "" || to == "":
				return errors.New("a path is empty; write . for the current directory")
			case toID != "":
				return a.copyIn(ctx, from, toID, to)
			}
			return a.copyOut(ctx, fromID, from, to)
		}),
	}
}

// splitPlace returns no id for a local path.
func splitPlace(arg string) (id, name string) {
	id, name, found := strings.Cut(arg, ":")
	if !found || id == "" || strings.ContainsAny(id, `/\`) || filepath.VolumeName(arg) != "" {
		return "", arg
	} else if name == "" {
		name = "."
	}
	return id, name
}

// destination says into which directory a copy goes, and under which name. Both
// paths have forward slashes.
func destination(from, to string, toIsDir bool) (dir, name string) {
	base := path.Base(from)
	switch {
	case base == "." || base == ".." || base == "/":
		return to, "."
	case toIsDir || strings.HasSuffix(to, "/"):
		return to, base
	}
	return path.Dir(to), path.Base(to)
}

func (a *app) copyIn(ctx context.Context, from, id, to string) error {
	if _, err := os.Stat(from); err != nil {
		return fmt.Errorf("nothing to copy: %w", err)
	}
	info, err := a.Stat(ctx, id, to)
	if err != nil && client.CodeOf(err) != client.CodeNotFound {
		return err
	}
	dir, name := destination(filepath.ToSlash(from), to, info.Type == "directory")
	r, w := io.Pipe()
	packed := make(chan error, 1)
	go func() {
		buffered := bufio.NewWriterSize(w, 64<<10)
		err := archive.PackPath(buffered, from, name)
		if err == nil {
			err = buffered.Flush()
		}
		w.CloseWithError(err)
		packed <- err
	}()
	err = a.WriteArchive(ctx, id, dir, r)
	r.Close()
	if packErr := <-packed; packErr != nil && !errors.Is(packErr, io.ErrClosedPipe) {
		return fmt.Errorf("read %s: %w", from, packErr)
	}
	return err
}

// top names what is copied out. The sandbox can write nothing but it.
const top = "copy"

func (a *app) copyOut(ctx context.Context, id, from, to string) error {
	info, err := os.Stat(to)
	dir, name := destination(from, filepath.ToSlash(to), err == nil && info.IsDir())
	tar, err := a.ReadArchive(ctx, id, from, top)
	if err != nil {
		return err
	}
	defer tar.Close()
	return archive.UnpackAs(tar, top, filepath.FromSlash(dir), name)
}
