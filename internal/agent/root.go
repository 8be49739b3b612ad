package agent

import (
	"os"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/link"
)

// completeRoot does to the root what the boundary could not do from outside.
func completeRoot(setup link.Setup) error {
	for _, name := range setup.Remove {
		if err := os.Remove(name); err != nil {
			return err
		}
	}
	for _, name := range setup.GiveToRoot {
		if err := os.Lchown(name, 0, 0); err != nil {
			return err
		}
	}
	for _, f := range setup.Files {
		if err := os.WriteFile(f.Path, []byte(f.Content), 0o644); err != nil {
			return err
		}
	}
	if setup.Layer.Image { // an image may name a directory that it lacks
		_ = os.MkdirAll(setup.Dir, 0o755) // each command says so if it is still missing
	}
	for name, xattrs := range setup.Xattrs {
		for key, value := range xattrs {
			_ = unix.Lsetxattr(name, key, value, 0) // a mount may cover the file, and no file system takes every kind
		}
	}
	return nil
}
