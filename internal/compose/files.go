package compose

import (
	"errors"
	"fmt"
	"io/fs"
	"path"
	"strings"

	"github.com/compose-spec/compose-go/v2/paths"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/paddock-sandbox/paddock/internal/sandbox"
	"github.com/paddock-sandbox/paddock/internal/services"
)

// reference is a file, and the setting that names it.
type reference struct {
	// name is from the top of the code, unless it is anchored.
	name     string
	by       setting
	optional bool
}

// anchored reports whether a path means the same from any directory.
func anchored(name string) bool {
	return path.IsAbs(name) || strings.HasPrefix(name, "~") || paths.IsWindowsAbs(name) || isRemote(name)
}

func isRemote(name string) bool {
	return strings.Contains(name, "://") || strings.HasPrefix(name, "git@") || strings.HasPrefix(name, "github.com/")
}

// from returns what a path that is written in dir is called in the directory that dir is relative to.
func from(dir, name string) string {
	if anchored(name) {
		return name
	}
	return "./" + path.Join(dir, name)
}

// inCode returns a path's clean form from the top of the code, unless it is elsewhere.
func (l *load) inCode(name string) (string, bool) {
	if paths.IsWindowsAbs(name) {
		name = "/" + strings.ReplaceAll(name, `\`, "/")
	} else if !anchored(name) {
		name = path.Join(l.top, name)
	}
	if name = path.Clean(name); !sandbox.Within(name, l.top) {
		return "", false
	}
	return path.Join(".", name[len(l.top):]), true
}

// read returns a file's name from the top and its text, in UTF-8 with LF. One that cannot be had is empty if it is optional,
// and otherwise a finding and errIncomplete.
func (l *load) read(r reference) (name, text string, err error) {
	name, ok := l.inCode(r.name)
	if !ok {
		const outside = "%.200s is outside the code, and only the code's files are read"
		if !r.optional {
			l.refuse(r.by, outside, strings.TrimPrefix(r.name, "./"))
			return "", "", errIncomplete
		} else if r.by.property != "" {
			l.unsupported(r.by, outside, strings.TrimPrefix(r.name, "./"))
		}
		return r.name, "", nil
	}
	if text, ok := l.texts[name]; ok {
		return name, text, nil
	}
	at := place{file: name}
	if err := l.spend(filesRead, 1, at); err != nil {
		return "", "", err
	}
	data, err := l.request.Read(name, maxFileBytes)
	switch absent := errors.Is(err, fs.ErrNotExist); {
	case absent && r.optional:
		return name, "", nil
	case absent:
		l.find(r.by, services.Finding{Kind: services.MissingFile, Fatal: true,
			Reason: fmt.Sprintf("the code has no file %.200s; create it, or if git ignores it, name it with --carry", name)})
		return "", "", errIncomplete
	case err != nil:
		return "", "", at.errorf("%v; it must be a file of up to %s", err, sandbox.FormatSize(maxFileBytes))
	}
	if err := l.spend(bytesRead, len(data), at); err != nil {
		return "", "", err
	}
	if data, _, err = transform.Bytes(unicode.BOMOverride(transform.Nop), data); err != nil {
		return "", "", at.errorf("%v; save the file as UTF-8", err)
	}
	l.texts[name] = strings.NewReplacer("\r\n", "\n", "\r", "\n").Replace(string(data))
	return name, l.texts[name], nil
}

// rebase rewrites the relative paths of a canonical model, which are from dir, to be from the directory that dir is relative to.
func rebase(dict map[string]any, dir string) {
	move := func(parent any, key string) {
		if name, ok := mapping(parent)[key].(string); ok {
			mapping(parent)[key] = from(dir, name)
		}
	}
	for _, service := range mapping(dict["services"]) {
		move(mapping(service)["build"], "context")
		for _, file := range list(mapping(service)["env_file"]) {
			move(file, "path")
		}
		for _, volume := range list(mapping(service)["volumes"]) {
			if mapping(volume)["type"] == "bind" {
				move(volume, "source")
			}
		}
	}
	for _, section := range []string{"secrets", "configs"} {
		for _, object := range mapping(dict[section]) {
			move(object, "file")
		}
	}
}

// mapping and list return nil for a value of another type, which the schema is left to refuse.
func mapping(value any) map[string]any {
	m, _ := value.(map[string]any)
	return m
}

func list(value any) []any {
	items, _ := value.([]any)
	return items
}
