package share

import (
	"bytes"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"
	"unsafe"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/testenv"
)

const guestID = 1000

func must(t testing.TB, errs ...error) {
	t.Helper()
	if err := errors.Join(errs...); err != nil {
		t.Fatal(err)
	}
}

func equal[T comparable](t testing.TB, what string, got, want T) {
	t.Helper()
	if got != want {
		t.Errorf("%s: got %v, want %v", what, got, want)
	}
}

// sh changes directory in the child, after its exec: until then this process could not answer for a mount.
func sh(t testing.TB, dir, script string) string {
	t.Helper()
	out, err := exec.CommandContext(t.Context(), "sh", "-ec", `cd "$0"; `+script, dir).CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", script, err, out)
	}
	return strings.TrimSpace(string(out))
}

// made returns a directory that a script has filled.
func made(t testing.TB, script string) string {
	t.Helper()
	dir := testenv.Dir(t)
	sh(t, dir, script)
	return dir
}

func copyOf(t testing.TB, dir string) string {
	t.Helper()
	return made(t, "cp -a '"+dir+"/.' .")
}

func contentOf(t testing.TB, path ...string) string {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(path...))
	must(t, err)
	return string(data)
}

func private(dir string) Share { return Share{Name: "w", Source: dir, Writable: true, Exclusive: true} }

func live(dir string) Share { return Share{Name: "w", Source: dir, Writable: true, NoSetID: true} }

func eachKind(t *testing.T, test func(*testing.T, func(dir string) Share)) {
	t.Run("exclusive", func(t *testing.T) { test(t, private) })
	t.Run("live", func(t *testing.T) { test(t, live) })
}

// client stands for a guest's kernel.
type client struct {
	testing.TB
	*Server
}

func serve(t testing.TB, shares ...Share) client {
	t.Helper()
	s, err := New(shares, guestID, guestID)
	must(t, err)
	t.Cleanup(func() { must(t, s.Close()) })
	return client{t, s}
}

func raw[T any](v T) []byte { return bytesOf(&v) }

func text(texts ...string) []byte { return []byte(strings.Join(texts, "\x00") + "\x00") }

func message(op uint32, node uint64, parts ...[]byte) []byte {
	body := bytes.Join(parts, nil)
	return append(raw(inHeader{Len: uint32(int(unsafe.Sizeof(inHeader{})) + len(body)), Opcode: op, Unique: 7, Node: node}), body...)
}

func decode[T any](t testing.TB, r *request) T {
	t.Helper()
	v, ok := take[T](r)
	if !ok {
		t.Fatalf("the reply is too short for a %T", v)
	}
	return v
}

func (c client) send(message []byte) (*request, unix.Errno) {
	c.Helper()
	reply := c.Handle(message)
	r := &request{rest: bytes.Clone(reply)}
	h := decode[outHeader](c, r)
	if int(h.Len) != len(reply) || h.Unique != 7 || h.Error != 0 && len(r.rest) > 0 {
		c.Fatalf("a reply of %d bytes starts with %+v", len(reply), h)
	}
	return r, unix.Errno(-h.Error)
}

func (c client) errno(op uint32, node uint64, parts ...[]byte) unix.Errno {
	c.Helper()
	_, errno := c.send(message(op, node, parts...))
	return errno
}

func (c client) do(op uint32, node uint64, parts ...[]byte) *request {
	c.Helper()
	r, errno := c.send(message(op, node, parts...))
	if errno != 0 {
		c.Fatalf("operation %d: %v", op, errno)
	}
	return r
}

func (c client) entry(path string) entryOut {
	c.Helper()
	e := entryOut{Node: rootID}
	for base := range strings.SplitSeq(path, "/") {
		e = decode[entryOut](c, c.do(opLookup, e.Node, text(base)))
	}
	return e
}

func (c client) id(path string) uint64 { c.Helper(); return c.entry(path).Node }

func (c client) opened(path string, flags uint32) uint64 {
	c.Helper()
	return decode[handleFlags](c, c.do(opOpen, c.id(path), raw(openIn{Flags: flags}))).Handle
}

func (c client) content(handle uint64) string {
	c.Helper()
	return string(c.do(opRead, 0, raw(ioIn{Handle: handle, Size: maxData})).rest)
}

// page returns some of a directory's names, and where the rest start.
func (c client) page(dir uint64, offset int64, size uint32) (names []string, _ int64) {
	c.Helper()
	for r := c.do(opReaddir, dir, raw(ioIn{Offset: offset, Size: size})); len(r.rest) > 0; {
		d := decode[dirent](c, r)
		names, offset, r.rest = append(names, string(r.rest[:d.NameLen])), d.Offset, r.rest[(d.NameLen+7)&^7:]
	}
	return names, offset
}

func (c client) saved() []byte {
	c.Helper()
	var state bytes.Buffer
	_, err := c.Save(&state)
	must(c, err)
	return state.Bytes()
}

func (c client) onto(shares ...Share) client {
	c.Helper()
	next := serve(c.TB, shares...)
	must(c, next.Load(bytes.NewReader(c.saved())))
	return next
}

// checkTables fails if the server's tables disagree with each other.
func (c client) checkTables() {
	c.Helper()
	children, names := make(map[*node]int), 0
	for at, n := range c.byName {
		if children[at.dir]++; c.byID[n.id] != n || c.byID[at.dir.id] != at.dir {
			c.Fatalf("%q names a dropped node, or is in one", at.base)
		}
	}
	for _, n := range c.byID {
		_, idle := c.idle[n]
		if names += len(n.names); n.children != children[n] || idle != (n.lookups == 0 && n.children == 0 && len(n.handles) == 0 && !n.isTop()) {
			c.Fatalf("a node with %d children, idle %t, is %+v", children[n], idle, n)
		}
	}
	equal(c, "names", names, len(c.byName))
}
