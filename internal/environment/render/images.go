package render

import (
	"maps"
	"slices"
	"strings"

	"github.com/distribution/reference"

	"github.com/paddock-sandbox/paddock/internal/environment"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// replacements are by the full name of the image that each replaces, so that nginx is docker.io/library/nginx.
type replacements map[string]*replacement

type replacement struct {
	asWritten, image string
	used             bool
}

func parseImages(images map[string]string, f environment.Facts) (replacements, error) {
	all := make(replacements)
	for _, name := range slices.Sorted(maps.Keys(images)) {
		named, err := reference.ParseNormalizedNamed(name)
		if err != nil || !reference.IsNameOnly(named) {
			return nil, sandbox.Invalid.At("images", "images: %.200q is not the name of an image; write it without a tag or a digest", name)
		} else if other := all[named.Name()]; other != nil {
			return nil, sandbox.Invalid.At("images", "images: %s and %s are one image; leave one out", other.asWritten, name)
		}
		image, err := f.Placeholders().Fill(images[name])
		if err != nil {
			return nil, sandbox.Invalid.At("images", "images: %s: %v", name, err)
		} else if _, err := reference.ParseNormalizedNamed(image); err != nil {
			return nil, sandbox.Invalid.At("images", "images: %s becomes %.300q, which is no image; a tag has only letters, digits and _.-, as ${commit} and ${name} have", name, image)
		}
		all[named.Name()] = &replacement{asWritten: name, image: image}
	}
	return all, nil
}

// apply refuses a replacement that replaces nothing, since a misspelt one would have a reviewer look at the wrong code.
func (r replacements) apply(objects []environment.Manifest) error {
	if len(r) == 0 {
		return nil
	}
	seen := make(map[string]bool)
	for _, object := range objects {
		eachContainer(object, func(container map[string]any) {
			image, _ := container["image"].(string)
			named, err := reference.ParseNormalizedNamed(untagged(image))
			if err != nil {
				return
			}
			if seen[reference.FamiliarName(named)] = true; r[named.Name()] != nil {
				container["image"], r[named.Name()].used = r[named.Name()].image, true
			}
		})
	}
	for _, name := range slices.Sorted(maps.Keys(r)) {
		if !r[name].used {
			return sandbox.Invalid.At("images", "images: no container has the image %s; leave it out, or name one of [%.500s]",
				r[name].asWritten, strings.Join(slices.Sorted(maps.Keys(seen)), ", "))
		}
	}
	return nil
}

// untagged does not parse the tag, which a manifest may leave empty or hold a place for.
func untagged(image string) string {
	image, _, _ = strings.Cut(image, "@")
	if colon := strings.LastIndexByte(image, ':'); colon > strings.LastIndexByte(image, '/') {
		return image[:colon]
	}
	return image
}

// eachContainer goes by shape and not by kind, to find the pod templates of custom resources too.
func eachContainer(value any, visit func(map[string]any)) {
	switch value := value.(type) {
	case []any:
		for _, item := range value {
			eachContainer(item, visit)
		}
	case map[string]any:
		for key, field := range value {
			list, isList := field.([]any)
			if !isList || key != "containers" && key != "initContainers" && key != "ephemeralContainers" {
				eachContainer(field, visit)
				continue
			}
			for _, item := range list {
				if container, ok := item.(map[string]any); ok {
					visit(container)
				}
			}
		}
	}
}
