package jailed

import (
	"cmp"
	"slices"

	"github.com/paddock-sandbox/paddock/internal/link"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
	"github.com/paddock-sandbox/paddock/internal/template"
)

// TmpPlaceholder keeps runsc from putting an empty /tmp in memory. Every image has it.
const TmpPlaceholder = "/tmp/.paddock"

// Setup returns what every boundary tells its agent about a root. For an image, that includes Files and Layer.
// The driver adds its device, base's layer, and Image.Xattrs if the image is a disk.
func Setup(root template.Root) link.Setup {
	setup := link.Setup{User: root.User, Dir: cmp.Or(root.Workspace, "/"), Env: root.Env}
	if root.Image == nil {
		return setup
	}
	setup.Files, setup.Layer = Files(root), imageLayer(root)
	setup.Trust, setup.Bundles = root.Image.Trust, root.Image.Bundles
	if !coversTmp(root) {
		setup.Remove = []string{TmpPlaceholder}
	}
	return setup
}

// Files returns a root's generated files, among them /etc/hostname and /etc/hosts, for the agent to write.
func Files(root template.Root) []link.File {
	var files []link.File
	for _, e := range root.Entries {
		ofHost := slices.ContainsFunc(root.System, func(m sandbox.Mount) bool { return m.Target == e.Path }) // then it is only a mount point
		if e.Mode.IsRegular() && !ofHost {
			files = append(files, link.File{Path: e.Path, Content: e.Content})
		}
	}
	return files
}

func coversTmp(root template.Root) bool {
	return root.Workspace == "/tmp" || slices.ContainsFunc(slices.Concat(root.Mounts, root.Image.Own), func(m sandbox.Mount) bool { return m.Target == "/tmp" })
}
