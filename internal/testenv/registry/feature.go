package registry

import (
	"maps"
	"slices"
	"strings"
	"testing"

	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	"github.com/google/go-containerregistry/pkg/v1/static"
	"github.com/google/go-containerregistry/pkg/v1/types"

	v1 "github.com/google/go-containerregistry/pkg/v1"
)

// PushFeature stores files as a devcontainer Feature, and returns its whole reference. Those that end in .sh can be run.
func (r *Registry) PushFeature(t testing.TB, name string, files map[string]string) string {
	t.Helper()
	members := []File{{Name: "./"}}
	for _, name := range slices.Sorted(maps.Keys(files)) {
		f := File{Name: "./" + name, Text: files[name]}
		if strings.HasSuffix(name, ".sh") {
			f.Mode = 0o755
		}
		members = append(members, f)
	}
	img, err := mutate.AppendLayers(empty.Image, static.NewLayer(Tar(t, members...), "application/vnd.devcontainers.layer.v1+tar"))
	must(t, err)
	img = mutate.ConfigMediaType(mutate.MediaType(img, types.OCIManifestSchema1), "application/vnd.devcontainers")
	annotations := map[string]string{"dev.containers.metadata": files["devcontainer-feature.json"], "com.github.package.type": "devcontainer_feature"}
	return r.Push(t, name, mutate.Annotations(img, annotations).(v1.Image))
}
