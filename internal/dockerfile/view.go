package dockerfile

import (
	"bytes"
	"errors"
	"io/fs"
	"path"
	"strings"
	"time"

	"github.com/paddock-sandbox/paddock/internal/buildfiles"
	"github.com/paddock-sandbox/paddock/internal/image/tree"
)

const (
	maxLinks = 40 // as in Linux
	maxPath  = 4096
)

// A view is a tree that files are copied from. Names are absolute, with its own root, and pass through no link.
type view interface {
	content
	// stat returns fs.ErrNotExist for what is absent.
	stat(name string) (entry, error)
	list(dir string) ([]string, error)
}

type content interface {
	open(name string, use buildfiles.Use) error
}

type entry struct {
	buildfiles.Entry
	// node is set for a file of an image, which has an owner and may have other names.
	node *tree.Node
}

func (e entry) isLink() bool { return e.Mode.Type() == fs.ModeSymlink }

// resolve follows the links in a name as if the tree were a root. Parts that are missing are kept.
func resolve(stat func(string) (entry, error), name string) (string, error) {
	at, rest, links := "/", name, 0
	for rest != "" {
		var part string
		part, rest, _ = strings.Cut(rest, "/")
		next := path.Join(at, part)
		if len(next) > maxPath {
			return "", invalid("%.100q is longer than %d bytes; shorten it", name, maxPath)
		}
		e, err := stat(next)
		switch {
		case err != nil && !errors.Is(err, fs.ErrNotExist):
			return "", err
		case err != nil || !e.isLink():
			at = next
		case links == maxLinks:
			return "", invalid("%.200q leads through more than %d links; undo their loop", name, maxLinks)
		default:
			if rest, links = e.Link+"/"+rest, links+1; path.IsAbs(e.Link) {
				at = "/"
			}
		}
	}
	return at, nil
}

// codeView is a directory of the code.
type codeView struct {
	files *buildfiles.Files
	dir   string
}

func (v codeView) stat(name string) (entry, error) {
	e, err := v.files.Lstat(path.Join(v.dir, name))
	return entry{Entry: e}, err
}

func (v codeView) list(dir string) ([]string, error) { return v.files.Names(path.Join(v.dir, dir)) }

func (v codeView) open(name string, use buildfiles.Use) error {
	return v.files.Open(path.Join(v.dir, name), use)
}

func (v codeView) digest(name string) (string, error) { return v.files.Digest(path.Join(v.dir, name)) }

// treeView is the files of an image or a stage.
type treeView struct{ *tree.Tree }

func (v treeView) stat(name string) (entry, error) {
	n := v.Lookup(name)
	if n == nil {
		return entry{}, fs.ErrNotExist
	}
	return entry{buildfiles.Entry{Mode: n.Mode, ModTime: n.ModTime, Link: n.Link}, n}, nil
}

func (v treeView) list(dir string) ([]string, error) { return v.List(dir), nil }

func (v treeView) open(name string, use buildfiles.Use) error {
	n := v.Lookup(name)
	r, err := v.Open(n)
	if err != nil {
		return err
	}
	defer r.Close()
	return use(n.Size, r)
}

// dataContent is one file in memory.
type dataContent []byte

func (d dataContent) open(_ string, use buildfiles.Use) error {
	return use(int64(len(d)), bytes.NewReader(d))
}

// hostContent is one file in Scratch.
type hostContent string

func (h hostContent) open(_ string, use buildfiles.Use) error {
	return buildfiles.OpenOnHost(string(h), use)
}

// single is the pick of a file that lies in no tree.
func single(c content, base string, mode fs.FileMode, modified time.Time) []pick {
	return []pick{{content: c, base: base, items: []item{{name: base, entry: entry{Entry: buildfiles.Entry{Mode: mode, ModTime: modified}}}}}}
}

func notThere(name string, err error) error {
	if errors.Is(err, fs.ErrNotExist) {
		return invalid("%.200q does not exist; correct the path, and see that git does not ignore it", name)
	}
	return err
}
