package image

import (
	"bytes"
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"unicode/utf8"

	"github.com/paddock-sandbox/paddock/internal/fstree"
	"github.com/paddock-sandbox/paddock/internal/image/erofs"
	"github.com/paddock-sandbox/paddock/internal/image/tree"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

var derivedDirs = []string{factsDir, disksDir, dirsDir}

// chainOf names an image's files. Images that differ only in their settings share them.
func chainOf(c Config) string { return hashOf(fmt.Sprint(c.RootFS.DiffIDs)) }

// Tree reads the headers of an image's layers. The tree is the caller's own, and can be used until Release.
func (l *Lease) Tree(ctx context.Context, img Image) (*tree.Tree, error) {
	if _, err := l.use(img.Config); err != nil {
		return nil, err
	}
	t := tree.New()
	for _, diffID := range img.Config.RootFS.DiffIDs {
		if err := t.Apply(ctx, l.LayerPath(string(diffID))); err != nil {
			return nil, err
		}
	}
	return t, nil
}

// withTree is Tree for a short use, of which only a few run at once, since a large tree takes much memory.
func (l *Lease) withTree(ctx context.Context, img Image, use func(*tree.Tree) error) error {
	if err := l.store.trees.Acquire(ctx, 1); err != nil {
		return err
	}
	defer l.store.trees.Release(1)
	t, err := l.Tree(ctx, img)
	if err != nil {
		return err
	}
	return use(t)
}

// Resolve returns the names, free of links, that some have in a sandbox that starts from the image. It reads the layers only the first time.
func (l *Lease) Resolve(ctx context.Context, img Image, names []string) ([]string, error) {
	key := fmt.Sprintf("resolve %s %q", chainOf(img.Config), names)
	if value, _, ok := l.Step(key); ok {
		return strings.Split(string(value), "\x00"), nil
	}
	found := make([]string, len(names))
	err := l.withTree(ctx, img, func(t *tree.Tree) (err error) {
		t.Ready()
		for i, name := range names {
			if found[i], err = follow(t, name); err != nil {
				return err
			}
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return found, l.PutStep(key, []byte(strings.Join(found, "\x00")))
}

func follow(t *tree.Tree, name string) (string, error) {
	found, err := t.Resolve(name, true)
	if err != nil || !utf8.ValidString(found) || strings.ContainsRune(found, 0) {
		return "", sandbox.Errorf(sandbox.Invalid, "the image's links lead %.200q to no place where something could be mounted; choose another place", name)
	}
	return found, nil
}

// Facts reads the image's layers only the first time.
func (l *Lease) Facts(ctx context.Context, img Image) (tree.Facts, error) {
	if _, err := l.use(img.Config); err != nil {
		return tree.Facts{}, err
	}
	// They are kept as a gob, since JSON would change names that are not UTF-8.
	path := l.hold(factsDir, chainOf(img.Config))
	if facts, ok := readFacts(path); ok {
		return facts, nil
	}
	unlock, err := l.store.lock(ctx, path, "")
	if err != nil {
		return tree.Facts{}, err
	}
	defer unlock()
	if facts, ok := readFacts(path); ok {
		return facts, nil
	}
	var facts tree.Facts
	if err := l.withTree(ctx, img, func(t *tree.Tree) error { facts = t.Facts(); return nil }); err != nil {
		return tree.Facts{}, err
	}
	var data bytes.Buffer
	if err := gob.NewEncoder(&data).Encode(facts); err != nil {
		return tree.Facts{}, err
	}
	return facts, l.store.write(path, data.Bytes(), false)
}

func readFacts(path string) (facts tree.Facts, ok bool) {
	data, err := os.ReadFile(path)
	ok = err == nil && gob.NewDecoder(bytes.NewReader(data)).Decode(&facts) == nil
	return facts, ok
}

// Disk returns an EROFS image of the files, ready to start from. It is made once, and nobody may change it.
func (l *Lease) Disk(ctx context.Context, img Image) (path string, err error) {
	return l.derive(ctx, img, disksDir, func(t *tree.Tree, at string) error {
		w, err := erofs.Create(at)
		if err != nil {
			return err
		}
		if err := errors.Join(w.Write(ctx, t), w.Close()); err != nil {
			return err
		}
		return fstree.Sync(at)
	})
}

// Dir is Disk as a directory, which tree.Unpack writes.
func (l *Lease) Dir(ctx context.Context, img Image) (path string, err error) {
	return l.derive(ctx, img, dirsDir, func(t *tree.Tree, at string) error {
		if err := t.Unpack(ctx, "/", at); err != nil {
			return err
		}
		return fstree.Flush(at)
	})
}

func (l *Lease) derive(ctx context.Context, img Image, kind string, write func(t *tree.Tree, at string) error) (string, error) {
	if _, err := l.use(img.Config); err != nil {
		return "", err
	}
	path := l.hold(kind, chainOf(img.Config))
	if fstree.Exists(path) {
		return path, nil
	}
	unlock, err := l.store.lock(ctx, path, "the image to be unpacked")
	if err != nil {
		return "", err
	}
	defer unlock()
	if fstree.Exists(path) {
		return path, nil
	}
	sandbox.Report(ctx, sandbox.Progress{Text: "unpacking image " + short(img.ID)})
	// An image's files may be open to all, so they are made where no other user can reach them.
	private := l.store.temp()
	if err := os.Mkdir(private, 0o700); err != nil {
		return "", err
	}
	defer fstree.Remove(private) //nolint:errcheck // the next Open clears tmp
	at := filepath.Join(private, kind)
	if err := l.withTree(ctx, img, func(t *tree.Tree) error {
		t.Ready()
		return l.WithRoom(t.Space(), func() error { return write(t, at) })
	}); err != nil {
		return "", err
	}
	return path, os.Rename(at, path)
}
