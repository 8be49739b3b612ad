package image

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"path"
	"runtime"
	"slices"
	"strings"

	"github.com/google/go-containerregistry/pkg/v1/types"
	oci "github.com/opencontainers/image-spec/specs-go/v1"

	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

const maxIndexDepth = 4

// manifest is an image's or an index, in OCI's form or Docker's.
type manifest struct {
	SchemaVersion int               `json:"schemaVersion"`
	Config        oci.Descriptor    `json:"config"`
	Layers        []oci.Descriptor  `json:"layers"`
	Manifests     []oci.Descriptor  `json:"manifests"`
	Annotations   map[string]string `json:"annotations"`

	digest string
}

func parseJSON[T any](what string, raw []byte, into *T) error {
	err := json.Unmarshal(raw, into)
	if err == nil {
		return nil
	}
	offset := int64(0)
	if syntax, ok := errors.AsType[*json.SyntaxError](err); ok {
		offset = syntax.Offset
	} else if mistyped, ok := errors.AsType[*json.UnmarshalTypeError](err); ok {
		offset = mistyped.Offset
	}
	if offset > 0 {
		before := raw[:offset-1]
		what += fmt.Sprintf(", at line %d, column %d,", bytes.Count(before, []byte("\n"))+1, len(before)-bytes.LastIndexByte(before, '\n'))
	}
	return corrupt("%s is not valid (%.200s)", what, sandbox.Plain(err.Error()))
}

func checkDigest(digest string) error {
	if !isDigest(digest) {
		return sandbox.Errorf(sandbox.Invalid, "%.150q is not a SHA-256 digest, and no other kind is read; push or save the image again", digest)
	}
	return nil
}

// resolve follows indexes to the manifest for this machine. fetch returns the verified bytes of a digest.
func resolve(raw []byte, fetch func(digest string) ([]byte, error)) (manifest, error) {
	for range maxIndexDepth + 1 {
		m := manifest{digest: digestOf(raw)}
		if err := parseJSON("the manifest", raw, &m); err != nil {
			return m, err
		}
		if m.SchemaVersion != 2 {
			return m, sandbox.Errorf(sandbox.Unsupported, "the manifest is in format %d, and only format 2 is read; push the image again with a current tool", m.SchemaVersion)
		}
		if m.Config.Digest != "" {
			return m, m.check()
		}
		chosen, err := choose(m.Manifests)
		if err != nil {
			return m, err
		}
		if raw, err = fetch(chosen); err != nil {
			return m, err
		}
	}
	return manifest{}, sandbox.Errorf(sandbox.Invalid, "the image is beneath more than %d indexes; name it by its own digest", maxIndexDepth)
}

func (m manifest) check() error {
	if len(m.Layers) > maxLayers {
		return sandbox.Errorf(sandbox.Invalid, "the image has %d layers, and may have %d; join some of its steps", len(m.Layers), maxLayers)
	}
	for _, d := range append([]oci.Descriptor{m.Config}, m.Layers...) {
		if err := checkDigest(string(d.Digest)); err != nil {
			return err
		}
		if d.Size < 0 {
			return corrupt("the manifest gives %s a size below zero", short(string(d.Digest)))
		}
	}
	return nil
}

// needImage refuses an artifact of another kind, and layers that only their owner can read.
func (m manifest) needImage() error {
	switch types.MediaType(m.Config.MediaType) {
	case types.OCIConfigJSON, types.DockerConfigJSON, "application/octet-stream", "":
	default:
		return sandbox.Errorf(sandbox.Invalid, "it is an artifact of the type %.100q; name a container image", m.Config.MediaType)
	}
	if slices.ContainsFunc(m.Layers, func(d oci.Descriptor) bool { return strings.HasSuffix(d.MediaType, "+encrypted") }) {
		return sandbox.Errorf(sandbox.Unsupported, "its layers are encrypted; decrypt it first, as with skopeo copy")
	}
	return nil
}

// choose returns the digest of the entry of an index that suits this machine best.
func choose(entries []oci.Descriptor) (string, error) {
	const unsuited = 3
	rank := func(d oci.Descriptor) int {
		switch p := d.Platform; {
		case p == nil:
			return 2 // its configuration will say
		case !isNative(*p):
			return unsuited
		case p.Variant == "" || p.Variant == "v1" || p.Variant == "v8":
			return 0 // every processor of the architecture runs it
		}
		return 1
	}
	if len(entries) == 0 {
		return "", corrupt("the manifest lists no image")
	}
	best := slices.MinFunc(entries, func(a, b oci.Descriptor) int { return cmp.Compare(rank(a), rank(b)) })
	if rank(best) != unsuited {
		return string(best.Digest), checkDigest(string(best.Digest))
	}
	var offered []oci.Platform
	for _, d := range entries {
		if d.Platform.OS != "unknown" { // an attestation
			offered = append(offered, *d.Platform)
		}
	}
	return "", wrongPlatform(offered...)
}

func isNative(p oci.Platform) bool {
	aliases := map[string]string{"x86_64": "amd64", "x86-64": "amd64", "aarch64": "arm64", "": runtime.GOARCH}
	architecture := strings.ToLower(p.Architecture)
	return strings.EqualFold(cmp.Or(p.OS, "linux"), "linux") && cmp.Or(aliases[architecture], architecture) == runtime.GOARCH
}

func wrongPlatform(offered ...oci.Platform) error {
	var names []string
	for _, p := range offered {
		names = append(names, path.Join(p.OS, p.Architecture, p.Variant))
	}
	slices.Sort(names)
	return sandbox.Errorf(sandbox.Unsupported, "the image is for %.500s, and this machine is linux/%s; use one that is built for it",
		sandbox.Plain(cmp.Or(strings.Join(slices.Compact(names), ", "), "no platform")), runtime.GOARCH)
}

// parseArrival reads the configuration of an image that comes from outside, with so many layers.
func parseArrival(raw []byte, layers int) (Image, error) {
	img, err := parseImage(raw)
	switch {
	case err != nil:
		return Image{}, err
	case !isNative(img.Config.Platform):
		return Image{}, wrongPlatform(img.Config.Platform)
	case len(img.Config.RootFS.DiffIDs) != layers:
		return Image{}, corrupt("the image's manifest has %d layers and its configuration %d", layers, len(img.Config.RootFS.DiffIDs))
	}
	return img, nil
}
