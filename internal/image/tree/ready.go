package tree

import "io/fs"

// Ready gives the tree what a sandbox needs to start from it: real directories and files for the runtime to mount over.
func (t *Tree) Ready() {
	for _, name := range []string{"proc", "sys", "dev"} {
		t.needDir(name, 0o755)
	}
	t.set(t.root, ".paddock", newDir(0o755))
	// gVisor mounts a file system of its own over a /tmp that is empty.
	t.set(t.needDir("tmp", fs.ModeSticky|0o777), ".paddock", emptyFile())
	// Where /etc is a link, its place is taken by a copy of the directory that it leads to.
	if etc := t.follow("/etc"); etc != nil && etc.Mode.IsDir() && etc != t.root.Child("etc") {
		t.set(t.root, "etc", etc.clone())
	}
	etc := t.needDir("etc", 0o755)
	for _, name := range []string{"hosts", "hostname", "resolv.conf"} {
		t.set(etc, name, emptyFile())
	}
}

func emptyFile() *Node { return &Node{Mode: 0o644, ModTime: epoch} }

func (t *Tree) set(dir *Node, name string, n *Node) { dir.children[name] = entry{n, t.layers} }

func (t *Tree) needDir(name string, perm fs.FileMode) *Node {
	if n := t.root.Child(name); n == nil || !n.Mode.IsDir() {
		t.set(t.root, name, newDir(perm))
	}
	return t.root.Child(name)
}
