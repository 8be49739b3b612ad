package main

import (
	"archive/tar"
	"errors"
	"io/fs"
	"os"
	"path/filepath"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/layout"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
)

// writeArchive writes an OCI layout of one image to the tar archive target.
func writeArchive(target, name, tag string, img v1.Image) error {
	if err := os.MkdirAll(filepath.Dir(target), 0o755); err != nil {
		return err
	}
	dir, err := os.MkdirTemp(filepath.Dir(target), "draft-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir) //nolint:errcheck // nothing reads it
	tree, err := layout.Write(filepath.Join(dir, "layout"), empty.Index)
	if err != nil {
		return err
	}
	// Docker and containerd take the image's name from the second.
	names := map[string]string{ocispec.AnnotationRefName: tag, "io.containerd.image.name": "localhost/" + name + ":" + tag}
	if err := tree.AppendImage(img, layout.WithAnnotations(names)); err != nil {
		return err
	}
	draft := filepath.Join(dir, "archive")
	if err := pack(os.DirFS(string(tree)), draft); err != nil {
		return err
	}
	return os.Rename(draft, target)
}

func pack(tree fs.FS, target string) error {
	out, err := os.Create(target)
	if err != nil {
		return err
	}
	w := tar.NewWriter(out)
	return errors.Join(w.AddFS(tree), w.Close(), out.Close())
}
