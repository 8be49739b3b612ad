package assemble

import (
	"archive/tar"

	"github.com/paddock-sandbox/paddock/internal/devcontainer"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
	"github.com/paddock-sandbox/paddock/internal/services"
)

// A cluster pulls a devcontainer's image for itself, so nothing can be added to that.

func needsNoBuild(file *devcontainer.File) error {
	const fix = `push the result to a registry that the cluster can pull from, and name it as "image" there, or with --image`
	switch {
	case len(file.Services) > 0:
		return sandbox.Unsupported.At("devcontainer", `%s has Compose services, which cannot run on a cluster; give it an "image" in place of "dockerComposeFile", and reach services that run elsewhere with --allow`, file.Path)
	case file.Build != nil:
		return sandbox.Unsupported.At("devcontainer", "%s builds its image, and a cluster cannot pull what this daemon builds; build it as with devcontainer build, %s", file.Path, fix)
	case len(file.Features) > 0:
		return sandbox.Unsupported.At("devcontainer", "%s has Features, and a cluster cannot pull what this daemon builds; install them as with devcontainer build, %s", file.Path, fix)
	}
	return nil
}

// asScratch takes the volumes that start empty, and refuses the rest.
func (a *assembly) asScratch(volumes []services.Volume, links []tar.Header) error {
	const refusal = "%s mounts files at %.200q, which on a cluster would have to be in the image; leave that mount out, and use them where the workspace has them"
	if len(links) > 0 {
		return sandbox.Unsupported.At("devcontainer", refusal, a.file.Path, "/"+links[0].Name)
	}
	for _, v := range volumes {
		if v.Kind == services.CodeVolume || v.Kind == services.DataVolume {
			return sandbox.Unsupported.At("devcontainer", refusal, a.file.Path, v.Target)
		}
		a.scratch = append(a.scratch, v.Target)
	}
	return nil
}
