// Package tree merges an image's layers in memory. The contents of files stay in the layers, so nothing
// that a layer says can reach the host's files, and owners and modes are kept without root.
package tree

import (
	"io/fs"
	"iter"
	"maps"
	"path"
	"slices"
	"strings"
	"syscall"
	"time"
)

// The limits of one tree, over all of its layers.
const (
	maxEntries  = 4_000_000
	maxDepth    = 256
	maxPath     = 4095
	maxName     = 255
	maxLinks    = 40
	maxMetadata = 512 << 20 // directories, paths, targets of links, and extended attributes
	maxSparse   = 16 << 30  // the sizes of sparse files, holes included
)

// Node is a directory, a regular file, a symbolic link or a named pipe. Hard links share one Node. Callers do not change it.
type Node struct {
	Mode     fs.FileMode
	UID, GID int
	ModTime  time.Time
	// Size is that of a regular file.
	Size   int64
	Link   string
	Xattrs map[string]string
	// Content is the same for two regular files only if their bytes are.
	Content Content

	children map[string]entry
	// cleared is the last layer that hid what lower ones had in this directory.
	cleared int
}

// Content is where a file's bytes lie.
type Content struct {
	layer string
	// offset is that of the bytes, or of a sparse file's header.
	offset int64
	sparse bool
}

// entry is a name in a directory.
type entry struct {
	node *Node
	// layer is the last that wrote it, or anything beneath it.
	layer int
}

// Tree is an image's files. Several goroutines may read it at once.
type Tree struct {
	root   *Node
	layers int
	// These count what all layers have brought, whether or not it is still there.
	entries          int
	metadata, sparse int64
}

var epoch = time.Unix(0, 0)

func newDir(perm fs.FileMode) *Node {
	return &Node{Mode: fs.ModeDir | perm, ModTime: epoch, children: map[string]entry{}}
}

// New returns a tree with nothing but its root.
func New() *Tree { return &Tree{root: newDir(0o755)} }

// Clone returns a tree that changes apart from t. The two share every Node that is not a directory.
func (t *Tree) Clone() *Tree {
	c := *t
	c.root = t.root.clone()
	return &c
}

func (n *Node) clone() *Node {
	c := *n
	c.children = maps.Clone(n.children)
	for name, e := range n.children {
		if e.node.Mode.IsDir() {
			c.children[name] = entry{e.node.clone(), e.layer}
		}
	}
	return &c
}

// Names returns the sorted names in a directory.
func (n *Node) Names() []string { return slices.Sorted(maps.Keys(n.children)) }

// Child returns what a directory has by that name, or nil. So may n be.
func (n *Node) Child(name string) *Node {
	if n == nil {
		return nil
	}
	return n.children[name].node
}

// Lookup follows no link. It returns nil if there is no such file.
func (t *Tree) Lookup(name string) *Node {
	n := t.root
	for part := range strings.SplitSeq(path.Clean("/"+name), "/") {
		if part != "" {
			n = n.Child(part)
		}
	}
	return n
}

// List returns the sorted names in a directory. It follows no link.
func (t *Tree) List(dir string) []string {
	if n := t.Lookup(dir); n != nil {
		return n.Names()
	}
	return nil
}

// Walk yields top and all that is beneath it by absolute name, in order, each directory before its files. It follows no link.
func (t *Tree) Walk(top string) iter.Seq2[string, *Node] {
	return func(yield func(string, *Node) bool) {
		if n := t.Lookup(top); n != nil {
			n.walk(path.Clean("/"+top), yield)
		}
	}
}

func (n *Node) walk(name string, yield func(string, *Node) bool) bool {
	if !yield(name, n) {
		return false
	}
	for _, child := range n.Names() {
		if !n.Child(child).walk(strings.TrimSuffix(name, "/")+"/"+child, yield) {
			return false
		}
	}
	return true
}

// Space returns about how much disk the tree takes once it is written out.
func (t *Tree) Space() int64 {
	const block = 4096
	seen := map[*Node]bool{}
	var sum func(n *Node) int64
	sum = func(n *Node) int64 {
		total := n.Size + block
		for _, e := range n.children {
			if !seen[e.node] {
				seen[e.node] = true
				total += sum(e.node)
			}
		}
		return total
	}
	return sum(t.root)
}

// Resolve returns the absolute name, free of links, that name has for a process whose root is the tree. Parts that do not exist are kept.
func (t *Tree) Resolve(name string, followLast bool) (string, error) {
	parts, _, err := t.resolve(name, followLast)
	if err != nil {
		return "", &fs.PathError{Op: "resolve", Path: name, Err: err}
	}
	return "/" + strings.Join(parts, "/"), nil
}

// Way reports which of dirs are entered on the way to name, and whether a link is followed within one. dirs are free of links.
func (t *Tree) Way(name string, dirs []string) (entered []string, linkWithin bool) {
	tops, enters := make([][]string, len(dirs)), make([]bool, len(dirs))
	for i, dir := range dirs {
		tops[i] = strings.FieldsFunc(dir, func(r rune) bool { return r == '/' })
	}
	_, _, _ = t.walk(name, true, func(in []string, n *Node) { // Resolve reports a failure
		isLink := n != nil && n.Link != ""
		for i, top := range tops {
			if (isLink || !enters[i]) && len(in) >= len(top) && slices.Equal(in[:len(top)], top) {
				enters[i], linkWithin = true, linkWithin || isLink
			}
		}
	})
	for i, dir := range dirs {
		if enters[i] {
			entered = append(entered, dir)
		}
	}
	return entered, linkWithin
}

// resolve also returns how many parts it looked at.
func (t *Tree) resolve(name string, followLast bool) (parts []string, steps int, _ error) {
	return t.walk(name, followLast, func([]string, *Node) {})
}

// walk is resolve that tells of each directory in which it looks a name up, and of what it finds there.
func (t *Tree) walk(name string, followLast bool, see func(in []string, n *Node)) (parts []string, steps int, _ error) {
	nodes := []*Node{t.root} // of each prefix of parts; nil where there is none
	name = strings.TrimRight(name, "/")
	for links := 0; name != ""; steps++ {
		var part string
		part, name, _ = strings.Cut(name, "/")
		n := nodes[len(parts)].Child(part)
		if part != "" && part != "." && part != ".." {
			see(parts, n)
		}
		switch {
		case part == "" || part == ".":
		case part == "..":
			parts = parts[:max(len(parts)-1, 0)]
			nodes = nodes[:len(parts)+1]
		case len(part) > maxName || len(parts) == maxDepth:
			return nil, steps, syscall.ENAMETOOLONG
		case n == nil || n.Link == "" || name == "" && !followLast:
			parts, nodes = append(parts, part), append(nodes, n)
		case links == maxLinks:
			return nil, steps, syscall.ELOOP
		default:
			links++
			if path.IsAbs(n.Link) {
				parts, nodes = parts[:0], nodes[:1]
			}
			name = n.Link + "/" + name
		}
	}
	return parts, steps, nil
}

// follow returns what name leads to, or nil.
func (t *Tree) follow(name string) *Node {
	parts, _, err := t.resolve(name, true)
	if err != nil {
		return nil
	}
	return t.at(parts)
}

func (t *Tree) at(parts []string) *Node {
	n := t.root
	for _, part := range parts {
		n = n.Child(part)
	}
	return n
}
