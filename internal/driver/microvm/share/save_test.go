package share

import (
	"bytes"
	"fmt"
	"io"
	"math/rand/v2"
	"os"
	"slices"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/fstree"
	"github.com/paddock-sandbox/paddock/internal/testenv"
)

func TestNumbersSurviveACopy(t *testing.T) {
	dir := made(t, "mkdir d; touch d/file forgotten; ln d/file twin")
	c := serve(t, private(dir))
	file, forgotten := c.entry("w/d/file"), c.entry("w/forgotten")
	equal(t, "the host's number", fmt.Sprint(file.Attr.Ino), sh(t, dir, "stat -c %i twin"))
	c.Handle(message(opForget, forgotten.Node, raw(uint64(1))))
	c = c.onto(private(copyOf(t, dir)))
	c = c.onto(private(copyOf(t, dir)), Share{Name: "original", Source: dir})
	for path, want := range map[string]entryOut{"w/twin": file, "w/forgotten": forgotten} {
		got := c.entry(path)
		got.Attr.Atime, got.Attr.AtimeNsec = want.Attr.Atime, want.Attr.AtimeNsec
		equal(t, path, got, want)
	}
	if c.entry("original/twin").Attr.Ino == file.Attr.Ino {
		t.Error("two files have one number")
	}
	c.checkTables()
}

func TestOpenFilesSurviveACopy(t *testing.T) {
	dir := made(t, "mkdir d; for f in d/kept deleted gone; do printf $f >$f; done; touch -d @5 d/kept gone")
	c := serve(t, private(dir))
	kept, deleted, gone := c.opened("w/d/kept", unix.O_RDWR), c.opened("w/deleted", unix.O_RDWR), c.opened("w/gone", unix.O_RDONLY)
	c.do(opUnlink, c.id("w"), text("deleted"))
	c.do(opRename, c.id("w"), raw(c.id("w")), text("d", "e"))
	held, err := c.Save(io.Discard)
	must(t, err)
	equal(t, "held", fmt.Sprint(held), fmt.Sprint([]Held{{"w", "e/kept", 6, time.Unix(5, 0)}, {"w", "gone", 4, time.Unix(5, 0)}}))
	fork := copyOf(t, dir)
	sh(t, fork, "rm gone; mkfifo gone")
	forked := c.onto(private(fork)).onto(private(fork))
	for _, h := range []uint64{kept, deleted} {
		forked.do(opWrite, 0, raw(ioIn{Handle: h, Size: 1}), []byte("X"))
	}
	equal(t, "the deleted file", forked.content(deleted), "Xeleted")
	equal(t, "the copy", contentOf(t, fork, "e/kept"), "X/kept")
	equal(t, "the originals", c.content(kept)+c.content(deleted), "d/keptdeleted")
	equal(t, "what is gone", forked.errno(opRead, 0, raw(ioIn{Handle: gone})), unix.ESTALE)
	equal(t, "a share made read-only", c.onto(Share{Name: "w", Source: fork}).errno(opWrite, 0, raw(ioIn{Handle: kept})), unix.ESTALE)

	c.do(opWrite, 0, raw(ioIn{Handle: deleted, Offset: MaxDeleted, Size: 1}), []byte("X"))
	if _, err := c.Save(io.Discard); err == nil || !strings.Contains(err.Error(), "deleted files") {
		t.Errorf("too much was deleted, and Save said %v", err)
	}
}

func TestASocketSurvivesACopy(t *testing.T) {
	dir, fork := testenv.Dir(t), testenv.Dir(t)
	c := serve(t, private(dir))
	socket := decode[entryOut](t, c.do(opMknod, c.id("w"), raw(mknodIn{Mode: unix.S_IFSOCK | 0o750}), text("socket")))
	got := c.onto(private(fork)).entry("w/socket")
	equal(t, "its node", got.Node, socket.Node)
}

func TestAListingGoesOnInACopy(t *testing.T) {
	dir := made(t, "touch $(seq 100)")
	c := serve(t, private(dir))
	first, offset := c.page(c.id("w"), 0, 1024)
	fork := copyOf(t, dir)
	must(t, os.Remove(fork+"/"+first[5]))
	rest, _ := c.onto(private(fork)).page(c.id("w"), offset, maxData)
	equal(t, "entries", len(first)+len(rest), 102)
	equal(t, "different entries", len(slices.Compact(slices.Sorted(slices.Values(append(first, rest...))))), 102)
}

// busy returns a server that has some of everything, and requests that suit it.
func busy(t testing.TB, kind func(string) Share) (c client, dir string, requests [][]byte) {
	dir = t.TempDir()
	t.Cleanup(func() { must(t, fstree.Remove(dir)) })
	must(t, os.MkdirAll(dir+"/in/d", 0o755), os.Mkdir(dir+"/out", 0o755), os.Symlink("../out", dir+"/in/l"), unix.Mkfifo(dir+"/in/p", 0o600))
	for _, file := range []string{"in/a", "in/b", "out/a"} {
		must(t, os.WriteFile(dir+"/"+file, []byte(file), 0o644))
	}
	c = serve(t, kind(dir+"/in"))
	top, d, a, l := c.id("w"), c.id("w/d"), c.id("w/a"), c.id("w/l")
	h, deleted := c.opened("w/a", unix.O_RDWR), c.opened("w/b", unix.O_RDWR)
	c.do(opUnlink, top, text("b"))
	c.do(opLink, d, raw(a), text("a"))
	return c, dir, [][]byte{
		message(opLookup, top, text("p")), message(opLookup, top, text("d")), message(opLookup, l, text("a")), message(opReadlink, l),
		message(opForget, d, raw(uint64(1))), message(opBatchForget, 0, raw(count{N: 1}), raw(forgetOne{a, 1})),
		message(opSetattr, a, raw(setattrIn{Valid: setSize | setMtime})), message(opGetattr, a), message(opStatfs, d),
		message(opMkdir, d, raw(mkdirIn{Mode: 0o755}), text("d")), message(opRmdir, d, text("d")), message(opUnlink, d, text("a")),
		message(opSymlink, top, text("b", "../out/a")), message(opCreate, top, raw(createIn{Flags: 2, Mode: 0o644}), text("b")),
		message(opRename, top, raw(d), text("b", "a")), message(opLink, top, raw(a), text("b")),
		message(opRename2, top, raw(rename2In{NewDir: top, Flags: unix.RENAME_EXCHANGE}), text("d", "l")),
		message(opOpen, a, raw(openIn{})), message(opRelease, a, raw(handleFlags{Handle: h})), message(opReaddirplus, top, raw(ioIn{Size: 4096})),
		message(opRead, a, raw(ioIn{Handle: deleted, Size: 9})), message(opWrite, a, raw(ioIn{Handle: h, Size: 1}), []byte("x")),
		message(opSetxattr, a, raw(xattrIn{}), text("user.a")), message(opListxattr, a, raw(xattrIn{Size: 99})),
	}
}

func (c client) checkOutside(dir string) {
	c.Helper()
	entries, err := os.ReadDir(dir + "/out")
	must(c, err)
	equal(c, "outside", fmt.Sprint(len(entries), contentOf(c, dir, "out/a")), "1out/a")
}

func TestDamagedRequests(t *testing.T) {
	eachKind(t, func(t *testing.T, kind func(string) Share) {
		for seed := range uint64(40) {
			random := rand.New(rand.NewPCG(seed, 0))
			c, dir, requests := busy(t, kind)
			for range 300 {
				m := bytes.Clone(requests[random.IntN(len(requests))])
				switch random.IntN(4) {
				case 0:
					m[random.IntN(len(m))] = byte(random.Uint32())
				case 1:
					m[16] = byte(random.IntN(12)) // the node
				}
				c.Handle(m)
				c.checkTables()
			}
			c.checkOutside(dir)
		}
	})
}

func TestLoadRefuses(t *testing.T) {
	c, dir, _ := busy(t, private)
	state := c.saved()
	fresh := serve(t, private(dir+"/in"))
	for size := range state {
		if fresh.Load(bytes.NewReader(state[:size])) == nil {
			t.Fatalf("%d bytes of %d were loaded", size, len(state))
		}
	}
	newer := bytes.Clone(state)
	newer[len(stateMagic)]++
	for want, err := range map[string]error{
		"version":        fresh.Load(bytes.NewReader(newer)),
		"is missing":     serve(t).Load(bytes.NewReader(state)),
		"already in use": c.Load(bytes.NewReader(state)),
		"a file has":     serve(t, private(dir+"/in/a")).Load(bytes.NewReader(state)),
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}
	must(t, fresh.Load(bytes.NewReader(state)))
}

func FuzzHandle(f *testing.F) {
	_, _, requests := busy(f, private)
	for i, m := range requests {
		f.Add(m, requests[(i+1)%len(requests)], i%2 == 0)
	}
	f.Fuzz(func(t *testing.T, first, second []byte, exclusive bool) {
		c, dir, _ := busy(t, func(dir string) Share { return Share{Name: "w", Source: dir, Writable: true, Exclusive: exclusive} })
		for _, m := range [][]byte{first, second, first} {
			copy(m, raw(uint32(len(m))))
			if reply := c.Handle(m); len(reply) > MaxMessage {
				t.Fatalf("a reply of %d bytes", len(reply))
			}
			c.checkTables()
		}
		c.checkOutside(dir)
	})
}

func FuzzLoad(f *testing.F) {
	c, _, _ := busy(f, private)
	f.Add(c.saved())
	f.Fuzz(func(t *testing.T, state []byte) {
		_, dir, requests := busy(t, private)
		c := serve(t, private(dir+"/in"))
		_ = c.Load(bytes.NewReader(state)) // it must go on working either way
		for _, m := range requests {
			c.Handle(m)
			c.checkTables()
		}
		c.checkOutside(dir)
	})
}
