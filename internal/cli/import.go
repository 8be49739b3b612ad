package cli

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"

	"github.com/spf13/cobra"

	"github.com/paddock-sandbox/paddock/client"
	"github.com/paddock-sandbox/paddock/internal/archive"
)

func (a *app) importTemplate() *cobra.Command {
	var options client.ImportOptions
	cmd := &cobra.Command{
		Use: "import FILE", Short: "Store an image from docker save or an OCI layout, and print its name",
		Long: `Store an image, which --image can then name. FILE is an archive that docker save
wrote, or an OCI layout as a directory or an archive. With -, it is read from
standard input. It may be compressed with gzip or zstd.`,
		Example: "  docker save app:dev | paddock template import -\n  paddock template import ./layout --name tools",
		Args:    takes(1, 1),
		RunE: a.does(func(ctx context.Context, args []string) error {
			content, err := openImage(args[0])
			if err != nil {
				return err
			}
			defer content.Close()
			t, err := a.ImportImage(ctx, content, options)
			if err != nil {
				return err
			}
			return report(a, t, []string{t.Name})
		}),
	}
	cmd.Flags().StringVar(&options.Name, "name", "", "the `NAME` to give it, in place of any that has it (default: its own)")
	cmd.Flags().StringVar(&options.Tag, "tag", "", "of several images, take the one with this `TAG`")
	return cmd
}

// openImage returns a file, or a directory as a tar archive.
func openImage(name string) (io.ReadCloser, error) {
	if name == "-" && isTerminal(os.Stdin) {
		return nil, errors.New("standard input is a terminal; pipe the archive in, or name its file")
	} else if name == "-" {
		return io.NopCloser(os.Stdin), nil
	} else if info, err := os.Stat(name); err != nil || !info.IsDir() {
		return os.Open(name)
	}
	root, err := os.OpenRoot(name)
	if err != nil {
		return nil, err
	}
	layout := []string{"oci-layout", "index.json", "blobs"}
	for _, part := range layout {
		if _, err := root.Stat(part); errors.Is(err, fs.ErrNotExist) {
			root.Close()
			return nil, fmt.Errorf("%s has no %s; name an OCI layout, or an archive of docker save", name, part)
		}
	}
	r, w := io.Pipe()
	go func() {
		defer root.Close()
		w.CloseWithError(archive.PackFiles(w, root, layout))
	}()
	return r, nil
}
