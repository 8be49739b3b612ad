package recipe

import (
	"archive/tar"
	"bytes"
	"io"
	"maps"
	"runtime"
	"strings"
	"time"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/tarball"
	"github.com/google/go-containerregistry/pkg/v1/types"
	ocispec "github.com/opencontainers/image-spec/specs-go/v1"
)

// file is a member of a layer. A name that ends in a slash is a directory's.
type file struct {
	name    string
	mode    int64
	owner   int
	content []byte
}

func scratch() v1.Image {
	return mutate.ConfigMediaType(mutate.MediaType(empty.Image, types.OCIManifestSchema1), types.OCIConfigJSON)
}

// add returns lower with a layer of files. No date goes into it, so the same files give the same digest.
func (b Builder) add(lower v1.Image, files []file, edit func(*v1.Config)) (v1.Image, error) {
	var archive bytes.Buffer
	w := tar.NewWriter(&archive)
	for _, f := range files {
		h := &tar.Header{Typeflag: tar.TypeReg, Name: strings.TrimPrefix(f.name, "/"), Mode: f.mode, Uid: f.owner, Gid: f.owner, Size: int64(len(f.content)), ModTime: time.Unix(0, 0)}
		if strings.HasSuffix(f.name, "/") {
			h.Typeflag = tar.TypeDir
		}
		if err := w.WriteHeader(h); err != nil {
			return nil, err
		}
		if _, err := w.Write(f.content); err != nil {
			return nil, err
		}
	}
	if err := w.Close(); err != nil {
		return nil, err
	}
	return b.extend(lower, func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(archive.Bytes())), nil }, edit)
}

func (b Builder) extend(lower v1.Image, archive tarball.Opener, edit func(*v1.Config)) (v1.Image, error) {
	kind, err := lower.MediaType()
	if err != nil {
		return nil, err
	}
	layer, err := b.layer(archive, kind)
	if err != nil {
		return nil, err
	}
	img, err := mutate.AppendLayers(lower, layer)
	if err != nil {
		return nil, err
	}
	config, err := img.ConfigFile()
	if err != nil {
		return nil, err
	}
	config = config.DeepCopy()
	config.OS, config.Architecture = "linux", runtime.GOARCH
	labels := map[string]string{}
	maps.Copy(labels, config.Config.Labels)
	labels[ocispec.AnnotationVersion] = b.Version
	config.Config.Labels = labels
	edit(&config.Config)
	return mutate.ConfigFile(img, config)
}

// layer returns one that suits a manifest of the given kind.
func (b Builder) layer(archive tarball.Opener, manifest types.MediaType) (v1.Layer, error) {
	if manifest == types.DockerManifestSchema2 {
		return tarball.LayerFromOpener(archive, tarball.WithCompressedCaching)
	} else if !b.Uncompressed {
		return tarball.LayerFromOpener(archive, tarball.WithMediaType(types.OCILayer), tarball.WithCompressedCaching)
	}
	r, err := archive()
	if err != nil {
		return nil, err
	}
	defer r.Close()
	layer := &plainLayer{open: archive}
	layer.digest, layer.size, err = v1.SHA256(r)
	return layer, err
}

type plainLayer struct {
	open   tarball.Opener
	digest v1.Hash
	size   int64
}

func (l *plainLayer) Digest() (v1.Hash, error)             { return l.digest, nil }
func (l *plainLayer) DiffID() (v1.Hash, error)             { return l.digest, nil }
func (l *plainLayer) Compressed() (io.ReadCloser, error)   { return l.open() }
func (l *plainLayer) Uncompressed() (io.ReadCloser, error) { return l.open() }
func (l *plainLayer) Size() (int64, error)                 { return l.size, nil }
func (l *plainLayer) MediaType() (types.MediaType, error)  { return types.OCIUncompressedLayer, nil }
