package main

import (
	"archive/tar"
	"bytes"
	"context"
	"io"
	"os"
	"os/exec"
	"runtime"
	"strings"

	"github.com/google/go-containerregistry/pkg/name"
	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/remote"
	"github.com/google/go-containerregistry/pkg/v1/tarball"

	"github.com/paddock-sandbox/paddock/internal/testenv/cluster"
)

const pauseImage = cluster.Registry + "/pause:1"

func pushImages(ctx context.Context) error {
	layer, err := busyboxLayer(ctx)
	if err != nil {
		return err
	}
	path := []string{"PATH=/usr/local/sbin:/usr/local/bin:" + systemPath}
	for tag, config := range map[string]v1.Config{
		cluster.Busybox: {Env: path, Cmd: []string{"/bin/sh"}},
		pauseImage:      {Env: path, User: "65535:65535", Entrypoint: []string{"/bin/sleep", "2147483647"}},
	} {
		ref, err := name.NewTag(tag)
		if err != nil {
			return err
		}
		image, err := mutate.ConfigFile(empty.Image, &v1.ConfigFile{OS: "linux", Architecture: runtime.GOARCH, RootFS: v1.RootFS{Type: "layers"}, Config: config})
		if err != nil {
			return err
		}
		if image, err = mutate.AppendLayers(image, layer); err != nil {
			return err
		}
		if err := await(ctx, "the registry", func(ctx context.Context) error { return remote.Write(ref, image, remote.WithContext(ctx)) }); err != nil {
			return err
		}
	}
	return nil
}

func busyboxLayer(ctx context.Context) (v1.Layer, error) {
	program, err := os.ReadFile(busybox)
	if err != nil {
		return nil, err
	}
	applets, err := output(exec.CommandContext(ctx, busybox, "--list"))
	if err != nil {
		return nil, err
	}
	headers := []*tar.Header{
		{Typeflag: tar.TypeDir, Name: "bin/", Mode: 0o755},
		{Typeflag: tar.TypeDir, Name: "etc/", Mode: 0o755},
		{Typeflag: tar.TypeDir, Name: "root/", Mode: 0o700},
		{Typeflag: tar.TypeDir, Name: "tmp/", Mode: 0o1777},
	}
	contents := map[string][]byte{
		"bin/busybox": program,
		"etc/group":   []byte("root:x:0:\nnobody:x:65534:\n"),
		"etc/passwd":  []byte("root:x:0:0::/root:/bin/sh\nnobody:x:65534:65534::/:/bin/false\n"),
	}
	for _, file := range []*tar.Header{{Name: "bin/busybox", Mode: 0o755}, {Name: "etc/group", Mode: 0o644}, {Name: "etc/passwd", Mode: 0o644}} {
		file.Size = int64(len(contents[file.Name]))
		headers = append(headers, file)
	}
	for applet := range strings.FieldsSeq(applets) {
		if applet != "busybox" {
			headers = append(headers, &tar.Header{Typeflag: tar.TypeSymlink, Name: "bin/" + applet, Linkname: "busybox", Mode: 0o777})
		}
	}
	var archive bytes.Buffer
	w := tar.NewWriter(&archive)
	for _, h := range headers {
		if err := w.WriteHeader(h); err != nil {
			return nil, err
		}
		if _, err := w.Write(contents[h.Name]); err != nil {
			return nil, err
		}
	}
	if err := w.Close(); err != nil {
		return nil, err
	}
	return tarball.LayerFromOpener(func() (io.ReadCloser, error) { return io.NopCloser(bytes.NewReader(archive.Bytes())), nil })
}
