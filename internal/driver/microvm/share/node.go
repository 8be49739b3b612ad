package share

import (
	"slices"

	"golang.org/x/sys/unix"
)

// node is a file that the guest knows, or knew. It holds no descriptor: it is found again by one of its names.
type node struct {
	tree *tree
	// id is never given to another. ino is what stat shows in the guest.
	id, ino uint64
	kind    uint32
	// linked says that it has several names on the host.
	linked bool
	// key is zero from a Load until the file is next seen.
	key hostKey
	// names has the likeliest last. A directory has one at most, and the top of a share none.
	names []name

	// These keep it in use: the kernel's references, the names within it, and its open files.
	lookups  uint64
	children int
	handles  []*handle

	// While the host's ctime is hostCtime the guest sees ctime, so that git takes a copy for the file that it knew.
	mtime, ctime, hostCtime int64
	// last is how it looked when the guest removed it. A fifo or a working directory may be in use after that.
	last *attr
}

type name struct {
	dir  *node
	base string
}

type hostKey struct{ dev, ino uint64 }

func keyOf(st *unix.Stat_t) hostKey { return hostKey{st.Dev, st.Ino} }

func kindOf(st *unix.Stat_t) uint32 { return st.Mode & unix.S_IFMT }

type nodeTable struct {
	byID     map[uint64]*node
	byIno    map[uint64]*node
	byName   map[name]*node
	lastID   uint64
	maxNodes int
	// idle are out of use, and are kept while there is room so that their numbers survive a Load.
	idle map[*node]struct{}
	// loosened may have gone out of use during this request.
	loosened []*node
}

func newNodeTable(size uint32) nodeTable {
	return nodeTable{
		byID: make(map[uint64]*node, size), byIno: make(map[uint64]*node, size), byName: make(map[name]*node, size),
		idle: make(map[*node]struct{}), lastID: rootID, maxNodes: MaxNodes,
	}
}

// node returns what the guest means by an id.
func (t *nodeTable) node(id uint64) (*node, error) {
	if n := t.byID[id]; n != nil && (n.lookups > 0 || n.isTop()) {
		return n, nil
	}
	return nil, unix.ESTALE
}

func (t *nodeTable) room() int { return t.maxNodes - max(len(t.byID), len(t.byName)) }

func (t *nodeTable) newNode(in *tree, st *unix.Stat_t) *node {
	t.lastID++
	n := &node{tree: in, id: t.lastID, ino: st.Ino, kind: kindOf(st)}
	// The host's number may be taken by a file of another device, or by one from before a Load.
	for n.ino <= rootID || t.byIno[n.ino] != nil {
		n.ino += 1<<31 + 1
	}
	t.byID[n.id], t.byIno[n.ino] = n, n
	return n
}

func (n *node) isTop() bool { return n == n.tree.top }

// is reports whether the file that has n's name is n. Where nobody else renames, the name is proof enough,
// and the host's number is not: an overlay may change it at the first write.
func (n *node) is(st *unix.Stat_t) bool {
	// The guest remembers where a link leads, and a new link often gets the number of the one that it replaces.
	if n.kind == unix.S_IFLNK && !n.tree.Exclusive && n.mtime != st.Mtim.Nano() {
		return false
	}
	return n.kind == kindOf(st) && (n.key == keyOf(st) || n.key == hostKey{} || n.tree.Exclusive)
}

// bind records that n is the given file, as it is now.
func (n *node) bind(st *unix.Stat_t) {
	copied := n.key == hostKey{} && n.tree.Exclusive && n.ctime != 0 && n.mtime == st.Mtim.Nano()
	if !copied && n.hostCtime != st.Ctim.Nano() {
		n.ctime = st.Ctim.Nano()
	}
	n.mtime, n.hostCtime, n.linked = st.Mtim.Nano(), st.Ctim.Nano(), st.Nlink > 1 && n.kind != unix.S_IFDIR
	if n.key != keyOf(st) {
		n.unkey()
		if n.key = keyOf(st); !n.isTop() {
			n.tree.byKey[n.key] = n
		}
	}
}

func (n *node) unkey() {
	if n.tree.byKey[n.key] == n {
		delete(n.tree.byKey, n.key)
	}
}

// within reports whether the directory n is, or is beneath, another.
func (n *node) within(other *node) bool {
	for range MaxDepth {
		if n == other || len(n.names) == 0 {
			break
		}
		n = n.names[0].dir
	}
	return n == other
}

// enter returns the node of the file that was found at a name, and counts a reference of the kernel's to it.
func (t *nodeTable) enter(at name, st *unix.Stat_t) (*node, error) {
	n := t.byName[at]
	if n == nil || !n.is(st) {
		if t.room() <= 0 {
			return nil, unix.ENFILE
		}
		if n = at.dir.tree.byKey[keyOf(st)]; n != nil && !n.is(st) {
			t.retire(n)
			n = nil
		}
		if n == nil || at.dir.within(n) {
			n = t.newNode(at.dir.tree, st)
		}
		for len(n.names) > 0 && (n.kind == unix.S_IFDIR || st.Nlink == 1) { // the host has moved it
			t.unname(n.names[0])
		}
		t.addName(n, at)
	} else if last := len(n.names) - 1; last > 0 && !n.tree.Exclusive { // another of its names may be on a read-only mount
		n.names[slices.Index(n.names, at)], n.names[last] = n.names[last], at
	}
	n.bind(st)
	n.lookups++
	delete(t.idle, n)
	return n, nil
}

func (t *nodeTable) addName(n *node, at name) {
	t.unname(at)
	t.byName[at], n.names, n.last = n, append(n.names, at), nil
	at.dir.children++
	delete(t.idle, at.dir)
}

// unname takes a name from the node that has it, if any, and returns that.
func (t *nodeTable) unname(at name) *node {
	n := t.byName[at]
	if n != nil {
		delete(t.byName, at)
		i := slices.Index(n.names, at)
		n.names = slices.Delete(n.names, i, i+1)
		at.dir.children--
		t.loosened = append(t.loosened, n, at.dir)
	}
	return n
}

// retire lets another file have the numbers of one that is gone from the host, which reuses them at once.
func (t *nodeTable) retire(n *node) {
	n.unkey()
	if len(n.handles) == 0 && t.byIno[n.ino] == n {
		delete(t.byIno, n.ino)
	}
}

func (t *nodeTable) drop(n *node) {
	for len(n.names) > 0 {
		t.unname(n.names[len(n.names)-1])
	}
	t.retire(n)
	delete(t.byID, n.id)
	delete(t.idle, n)
}

// tidy drops the nodes that are of no more use, and enough idle ones to leave room for the next request.
func (s *Server) tidy() {
	for {
		for len(s.loosened) > 0 {
			last := len(s.loosened) - 1
			n := s.loosened[last]
			s.loosened = slices.Delete(s.loosened, last, last+1)
			switch {
			case n.lookups > 0 || n.children > 0 || len(n.handles) > 0 || n.isTop() || s.byID[n.id] != n:
			case n.tree.Exclusive && len(n.names) > 0:
				s.idle[n] = struct{}{}
			default:
				s.drop(n)
			}
		}
		if len(s.idle) == 0 || s.room() > s.maxNodes/128 {
			return
		}
		for n := range s.idle {
			s.drop(n)
			break
		}
	}
}

func (s *Server) forget(r *request, lookups uint64) error {
	s.unreference(forgetOne{r.Node, lookups})
	return nil
}

func (s *Server) batchForget(r *request, in count) error {
	for range in.N {
		one, ok := take[forgetOne](r)
		if !ok {
			return unix.EINVAL
		}
		s.unreference(one)
	}
	return nil
}

func (s *Server) unreference(one forgetOne) {
	if n := s.byID[one.Node]; n != nil {
		n.lookups -= min(n.lookups, one.Lookups)
		s.loosened = append(s.loosened, n)
	}
}
