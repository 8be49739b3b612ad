package oci

import (
	"slices"

	"github.com/paddock-sandbox/paddock/internal/link"
	"github.com/paddock-sandbox/paddock/internal/template"
)

// scratchLayer is the layer of a root that is read-only.
func scratchLayer(root template.Root) link.Layer {
	layer := link.Layer{Scratch: root.Scratch, Omit: []string{
		"/proc", "/sys", "/dev", template.Workspace, template.Home, template.OwnDir,
		"/etc/hosts", "/etc/hostname", // these name the sandbox
	}}
	for _, m := range root.Mounts {
		layer.Omit = append(layer.Omit, m.Target)
	}
	for _, m := range root.Live {
		layer.Omit = append(layer.Omit, m.Target)
	}
	return layer
}

// overlayLayer is the layer of a root under gVisor's overlay.
func overlayLayer(root template.Root, givenToRoot []string) link.Layer {
	layer := scratchLayer(root)
	layer.Overlay = true
	for _, e := range root.Entries {
		if !slices.Contains(givenToRoot, e.Path) {
			layer.Shown = append(layer.Shown, e.Path)
		}
	}
	return layer
}
