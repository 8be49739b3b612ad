package oci

import (
	"cmp"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"

	"github.com/opencontainers/runtime-spec/specs-go"

	"github.com/paddock-sandbox/paddock/internal/jail"
	"github.com/paddock-sandbox/paddock/internal/link"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
	"github.com/paddock-sandbox/paddock/internal/template"
)

// This file has the roots that come from an image. Of what is built in rootDir, they show only Paddock's own directory.

const stagedImage = jail.Stage + "/source"

// tmpPlaceholder keeps runsc from putting an empty /tmp in memory. Every image has it.
const tmpPlaceholder = "/tmp/.paddock"

// addImage describes what both drivers do with an image, if there is one.
func (l *launch) addImage(root template.Root) error {
	if root.Image == nil {
		return nil
	}
	for _, e := range root.Entries {
		if e.Mode.IsRegular() {
			l.setup.Files = append(l.setup.Files, link.File{Path: e.Path, Content: e.Content})
		}
	}
	if l.setup.Layer = imageLayer(root); !coversTmp(root) {
		l.setup.Remove = []string{tmpPlaceholder}
	}
	l.setup.Trust, l.setup.Bundles = root.Image.Trust, root.Image.Bundles
	l.config.Mounts = append(l.config.Mounts, specs.Mount{
		Destination: template.OwnDir, Type: "bind", Source: rootDir + template.OwnDir, Options: []string{"rbind", "nosuid", "nodev", "ro"},
	})
	return l.mount(root.Image.Own...)
}

func coversTmp(root template.Root) bool {
	return root.Workspace == "/tmp" || slices.ContainsFunc(slices.Concat(root.Mounts, root.Image.Own), func(m sandbox.Mount) bool { return m.Target == "/tmp" })
}

// bootDisk has gVisor read an image itself. The host then sees one file, and so no owner or mode of the image's needs a host id.
func (l *launch) bootDisk(image *template.Image, overlay string, size int64) {
	l.stage(image.Source, stagedImage, 0, false)
	for field, value := range map[string]string{"source": stagedImage, "type": "erofs", "overlay": "dir=" + overlay, "options": fmt.Sprint("size=", size)} {
		l.config.Annotations["dev.gvisor.spec.rootfs."+field] = value
	}
	l.setup.Xattrs = image.Xattrs
}

// bootDir lays the kernel's overlay over an unpacked image, all of which appears as the user's.
func (l *launch) bootDir(image *template.Image) error {
	const changes, merged, upperInside = jail.Stage + "/changes", jail.Stage + "/merged", template.OwnDir + "/upper"
	dir := filepath.Join(l.dir, "changes")
	if err := cmp.Or(l.ownedDir(dir, 0o700), l.ownedDir(dir+"/upper", 0o755), l.ownedDir(dir+"/work", 0o700)); err != nil {
		return err
	}
	l.stage(image.Source, stagedImage, fs.ModeDir, false)
	l.plan.Binds[len(l.plan.Binds)-1].AsOwner = true
	l.stage(dir, changes, fs.ModeDir, true)
	l.stage(dir+"/upper", rootDir+upperInside, fs.ModeDir, false)
	l.addEntry(merged, fs.ModeDir|0o755, "")
	l.plan.Overlay = &jail.Overlay{Lower: stagedImage, Upper: changes + "/upper", Work: changes + "/work", Target: merged}
	l.config.Root.Path, l.setup.Layer.Upper = merged, upperInside
	return nil
}
