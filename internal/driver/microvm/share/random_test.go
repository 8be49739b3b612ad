package share

import (
	"bytes"
	"fmt"
	"hash/crc32"
	"math/rand/v2"
	"testing"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/testenv"
)

// player does random things to a directory. Two with one seed must see the same.
type player struct {
	dir    string
	random *rand.Rand
	fds    [4]int
}

func newPlayer(dir string, seed uint64) *player {
	return &player{dir, rand.New(rand.NewPCG(seed, 0)), [4]int{-1, -1, -1, -1}}
}

func (p *player) close() {
	for _, fd := range p.fds {
		unix.Close(fd)
	}
}

func (p *player) path() string {
	path := p.dir
	for range 1 + p.random.IntN(5)/2 {
		path += "/" + string(rune('a'+p.random.IntN(3)))
	}
	return path
}

func described(st *unix.Stat_t, err error) string {
	if kindOf(st) == unix.S_IFDIR {
		st.Size = 0
	}
	return fmt.Sprint(st.Mode, st.Size, st.Nlink, err)
}

func (p *player) step() string {
	a, b, fd := p.path(), p.path(), &p.fds[p.random.IntN(len(p.fds))]
	offset, data := p.random.Int64N(20000), bytes.Repeat([]byte{byte(p.random.Uint32())}, p.random.IntN(9000))
	var st unix.Stat_t
	switch p.random.IntN(16) {
	case 0:
		return fmt.Sprint("mkdir ", unix.Mkdir(a, 0o755))
	case 1:
		return fmt.Sprint("rmdir ", unix.Rmdir(a))
	case 2, 3:
		return fmt.Sprint("unlink ", unix.Unlink(a))
	case 4:
		return fmt.Sprint("link ", unix.Link(a, b))
	case 5:
		return fmt.Sprint("symlink ", unix.Symlink("b", a))
	case 6, 7:
		return fmt.Sprint("rename ", unix.Renameat2(unix.AT_FDCWD, a, unix.AT_FDCWD, b, p.random.UintN(3)))
	case 8, 9:
		flags := []int{0, unix.O_CREAT, unix.O_CREAT | unix.O_TRUNC, unix.O_CREAT | unix.O_EXCL, unix.O_APPEND}[p.random.IntN(5)]
		opened, err := unix.Open(a, flags|unix.O_RDWR|unix.O_CLOEXEC, 0o644)
		if err == nil {
			unix.Close(*fd)
			*fd = opened
		}
		return fmt.Sprint("open ", err)
	case 10:
		n, err := unix.Pwrite(*fd, data, offset)
		return fmt.Sprint("write ", n, err)
	case 11:
		n, err := unix.Pread(*fd, data, offset)
		return fmt.Sprint("read ", n, err, crc32.ChecksumIEEE(data))
	case 12:
		return fmt.Sprint("truncate ", unix.Ftruncate(*fd, offset), unix.Truncate(a, offset/2))
	case 13:
		return fmt.Sprint("chmod ", unix.Fchmod(*fd, p.random.Uint32N(0o1000)))
	case 14:
		return "fstat " + described(&st, unix.Fstat(*fd, &st))
	}
	return "lstat " + described(&st, unix.Lstat(a, &st))
}

func TestAgainstAPlainDirectory(t *testing.T) {
	eachKind(t, func(t *testing.T, kind func(string) Share) {
		for seed := range uint64(2) {
			t.Run(fmt.Sprint(seed), func(t *testing.T) {
				dir := testenv.Dir(t)
				m := mounted(t, kind(dir))
				plain, shared := newPlayer(testenv.Dir(t), seed), newPlayer(m.dir+"/w", seed)
				defer plain.close()
				defer shared.close()
				for i := 1; i <= 3000; i++ {
					if got, want := shared.step(), plain.step(); got != want {
						t.Fatalf("step %d: got %s, want %s", i, got, want)
					}
					if i%300 == 0 {
						const describe = `find . -mindepth 1 -printf '%p %y %m %n %l\n' -type f -exec cksum {} + | sort`
						want := sh(t, plain.dir, describe)
						equal(t, "the mount", m.sh(describe), want)
						equal(t, "the host", sh(t, dir, describe), want)
						dir = copyOf(t, dir)
						m.moveTo(kind(dir))
					}
				}
			})
		}
	})
}
