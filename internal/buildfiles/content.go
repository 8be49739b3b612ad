package buildfiles

import (
	"bytes"
	"context"
	"crypto/sha256"
	"encoding/hex"
	"io"
	"os"
	"path/filepath"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/checkout"
	"github.com/paddock-sandbox/paddock/internal/git"
	"github.com/paddock-sandbox/paddock/internal/lfs"
)

const (
	maxAttributes = 1 << 20
	// maxConverted bounds a file whose line endings or encoding git changes, which passes through memory.
	maxConverted = 256 << 20
)

// repo is one repository of a snapshot.
type repo struct {
	checkout.Part
	format         string
	objects, sizes batch

	// scratch holds a repository with an index of the tree, from which git reads attributes.
	scratch string
	indexed git.Git
	// inLFS and converted are by name. They are nil until an attribute may matter.
	inLFS, converted map[string]bool
}

func newRepo(p checkout.Part, format string) *repo {
	return &repo{Part: p, format: format, objects: batch{git: p.Git(), option: "--batch"}, sizes: batch{git: p.Git(), option: "--batch-check"}}
}

func (r *repo) close() error {
	_, _ = r.objects.stop(), r.sizes.stop() // every answer has been checked
	return os.RemoveAll(r.scratch)
}

// rules are what the .gitattributes files in and above a directory may do to its files.
type rules struct {
	// ids are those of the ones that do anything.
	ids string
	lfs bool
}

func (c *code) rulesOf(dir *node) (r rules, err error) {
	if dir.rules != nil {
		return *dir.rules, nil
	} else if dir.parent != nil && dir.parent.repo == dir.repo {
		if r, err = c.rulesOf(dir.parent); err != nil {
			return r, err
		}
	}
	if file := dir.children[".gitattributes"]; file != nil && file.repo != nil && file.mode.IsRegular() {
		text, err := file.repo.objects.all(c.ctx, "blob", file.id, maxAttributes)
		if err != nil {
			return r, err
		}
		has := func(word string) bool { return strings.Contains(text, word) }
		// Beneath one that does something, any other may undo that.
		if r.lfs = r.lfs || has("filter=lfs"); r.ids != "" || r.lfs || has("eol=crlf") || has("ident") || has("working-tree-encoding") {
			r.ids += " " + file.id
		}
	}
	dir.rules = &r
	return r, nil
}

// large returns the path of the LFS object that a file points to, if it is a pointer and the object is here.
func (c *code) large(n *node) (string, error) {
	if r, err := c.rulesOf(n.parent); err != nil || !r.lfs {
		return "", err
	} else if size, err := n.repo.sizes.size(c.ctx, "blob", n.id); err != nil || size >= lfs.MaxPointer {
		return "", err
	}
	text, err := n.repo.objects.all(c.ctx, "blob", n.id, lfs.MaxPointer)
	if pointer, ok := lfs.Parse(text); ok {
		return lfs.Find(pointer, n.repo.Stores...), nil
	}
	return "", err
}

func (c *code) digest(name string) (digest string, err error) {
	err = c.with(name, 0, func(n *node) error {
		if n.repo == nil {
			sum := sha256.New()
			_, err := io.Copy(sum, io.NewSectionReader(n.content, 0, n.content.Size()))
			digest = hex.EncodeToString(sum.Sum(nil))
			return err
		}
		object, err := c.large(n)
		if err != nil {
			return err
		}
		if digest = n.id + n.parent.rules.ids + " " + filepath.Base(object); n.parent.rules.ids != "" {
			digest += " " + name // attributes go by it
		}
		return nil
	})
	return digest, err
}

func (c *code) stored(name string, use Use) error { return c.read(name, false, use) }

func (c *code) open(name string, use Use) error { return c.read(name, true, use) }

func (c *code) read(name string, convert bool, use Use) error {
	return c.with(name, 0, func(n *node) error {
		r := n.repo
		if r == nil {
			return use(n.content.Size(), io.NewSectionReader(n.content, 0, n.content.Size()))
		}
		object, err := c.large(n)
		if err != nil {
			return err
		}
		if object != "" || convert && n.parent.rules.ids != "" {
			if err := r.readAttributes(c.ctx); err != nil {
				return err
			}
		}
		switch within := strings.TrimPrefix(name, r.Path+"/"); {
		case object != "" && r.inLFS[within]:
			return OpenOnHost(object, use)
		case convert && r.converted[within]:
			var content bytes.Buffer
			if err := r.indexed.Stream(c.ctx, nil, git.Bounded(&content, maxConverted), "cat-file", "--filters", ":0:"+within); err != nil {
				return err
			}
			return use(int64(content.Len()), &content)
		}
		return r.objects.read(c.ctx, "blob", n.id, use)
	})
}

// OpenOnHost passes on the content of a file whose path is trusted.
func OpenOnHost(name string, use Use) error {
	f, err := os.Open(name)
	if err != nil {
		return err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return err
	}
	return use(info.Size(), f)
}

// readAttributes asks a git with no configuration, and so no filter, which files a checkout would change.
func (r *repo) readAttributes(ctx context.Context) (err error) {
	if r.converted != nil {
		return nil
	} else if r.scratch == "" {
		if r.scratch, err = os.MkdirTemp("", "paddock-attributes-"); err != nil {
			return err
		}
	}
	gitDir := filepath.Join(r.scratch, ".git")
	if err := git.Init(gitDir, r.format); err != nil {
		return err
	}
	r.indexed = git.OnHost(r.scratch).Unconfigured().With("GIT_DIR="+gitDir, "GIT_WORK_TREE=.").WithObjects(filepath.Join(gitDir, "objects"), r.Objects...)
	// The listing comes first because it is bounded, and read-tree is not.
	names, err := r.indexed.Output(ctx, "ls-tree", "-r", "-z", "--name-only", r.Tree)
	if err != nil {
		return err
	} else if _, err := r.indexed.Output(ctx, "read-tree", r.Tree); err != nil {
		return err
	}
	listing, err := r.indexed.Feed(ctx, names, "check-attr", "--cached", "--stdin", "-z", "--all")
	if err != nil {
		return err
	}
	r.inLFS, r.converted = make(map[string]bool), make(map[string]bool)
	for fields := git.Split(listing, "\x00"); len(fields) >= 3; fields = fields[3:] {
		switch name, setting := fields[0], fields[1]+"="+fields[2]; {
		case setting == "filter=lfs":
			r.inLFS[name] = true
		case setting == "eol=crlf", setting == "ident=set", fields[1] == "working-tree-encoding":
			r.converted[name] = true
		}
	}
	return nil
}
