package oci

import (
	"cmp"
	"fmt"
	"io/fs"
	"path/filepath"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/paddock-sandbox/paddock/internal/driver/jailed"
	"github.com/paddock-sandbox/paddock/internal/jail"
	"github.com/paddock-sandbox/paddock/internal/template"
)

// This file has the roots that come from an image. Of what is built in rootDir, they show only Paddock's own directory.

const stagedImage = jail.Stage + "/source"

// addImage describes what both drivers do with an image, if there is one.
func (l *launch) addImage(root template.Root) error {
	if root.Image == nil {
		return nil
	}
	l.config.Mounts = append(l.config.Mounts, specs.Mount{
		Destination: template.OwnDir, Type: "bind", Source: rootDir + template.OwnDir, Options: []string{"rbind", "nosuid", "nodev", "ro"},
	})
	return l.mount(jailed.Plain(root.Image.Own...))
}

// bootDisk has gVisor read an image itself. The host then sees one file, and so no owner or mode of the image's needs a host id.
func (l *launch) bootDisk(image *template.Image, overlay string, size int64) {
	l.Stage(image.Source, stagedImage, 0, false)
	for field, value := range map[string]string{"source": stagedImage, "type": "erofs", "overlay": "dir=" + overlay, "options": fmt.Sprint("size=", size)} {
		l.config.Annotations["dev.gvisor.spec.rootfs."+field] = value
	}
	l.setup.Xattrs = image.Xattrs
}

// bootDir lays the kernel's overlay over an unpacked image, all of which appears as the user's.
func (l *launch) bootDir(image *template.Image) error {
	const changes, merged, upperInside = jail.Stage + "/changes", jail.Stage + "/merged", template.OwnDir + "/upper"
	dir := filepath.Join(l.Dir, "changes")
	if err := cmp.Or(l.OwnedDir(dir, 0o700), l.OwnedDir(dir+"/upper", 0o755), l.OwnedDir(dir+"/work", 0o700)); err != nil {
		return err
	}
	l.Stage(image.Source, stagedImage, fs.ModeDir, false).AsOwner = true
	l.Stage(dir, changes, fs.ModeDir, true)
	l.Stage(dir+"/upper", rootDir+upperInside, fs.ModeDir, false)
	l.AddEntry(merged, fs.ModeDir|0o755, "")
	l.Plan.Overlay = &jail.Overlay{Lower: stagedImage, Upper: changes + "/upper", Work: changes + "/work", Target: merged}
	l.config.Root.Path, l.setup.Layer.Upper = merged, upperInside
	return nil
}
