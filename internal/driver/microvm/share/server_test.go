package share

import (
	"fmt"
	"os"
	"runtime"
	"slices"
	"strings"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/testenv"
)

func TestNewRefuses(t *testing.T) {
	dir := made(t, "mkfifo fifo")
	for what, shares := range map[string][]Share{
		"a path for a name": {{Name: "a/b", Source: dir}},
		"one name twice":    {private(dir), private(dir)},
		"a fifo":            {private(dir + "/fifo")},
		"nothing":           {private(dir + "/absent")},
	} {
		if _, err := New(shares, 0, 0); err == nil {
			t.Errorf("%s was shared", what)
		}
	}
}

func TestNamesStayInTheirDirectory(t *testing.T) {
	dir := made(t, "mkdir -p in/sub; touch outside")
	c := serve(t, private(dir+"/in"))
	top := c.id("w")
	for i, ask := range []func(base string) unix.Errno{
		func(base string) unix.Errno { return c.errno(opMkdir, top, raw(mkdirIn{Mode: 0o755}), text(base)) },
		func(base string) unix.Errno { return c.errno(opRmdir, top, text(base)) },
		func(base string) unix.Errno { return c.errno(opSymlink, top, text(base, "target")) },
		func(base string) unix.Errno { return c.errno(opLookup, top, text(base)) },
		func(base string) unix.Errno { return c.errno(opRename, top, raw(top), text(base, "moved")) },
		func(base string) unix.Errno { return c.errno(opLink, top, raw(c.id("w/moved")), text(base)) },
		func(base string) unix.Errno { return c.errno(opUnlink, top, text(base)) },
		func(base string) unix.Errno { return c.errno(opCreate, top, raw(createIn{Mode: 0o600}), text(base)) },
		func(base string) unix.Errno { return c.errno(opRename, top, raw(top), text("moved", base)) },
	} {
		for _, base := range []string{"", ".", "..", "../outside", "sub/x", dir + "/outside"} {
			equal(t, fmt.Sprintf("request %d with %q", i, base), ask(base), unix.EINVAL)
		}
		equal(t, "a long name", ask(strings.Repeat("x", 256)), unix.ENAMETOOLONG)
		equal(t, fmt.Sprintf("request %d with a good name", i), ask("good"), 0)
	}
}

func TestNothingLeadsOutside(t *testing.T) {
	eachKind(t, func(t *testing.T, kind func(string) Share) {
		for what, swap := range map[string]string{
			"a link for the directory": "rm -r in/dir; ln -s ../out in/dir",
			"the directory moved out":  "mv in/dir out/dir; ln -s ../out/dir in/dir",
			"a link for the file":      "ln -sf ../../out/file in/dir/file",
			"a fifo for the file":      "rm in/dir/file; mkfifo in/dir/file",
		} {
			dir := made(t, "mkdir -p in/dir out; echo in >in/dir/file; echo out >out/file")
			c := serve(t, kind(dir+"/in"))
			sub, file := c.id("w/dir"), c.id("w/dir/file")
			requests := [][]byte{
				message(opSetattr, file, raw(setattrIn{Valid: setMode | setSize | setMtime, Mode: 0o600, Size: 1})),
				message(opLink, sub, raw(file), text("twin")),
				message(opOpen, file, raw(openIn{Flags: unix.O_RDWR | unix.O_TRUNC})),
			}
			for _, m := range requests {
				r, errno := c.send(m)
				if equal(t, "before the swap", errno, 0); len(r.rest) == len(raw(handleFlags{})) {
					c.do(opRelease, file, r.rest)
				}
			}
			c.do(opUnlink, sub, text("twin"))
			sh(t, dir, "echo in >in/dir/file; "+swap)
			before := testenv.Fingerprint(t, dir+"/out")
			for _, m := range requests {
				_, errno := c.send(m)
				equal(t, what, errno, unix.ESTALE)
			}
			if c.errno(opCreate, sub, raw(createIn{Flags: unix.O_RDWR | unix.O_TRUNC}), text("file")) == 0 {
				t.Errorf("%s: a create opened what was there", what)
			}
			equal(t, what+" changed", fmt.Sprint(testenv.Differing(before, testenv.Fingerprint(t, dir+"/out"))), "[]")
		}
	})
}

func TestAnOpenFileThatTheHostMovesOut(t *testing.T) {
	dir := made(t, "mkdir in; printf text >in/file")
	c := serve(t, live(dir+"/in"))
	file, h := c.id("w/file"), c.opened("w/file", unix.O_RDONLY)
	sh(t, dir, "mv in/file .")
	equal(t, "reading", c.content(h), "text")
	equal(t, "stat", c.errno(opGetattr, file), 0)
	equal(t, "opening it to write", c.errno(opOpen, file, raw(openIn{Flags: unix.O_RDWR})), unix.ESTALE)
	equal(t, "linking it back", c.errno(opLink, c.id("w"), raw(file), text("back")), unix.ESTALE)
	sh(t, dir, "rm file")
	equal(t, "once it is nobody's", c.errno(opOpen, file, raw(openIn{Flags: unix.O_RDWR})), 0)
}

func TestLinksAndFifosAreNotOpened(t *testing.T) {
	dir := made(t, "mkdir in; echo out >file; ln -s ../file in/link; ln -s .. in/up; mkfifo in/fifo")
	c := serve(t, private(dir+"/in"))
	before := sh(t, dir, "stat -c '%a %s %y %h' file")
	for _, path := range []string{"w/link", "w/fifo"} {
		n := c.id(path)
		equal(t, "opening "+path, c.errno(opOpen, n, raw(openIn{})), unix.EPERM)
		equal(t, "truncating "+path, c.errno(opSetattr, n, raw(setattrIn{Valid: setSize})), unix.EPERM)
		equal(t, "marking "+path, c.errno(opSetxattr, n, raw(xattrIn{}), text("user.a")), unix.EPERM)
		equal(t, "syncing "+path, c.errno(opFsyncdir, n), unix.EPERM)
		c.do(opSetattr, n, raw(setattrIn{Valid: setMtime, Mtime: 5}))
		c.do(opLink, c.id("w"), raw(n), text(path[2:]+"2"))
	}
	equal(t, "a link's mode", c.errno(opSetattr, c.id("w/link"), raw(setattrIn{Valid: setMode})), unix.EOPNOTSUPP)
	equal(t, "through a link", c.errno(opLookup, c.id("w/up"), text("file")), unix.ENOTDIR)
	equal(t, "the link's target", sh(t, dir, "stat -c '%a %s %y %h' file"), before)
	equal(t, "the link itself", sh(t, dir, "stat -c '%Y %h' in/link"), "5 2")
}

func TestRefusals(t *testing.T) {
	dir, shown := made(t, "echo a >file"), made(t, "echo b >file")
	c := serve(t, live(dir), Share{Name: "r", Source: shown}, Share{Name: "x", Source: made(t, "touch file"), Writable: true})
	w, r, x, file, readOnly := c.id("w"), c.id("r"), c.id("x"), c.id("w/file"), c.id("r/file")
	h, hr := c.opened("w/file", unix.O_RDWR), c.opened("r/file", unix.O_RDONLY)
	setUID := raw(setattrIn{Valid: setMode, Mode: 0o4755})
	for what, test := range map[string]struct {
		message []byte
		want    unix.Errno
	}{
		"an old kernel":           {message(opInit, 0, raw(initIn{Major: 7, Minor: 20})), unix.EPROTO},
		"Linux 6.1":               {message(opInit, 0, raw(initIn{Major: 7, Minor: 37})), 0},
		"an unknown request":      {message(999, w), unix.ENOSYS},
		"a wrong length":          {append(message(opGetattr, w), 0), unix.EINVAL},
		"a short argument":        {message(opSetattr, file, raw(count{})), unix.EINVAL},
		"an unended name":         {message(opLookup, w, []byte("file")), unix.EINVAL},
		"an invented node":        {message(opGetattr, 999), unix.ESTALE},
		"an invented handle":      {message(opRead, file, raw(ioIn{Handle: 999})), unix.EBADF},
		"too large a read":        {message(opRead, file, raw(ioIn{Handle: h, Size: maxData + 1})), unix.EINVAL},
		"a write without data":    {message(opWrite, file, raw(ioIn{Handle: h, Size: 2}), []byte("x")), unix.EINVAL},
		"a write":                 {message(opWrite, file, raw(ioIn{Handle: h, Size: 1}), []byte("x")), 0},
		"preallocation":           {message(opFallocate, file), unix.EOPNOTSUPP},
		"a device":                {message(opMknod, w, raw(mknodIn{Mode: unix.S_IFCHR}), text("dev")), unix.EPERM},
		"a fifo":                  {message(opMknod, w, raw(mknodIn{Mode: unix.S_IFIFO}), text("fifo")), 0},
		"a whiteout":              {message(opRename2, w, raw(rename2In{NewDir: w, Flags: unix.RENAME_WHITEOUT}), text("file", "b")), unix.EINVAL},
		"a capability":            {message(opSetxattr, file, raw(xattrIn{}), text("security.capability")), unix.EOPNOTSUPP},
		"setuid":                  {message(opSetattr, file, setUID), unix.EPERM},
		"setuid where it may":     {message(opSetattr, c.id("x/file"), setUID), 0},
		"a setgid create":         {message(opCreate, w, raw(createIn{Mode: 0o2755}), text("new")), unix.EPERM},
		"a setuid mknod":          {message(opMknod, w, raw(mknodIn{Mode: unix.S_IFREG | 0o4755}), text("new")), unix.EPERM},
		"a link across shares":    {message(opLink, w, raw(c.id("x/file")), text("new")), unix.EXDEV},
		"a move across shares":    {message(opRename, w, raw(x), text("file", "new")), unix.EXDEV},
		"a directory in the root": {message(opMkdir, rootID, raw(mkdirIn{}), text("new")), unix.EROFS},
		"read-only: open":         {message(opOpen, readOnly, raw(openIn{Flags: unix.O_WRONLY})), unix.EROFS},
		"read-only: truncate":     {message(opOpen, readOnly, raw(openIn{Flags: unix.O_TRUNC})), unix.EROFS},
		"read-only: write":        {message(opWrite, readOnly, raw(ioIn{Handle: hr, Size: 1}), []byte("x")), unix.EBADF},
		"read-only: copy":         {message(opCopyFileRange, file, raw(copyIn{From: h, To: hr, Len: 1})), unix.EBADF},
		"read-only: chmod":        {message(opSetattr, readOnly, raw(setattrIn{Valid: setMode})), unix.EROFS},
		"read-only: attribute":    {message(opRemovexattr, readOnly, text("user.a")), unix.EROFS},
		"read-only: link":         {message(opLink, w, raw(readOnly), text("new")), unix.EROFS},
		"read-only: create":       {message(opCreate, r, raw(createIn{}), text("new")), unix.EROFS},
		"read-only: unlink":       {message(opUnlink, r, text("file")), unix.EROFS},
		"read-only: move":         {message(opRename, r, raw(w), text("file", "new")), unix.EROFS},
	} {
		_, errno := c.send(test.message)
		equal(t, what, errno, test.want)
	}
	equal(t, "the reply to half a header", len(c.Handle(make([]byte, 20))), 0)
	equal(t, "the reply to a short batch", len(c.Handle(message(opBatchForget, 0, raw(count{N: 1 << 31})))), 0)
	equal(t, "the read-only share", sh(t, shown, "ls; cat file"), "file\nb")
}

func TestWhatMayBeCached(t *testing.T) {
	dir := made(t, "touch file")
	c := serve(t, private(dir), Share{Name: "live", Source: dir})
	equal(t, "the top, before a look inside", c.entry("w").AttrValid, 0)
	equal(t, "a file", c.entry("w/file").AttrValid, forever)
	equal(t, "the top, after it", c.entry("w").AttrValid, forever)
	equal(t, "the top's name", c.entry("w").EntryValid, 0)
	equal(t, "an absent file", c.entry("w/absent"), entryOut{EntryValid: forever})
	equal(t, "an absent share", c.errno(opLookup, rootID, text("absent")), unix.ENOENT)
	e := c.entry("live/file")
	equal(t, "a live file", e.AttrValid+e.EntryValid, 0)
	equal(t, "an absent live file", c.errno(opLookup, c.id("live"), text("absent")), unix.ENOENT)
}

func TestLimits(t *testing.T) {
	c := serve(t, private(made(t, "touch 0 1 2 3 4")))
	c.maxNodes, c.maxHandles = 4, 1
	top, first, second := c.id("w"), c.id("w/0"), c.id("w/1")
	h := c.opened("w/2", unix.O_RDONLY)
	equal(t, "a node too many", c.errno(opLookup, top, text("3")), unix.ENFILE)
	equal(t, "a handle too many", c.errno(opOpen, second, raw(openIn{})), unix.ENFILE)
	c.Handle(message(opForget, first, raw(uint64(1))))
	c.do(opRelease, 0, raw(handleFlags{Handle: h}))
	c.opened("w/3", unix.O_RDONLY)
	equal(t, "a forgotten node", c.errno(opGetattr, first), unix.ESTALE)
	c.checkTables()
}

func TestADeepTreeNeedsNoDescriptors(t *testing.T) {
	c := serve(t, private(testenv.Dir(t)))
	descriptors := func() int {
		entries, err := os.ReadDir("/proc/self/fd")
		must(t, err)
		return len(entries)
	}
	before, n := descriptors(), c.id("w")
	for range 100 {
		n = decode[entryOut](t, c.do(opMkdir, n, raw(mkdirIn{Mode: 0o777}), text(strings.Repeat("x", 255)))).Node
	}
	equal(t, "the mode, whatever the umask", decode[attrOut](t, c.do(opGetattr, n)).Attr.Mode, unix.S_IFDIR|0o777)
	equal(t, "descriptors", descriptors(), before)
}

func TestDirectoriesThatTheHostTurnsOver(t *testing.T) {
	dir := made(t, "mkdir -p a/b")
	c := serve(t, live(dir))
	a, b := c.id("w/a"), c.id("w/a/b")
	sh(t, dir, "mv a/b b; mv a b/a")
	equal(t, "the inner", c.id("w/b"), b)
	equal(t, "the outer", c.id("w/b/a"), a)
	c.checkTables()
}

func TestALargeDirectory(t *testing.T) {
	testenv.Bulk(t)
	dir := made(t, "touch 0 1 2")
	const files = 2*maxListed + 10
	for i := 3; i < files; i++ {
		must(t, os.Link(fmt.Sprint(dir, "/", i%3), fmt.Sprint(dir, "/", i)))
	}
	c := serve(t, private(dir))
	var all []string
	for names, offset := c.page(c.id("w"), 0, 4096); len(names) > 0; names, offset = c.page(c.id("w"), offset, 4096) {
		all = append(all, names...)
	}
	equal(t, "entries", len(all), files+2)
	slices.Sort(all)
	equal(t, "different entries", len(slices.Compact(all)), files+2)
}

func TestDataIsNotAllocated(t *testing.T) {
	c := serve(t, private(made(t, "touch file")))
	in := raw(ioIn{Handle: c.opened("w/file", unix.O_RDWR), Size: maxData})
	write, read := message(opWrite, 0, in, make([]byte, maxData)), message(opRead, 0, in)
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	for range 20 {
		c.Handle(write)
		c.Handle(read)
	}
	runtime.ReadMemStats(&after)
	if size := after.TotalAlloc - before.TotalAlloc; size > maxData/4 {
		t.Errorf("moving 40 MiB allocated %d bytes", size)
	}
	equal(t, "the reply", len(c.Handle(read)), len(raw(outHeader{}))+maxData)
}
