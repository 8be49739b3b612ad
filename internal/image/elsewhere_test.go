package image

import (
	"runtime"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	"github.com/google/go-containerregistry/pkg/v1/empty"
	"github.com/google/go-containerregistry/pkg/v1/mutate"
	oci "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/paddock-sandbox/paddock/internal/sandbox"
	"github.com/paddock-sandbox/paddock/internal/testenv/registry"
)

func TestAReferenceNamesTheManifestThatWasChecked(t *testing.T) {
	t.Parallel()
	reg, l, source := registry.Start(t), newLease(t), sample(t, "one")
	remote := remoteOf(reg)
	ref := reg.PushIndex(t, "app", mutate.AppendManifests(empty.Index,
		mutate.IndexAddendum{Add: source, Descriptor: v1.Descriptor{Platform: &v1.Platform{OS: "linux", Architecture: runtime.GOARCH}}}))
	want := reg.Host + "/app@" + sure(source.Digest()).String()
	img := sure(l.Pull(t.Context(), ref, remote))
	for _, got := range []Image{img, sure(l.Pull(t.Context(), ref, Remote{})), sure(l.Pull(t.Context(), img.ID, Remote{}))} {
		if got.Reference != want {
			t.Errorf("got %q, want %q", got.Reference, want)
		}
	}
	if changed := sure(l.Put(img.Config)); changed.Reference != "" {
		t.Errorf("an image that was made here has the reference %q", changed.Reference)
	}

	// Having the image is not enough, and neither is a name from before references were kept.
	must(t, l.Confirm(t.Context(), want, remote))
	refused(t, l.Confirm(t.Context(), want, Remote{Transport: reg.Transport()}), sandbox.Refused, "asks for a login")
	refused(t, l.Confirm(t.Context(), reg.Host+"/app@"+digestOf(nil), remote), sandbox.NotFound, "--rebuild")
	must(t, l.SetName(Name{Name: ref, Image: img.ID, Source: Pulled}))
	remote.Elsewhere = true
	if got := sure(l.Pull(t.Context(), ref, remote)).Reference; got != want {
		t.Errorf("an old name gave %q", got)
	}
}

func TestNoReferenceLeadsElsewhere(t *testing.T) {
	ref, foreign := sure(parseReference("app")), oci.Descriptor{URLs: []string{"https://other.example/layer"}}
	if got := sure(manifest{digest: "sha256:0"}.referenceIn(ref)); got != "docker.io/library/app@sha256:0" {
		t.Errorf("got %q", got)
	}
	for _, m := range []manifest{{Layers: []oci.Descriptor{{}, foreign}}, {Config: foreign}, {Manifests: []oci.Descriptor{{}}}} {
		if got, err := m.referenceIn(ref); err == nil || got != "" {
			t.Errorf("%+v has the reference %q", m, got)
		}
	}
}
