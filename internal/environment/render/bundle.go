package render

import (
	"archive/tar"
	"bytes"
	"context"
	"errors"
	"io/fs"
	"path"
	"slices"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/buildfiles"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// The bounds on what is gathered. MaxEntries counts each file and directory that is looked at.
const (
	MaxInput   = 32 * sandbox.MiB
	MaxFile    = 8 * sandbox.MiB
	MaxEntries = 10000
	maxDepth   = 32
	maxPath    = 1024
	// maxParsed bounds a file that the daemon reads itself, to learn what else is needed, and maxAllParsed all of them.
	maxParsed    = sandbox.MiB
	maxAllParsed = 4 * sandbox.MiB
)

// bundle is the archive of the files that a rendering needs. A link's name holds what the link leads to.
type bundle struct {
	ctx     context.Context
	files   *buildfiles.Files
	archive bytes.Buffer
	tar     *tar.Writer
	// added has the files, and followed those whose references have been added too.
	added, followed map[string]bool
	links           map[string]string
	entries, parsed int
}

func newBundle(ctx context.Context, files *buildfiles.Files) *bundle {
	b := &bundle{ctx: ctx, files: files, added: make(map[string]bool), followed: make(map[string]bool), links: make(map[string]string)}
	b.tar = tar.NewWriter(&b.archive)
	return b
}

// find returns the name, free of links, of what a name leads to. Its error is fs.ErrNotExist if nothing is there.
func (b *bundle) find(name string) (resolved string, isDir bool, _ error) {
	if b.entries++; b.entries > MaxEntries {
		return "", false, sandbox.Errorf(sandbox.Invalid, "there are more than %d files to render, as at %.200q; name a smaller directory, or list the rest in .helmignore", MaxEntries, name)
	} else if b.ctx.Err() != nil {
		return "", false, context.Cause(b.ctx)
	}
	resolved, err := b.files.Resolve(name)
	if err != nil {
		return "", false, err
	}
	entry, err := b.files.Lstat(resolved)
	return resolved, entry.Mode.IsDir(), err
}

// need is find for what a Spec names.
func (b *bundle) need(name string) (resolved string, isDir bool, err error) {
	if resolved, isDir, err = b.find(name); errors.Is(err, fs.ErrNotExist) {
		err = sandbox.Errorf(sandbox.Invalid, "the code has no %.200q; give a path from its top, to something that git does not ignore", name)
	}
	return resolved, isDir, err
}

func (b *bundle) add(name string) error {
	if b.added[name] {
		return nil
	}
	data, err := b.files.Read(name, MaxFile)
	if err != nil {
		return err
	} else if int64(b.archive.Len()+len(data)) > MaxInput {
		return sandbox.Errorf(sandbox.Invalid, "the files to render have more than %s, as at %.200q; name a smaller directory, or list the rest in .helmignore", sandbox.FormatSize(MaxInput), name)
	} else if err := b.tar.WriteHeader(&tar.Header{Name: name, Size: int64(len(data)), Mode: 0o644}); err != nil {
		return err
	}
	b.added[name] = true
	_, err = b.tar.Write(data)
	return err
}

// peek returns nothing of a file that is not there.
func (b *bundle) peek(name string) ([]byte, error) {
	data, err := b.files.Read(name, maxParsed)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if b.parsed += len(data); int64(b.parsed) > maxAllParsed {
		return nil, sandbox.Errorf(sandbox.Invalid, "the files that name other files have more than %s, as at %.200q; make them smaller", sandbox.FormatSize(maxAllParsed), name)
	}
	return bytes.TrimPrefix(data, []byte("\uFEFF")), err
}

// walk visits the files beneath a directory, in order, by their names within it. It passes over what skip names.
func (b *bundle) walk(top, within string, skip func(name string, isDir bool) bool, visit func(name string) error) error {
	if strings.Count(within, "/") >= maxDepth {
		return sandbox.Errorf(sandbox.Invalid, "%.200q lies more than %d directories deep; look for a link that leads to its own directory", path.Join(top, within), maxDepth)
	}
	names, err := b.files.List(path.Join(top, within))
	if err != nil {
		return err
	}
	for _, listed := range names {
		name, isDir := path.Join(within, listed), strings.HasSuffix(listed, "/")
		if path.Base(name) == ".git" || skip(name, isDir) {
			continue
		} else if _, _, err = b.find(path.Join(top, name)); errors.Is(err, fs.ErrNotExist) {
			return sandbox.Errorf(sandbox.Invalid, "%.200q is a link that leads nowhere; mend it or remove it", path.Join(top, name))
		} else if err == nil && isDir {
			err = b.walk(top, name, skip, visit)
		} else if err == nil {
			err = visit(name)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// addManifests returns the files that are named, and the YAML and JSON beneath the directories that are.
func (b *bundle) addManifests(names []string) (files []string, _ error) {
	add := func(name string) error {
		if slices.Contains(kustomizationNames, path.Base(name)) {
			return sandbox.Errorf(sandbox.Invalid, "%.200q is a kustomization; give its directory as kustomize, and not as manifests", name)
		} else if !b.added[name] {
			files = append(files, name)
		}
		return b.add(name)
	}
	for _, name := range names {
		resolved, isDir, err := b.need(name)
		found := !isDir
		if err == nil && !isDir {
			err = add(resolved)
		} else if err == nil {
			err = b.walk(resolved, "", isNoManifest, func(file string) error {
				found = true
				return add(path.Join(resolved, file))
			})
		}
		if err != nil {
			return nil, err
		} else if !found {
			return nil, sandbox.Errorf(sandbox.Invalid, "%.200q has no file that ends in .yaml, .yml or .json; name a directory of manifests", name)
		}
	}
	return files, nil
}

func isNoManifest(name string, isDir bool) bool {
	return strings.HasPrefix(path.Base(name), ".") || !isDir && !slices.Contains([]string{".yaml", ".yml", ".json"}, strings.ToLower(path.Ext(name)))
}
