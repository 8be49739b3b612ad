package share

import (
	"bytes"
	"errors"
	"fmt"
	"os"
	"runtime"
	"sync"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/testenv"
)

// mount is a server behind this machine's kernel. Only the test's goroutine and its children see it.
// They must not open its files with package os, whose poller would wait for this same process.
type mount struct {
	t   *testing.T
	dir string

	mu       sync.Mutex
	server   client
	requests int
}

// ownMounts gives the goroutine a thread with a mount namespace of its own. Both end with the test.
func ownMounts(t *testing.T) {
	t.Helper()
	if os.Geteuid() != 0 {
		t.Skip("only root may open /dev/fuse")
	}
	runtime.LockOSThread()
	testenv.Need(t, unix.Unshare(unix.CLONE_NEWNS))
	must(t, unix.Mount("", "/", "", unix.MS_PRIVATE|unix.MS_REC, ""))
}

// mounted starts with no shares and then loads them, as a VM does.
func mounted(t *testing.T, shares ...Share) *mount {
	t.Helper()
	ownMounts(t)
	device, err := unix.Open("/dev/fuse", unix.O_RDWR|unix.O_CLOEXEC, 0)
	testenv.Need(t, err)
	m, empty := &mount{t: t, dir: t.TempDir(), server: serve(t)}, t.TempDir()
	must(t, unix.Mount("share", m.dir, "fuse", unix.MS_NODEV, fmt.Sprintf("fd=%d,rootmode=40000,user_id=0,group_id=0,allow_other,default_permissions", device)))
	done := make(chan error)
	go func() {
		err := errors.Join(confine(empty), m.relay(device))
		unix.Close(device)
		done <- err
	}()
	t.Cleanup(func() { must(t, unix.Unmount(m.dir, unix.MNT_FORCE|unix.MNT_DETACH), <-done, m.server.Close()) })
	equal(t, "the root, without shares", sh(t, m.dir, "ls; test ! -e w"), "")
	m.moveTo(shares...)
	return m
}

// confine leaves the goroutine what the server has in its jail.
func confine(root string) error {
	runtime.LockOSThread()
	if err := unix.Unshare(unix.CLONE_FS); err != nil {
		return err
	}
	capabilities := [2]unix.CapUserData{{Effective: 1 << unix.CAP_DAC_OVERRIDE, Permitted: 1 << unix.CAP_DAC_OVERRIDE}}
	return errors.Join(unix.Chroot(root), unix.Chdir("/"), unix.Capset(&unix.CapUserHeader{Version: unix.LINUX_CAPABILITY_VERSION_3}, &capabilities[0]))
}

func (m *mount) relay(device int) error {
	for buffer := make([]byte, MaxMessage); ; {
		n, err := unix.Read(device, buffer)
		if err == nil {
			m.mu.Lock()
			m.requests++
			if reply := m.server.Handle(buffer[:n]); reply != nil {
				_, err = unix.Write(device, reply)
			}
			m.mu.Unlock()
		}
		if errors.Is(err, unix.ENODEV) {
			return nil
		} else if err != nil && !errors.Is(err, unix.EINTR) && !errors.Is(err, unix.ENOENT) { // the request was given up
			return err
		}
	}
}

// moveTo replaces the server with one that has loaded its state.
func (m *mount) moveTo(shares ...Share) {
	m.t.Helper()
	m.mu.Lock()
	defer m.mu.Unlock()
	m.server.checkTables()
	next, err := New(shares, guestID, guestID) // it must outlast the mount, whose clean-up closes it
	must(m.t, err)
	state := m.server.saved()
	must(m.t, m.server.Close(), next.Load(bytes.NewReader(state)))
	m.server = client{m.t, next}
}

func (m *mount) sh(script string) string { m.t.Helper(); return sh(m.t, m.dir+"/w", script) }

func (m *mount) count() int {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.requests
}

const git = `export GIT_CONFIG_GLOBAL=/dev/null SUDO_UID=1000; git() { command git -c user.name=a -c user.email=a@example.com "$@"; }; `

func TestRealPrograms(t *testing.T) {
	for _, tool := range []string{"git", "cc", "tar", "python3"} {
		testenv.Tool(t, tool)
	}
	eachKind(t, func(t *testing.T, kind func(string) Share) {
		dir := testenv.Dir(t)
		m := mounted(t, kind(dir))
		for _, step := range [][2]string{
			{`mkdir src; echo 'int puts(const char *); int main() { puts("built"); }' >src/a.c; cc -o src/a src/a.c; src/a`, "built"},
			{`ln src/a.c src/twin; ln -s a.c src/link; head -c 5000000 /dev/urandom >src/big; cp -a src copy; diff -r src copy; stat -c %h copy/twin`, "2"},
			{`mkdir un; tar c src | tar x -C un; diff -r src un/src; test un/src/twin -ef un/src/a.c; readlink un/src/link`, "a.c"},
			{git + `git init -q; git add src; git commit -qm one; git gc -q; git fsck; git clone -q . clone; diff -r src clone/src; git status -suno`, ""},
			{`touch own; chown 5:5 own; stat -c %u:%g own`, "1000:1000"},
			{`mkdir shut; echo a >shut/f; chmod 0 shut/f shut; echo b >>shut/f; truncate -s 3 shut/f; cat shut/f`, "a\nb"},
			{`mkfifo p; exec 3<>p; rm p; echo piped >&3; head -n1 <&3; stat -Lc %h /dev/fd/3`, "piped\n0"},
			{`echo kept >f; exec 3<f; rm f; cat /dev/fd/3; stat -Lc %h /dev/fd/3`, "kept\n0"},
			{`touch -d @7.5 own; touch -hd @8 src/link; stat -c %.1Y own src/link; sync own .`, "7.5\n8.0"},
			{`fallocate -l 1M room 2>/dev/null || fallocate --posix -l 1M room; stat -c %s room`, "1048576"},
			{`mknod dev c 1 3 2>/dev/null || stat -fc %b .`, sh(t, dir, "stat -fc %b .")},
			{`python3 -c "
import mmap, os, socket, tempfile
f = os.open('mapped', os.O_RDWR | os.O_CREAT); os.ftruncate(f, 6)
m = mmap.mmap(f, 6); m[:] = b'mapped'; m.flush()
os.setxattr(f, 'user.a', b'1'); os.setxattr(f, 'user.b', b''); os.removexattr(f, 'user.b')
s = socket.socket(socket.AF_UNIX); s.bind('socket'); s.listen(); socket.socket(socket.AF_UNIX).connect('socket')
t = tempfile.TemporaryFile(dir='.').detach(); os.pwrite(t.fileno(), b'x', 1 << 24)
print(os.listxattr(f), os.getxattr(f, 'user.a'), t.seek(0, os.SEEK_DATA))"`, "['user.a'] b'1' 16777216"},
		} {
			equal(t, step[0], m.sh(step[0]), step[1])
		}
		equal(t, "on the host", contentOf(t, dir, "mapped"), "mapped")
		const describe = `find . -printf '%p %y %m %s %n %T@\n' | sort`
		equal(t, "the two views", m.sh(describe), sh(t, dir, describe))
		equal(t, "after removal", m.sh("rm -r .git *; ls -A")+sh(t, dir, "ls -A"), "")
	})
}

func TestAForkWithFilesOpen(t *testing.T) {
	testenv.Tool(t, "git")
	dir := made(t, git+"git init -q; for f in $(seq 50) open deleted; do echo $f >$f; done; touch -d @5 *; git add [0-9]*; git commit -qm one")
	m := mounted(t, private(dir))
	open, err := unix.Open(m.dir+"/w/open", unix.O_RDWR|unix.O_APPEND|unix.O_CLOEXEC, 0)
	must(t, err)
	defer unix.Close(open)
	deleted, err := unix.Open(m.dir+"/w/deleted", unix.O_RDWR|unix.O_CLOEXEC, 0)
	must(t, err)
	defer unix.Close(deleted)
	const describe = git + "git status -suno; cat [0-9]* >/dev/null; stat -c '%n %i %z' [0-9]*; git diff-files"
	before := m.sh("rm deleted; " + describe)
	fork := copyOf(t, dir)
	m.moveTo(private(fork))
	equal(t, "what git goes by", m.sh(describe), before)
	_, err = unix.Write(open, []byte("more\n"))
	must(t, err)
	equal(t, "the copy and the original", contentOf(t, fork, "open")+contentOf(t, dir, "open"), "open\nmore\nopen\n")
	buffer := make([]byte, 99)
	n, err := unix.Read(deleted, buffer)
	must(t, err)
	equal(t, "the deleted file", string(buffer[:n]), "deleted\n")
}

func TestAnExclusiveShareIsCached(t *testing.T) {
	dir := testenv.Dir(t)
	m := mounted(t, private(dir))
	m.sh("stat .")
	sh(t, dir, "chmod 751 .; mkdir d; cd d; touch $(seq 500)")
	equal(t, "what the host has put in", m.sh("stat -c %a ."), "751")
	for _, limit := range []int{50, 20} {
		before := m.count()
		equal(t, "files", m.sh("find d -type f -size 0 | wc -l"), "500")
		if n := m.count() - before; n > limit {
			t.Errorf("%d requests, want %d at most", n, limit)
		}
	}
}

func TestTheHostsEditsShow(t *testing.T) {
	dir := made(t, "echo 1 >file; ln -s file link; mkdir d; echo single >one")
	m := mounted(t, live(dir), Share{Name: "one", Source: dir + "/one", Writable: true})
	const look = "ls . d; cat file link ./one; readlink link; stat -c '%a %s' file"
	for _, edit := range []string{
		":", "echo 2 >file", "echo 33 >new; mv new file", "chmod 600 file", "echo 4 >four; rm link; ln -s four link",
		"touch d/x; mv d e; mkdir d", "rm -r d; touch d",
	} {
		sh(t, dir, edit)
		equal(t, edit, m.sh(look), sh(t, dir, look))
	}
	equal(t, "both appending", m.sh("exec 3>>log; echo a >&3; echo b >>"+dir+"/log; echo c >&3; cat log"), "a\nb\nc")
	equal(t, "a file as a share", sh(t, m.dir, "echo more >>one; cat one w/one"), "single\nmore\nsingle\nmore")
}

func TestGuards(t *testing.T) {
	ownMounts(t)
	dir := made(t, "mkdir hooks; echo guarded >config; touch hooks/a free")
	for _, guard := range []string{dir + "/hooks", dir + "/config"} {
		must(t, unix.Mount(guard, guard, "", unix.MS_BIND, ""), unix.Mount("", guard, "", unix.MS_BIND|unix.MS_REMOUNT|unix.MS_RDONLY, ""))
		t.Cleanup(func() { must(t, unix.Unmount(guard, unix.MNT_DETACH)) })
	}
	m := mounted(t, live(dir))
	w := m.dir + "/w/"
	equal(t, "reading", m.sh("cat config; ls hooks"), "guarded\na")
	equal(t, "truncating", unix.Truncate(w+"config", 0), error(unix.EROFS))
	equal(t, "making", unix.Mkdir(w+"hooks/b", 0o755), error(unix.EROFS))
	equal(t, "linking", unix.Link(w+"config", w+"twin"), error(unix.EXDEV))
	// The host's kernel protects a mount point only from its own namespace, which the relay's thread is not in.
	c := serve(t, live(dir))
	equal(t, "replacing", c.errno(opRename, c.id("w"), raw(c.id("w")), text("free", "config")), unix.EBUSY)
	equal(t, "removing", c.errno(opUnlink, c.id("w"), text("config")), unix.EBUSY)
	must(t, unix.Truncate(w+"free", 0), unix.Link(w+"free", w+"twin"), unix.Unlink(w+"free"))
}
