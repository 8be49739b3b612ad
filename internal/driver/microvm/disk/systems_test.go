package disk

import (
	"fmt"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"golang.org/x/sys/unix"
	gvisor "gvisor.dev/gvisor/pkg/erofs"

	"github.com/paddock-sandbox/paddock/internal/fstree"
	"github.com/paddock-sandbox/paddock/internal/image/erofs"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

func TestASystemIsTheHost(t *testing.T) {
	defer unix.Umask(unix.Umask(0o077))
	h := newHost(t)
	h.fill(20)
	h.write("empty", "")
	h.write("!é\xff "+strings.Repeat("n", 250), "odd")
	h.write("bin/tool", "#!/bin/sh")
	must(t, os.Chmod(h.at("bin/tool"), 0o755))
	must(t, os.Chtimes(h.at("bin/tool"), time.Time{}, time.Unix(1234567890, 123456789)))
	must(t, os.Symlink("/etc/shadow", h.at("link")))
	system := h.get()
	h.check(system)
	for name, want := range map[string]fs.FileMode{system.Meta: 0o644, system.Data: 0o644, h.dir: 0o700} {
		if got := stat(t, name).Mode().Perm(); got != want {
			t.Errorf("%s has mode %o", name, got)
		}
	}
	h.mounts = nil
	h.checkNames(h.get(), "")
}

func TestHardLinksAndHolesAreKept(t *testing.T) {
	h := newHost(t)
	h.write("a", "start")
	must(t, os.Truncate(h.at("a"), 8<<20))
	must(t, os.Link(h.at("a"), h.at("b")))
	system := h.get()
	h.check(system)
	meta, err := os.ReadFile(system.Meta)
	must(t, err)
	var super gvisor.SuperBlock
	super.UnmarshalBytes(meta[gvisor.SuperBlockOffset:])
	if used, _ := fstree.Size(system.Data); super.Inodes != 3 || system.DataSize != 8<<20+erofs.BlockSize || used > 1<<20 {
		t.Errorf("it has %d inodes, and %d bytes of data that take %d", super.Inodes, system.DataSize, used)
	}
}

func TestMountsLieOverEachOther(t *testing.T) {
	h := newHost(t)
	h.write("certs/bundle", "the old bundle")
	h.write("certs/other", "other")
	h.write("../own/bundle", "the new bundle")
	h.write("../under/file", "wholly covered")
	must(t, os.Symlink("own", h.at("../link")))
	h.mounts = append(h.mounts,
		sandbox.Mount{Source: h.at("../own/bundle"), Target: "/usr/certs/bundle"},
		sandbox.Mount{Source: h.at("../under"), Target: "/a/b/under"},
		sandbox.Mount{Source: h.at("../link"), Target: "/a/b"},
		sandbox.Mount{Source: h.at("../missing"), Target: "/missing"},
		sandbox.Mount{Source: h.dir, Target: "/cache"},
	)
	system := h.get()
	h.checkNames(system, "/a /a/b /a/b/bundle /cache /usr /usr/certs /usr/certs/bundle /usr/certs/other")
	if got, _ := os.ReadFile(h.extract(system) + "/usr/certs/bundle"); string(got) != "the new bundle" || h.holds(system, "old") || h.holds(system, "covered") {
		t.Errorf("the bundle is %q, or what is covered was copied", got)
	}
}

func TestBadPathsAreRefused(t *testing.T) {
	h := newHost(t)
	h.write("file", "")
	for _, target := range []string{"", "/", "usr", "/usr/", "/a/../b", "/usr/file/below"} {
		if _, err := h.Get(t.Context(), append(h.mounts, sandbox.Mount{Source: h.usr, Target: target}), nil, ""); sandbox.CodeOf(err) != sandbox.Invalid {
			t.Errorf("the target %q gives %v", target, err)
		}
	}
	if _, err := h.Get(t.Context(), h.mounts, []string{"/usr/etc/"}, ""); sandbox.CodeOf(err) != sandbox.Invalid {
		t.Errorf("a hidden path that could never match gives %v", err)
	}
}

func TestOnlyWhatASandboxCouldReadGoesIn(t *testing.T) {
	h := newHost(t)
	for _, name := range []string{"etc/token", "closed/file", "unlisted/file", "unreadable"} {
		h.write(name, "secret")
	}
	h.write("sudo", "public")
	h.write("own/file", "the owner's")
	must(t, unix.Mkfifo(h.at("pipe"), 0o666))
	for name, mode := range map[string]uint32{"closed": 0, "unlisted": 0o111, "unreadable": 0o200, "sudo": 0o6755, "own/file": 0o600, "own": 0o700} {
		must(t, unix.Chmod(h.at(name), mode))
	}
	h.mounts = append(h.mounts, sandbox.Mount{Source: h.at("etc/token"), Target: "/usr/etc/again"})
	system := h.get("/usr/etc")
	asOwner := os.Geteuid() != 0
	if h.holds(system, "secret") || !h.holds(system, "public") || h.holds(system, "the owner's") != asOwner {
		t.Error("the data has the wrong files")
	}
	root := h.extract(system) + "/usr/"
	want := map[string]fs.FileMode{"sudo": 0o755, "etc": fs.ModeDir | 0o755, "closed": fs.ModeDir, "unlisted": fs.ModeDir | 0o111, "own": fs.ModeDir | 0o700}
	if asOwner {
		want["own"], want["own/file"] = fs.ModeDir|0o705, 0o604
	}
	for name, mode := range want {
		if got := stat(t, root+name).Mode(); got != mode {
			t.Errorf("%s has mode %v, want %v", name, got, mode)
		}
		must(t, os.Chmod(root+name, 0o700))
	}
	if got := h.describe(root); len(got) != len(want)+1 {
		t.Errorf("it has %q", got)
	}
}

func TestWhatIsWithheldLaterIsNotOnTheDevice(t *testing.T) {
	for name, withhold := range map[string]func(h *host) System{
		"hidden":     func(h *host) System { return h.get("/usr/src") },
		"closed":     func(h *host) System { must(h, os.Chmod(h.at("src"), 0)); return h.get() },
		"unreadable": func(h *host) System { must(h, os.Chmod(h.at("src/app/key"), 0)); return h.get() },
	} {
		h := newHost(t)
		h.fill(5)
		h.write("src/app/key", "secret")
		before := h.get()
		if unrelated := h.get("/usr/sr"); !h.holds(before, "secret") || unrelated != before {
			t.Fatal("the control fails")
		}
		after := withhold(h)
		if h.holds(after, "secret") || withhold(h) != after {
			t.Errorf("a file that is now %s is still there, or all is copied every time", name)
		}
	}
}

func TestOnlyWhatIsNewIsCopied(t *testing.T) {
	h := newHost(t)
	h.fill(20)
	h.write("lib/changed", "old")
	first, was := h.get(), h.describe(h.usr)
	if again := h.get(); again != first {
		t.Errorf("the same host gives %v and then %v", first, again)
	}
	modified := stat(t, h.at("lib/changed")).ModTime()
	h.write("lib/changed", "new")
	must(t, os.Chtimes(h.at("lib/changed"), time.Time{}, modified))
	h.write("lib/added", "added")
	if cached, err := h.Get(t.Context(), h.mounts, nil, "1"); cached != first {
		t.Errorf("the first fingerprint gives %v, %v", cached, err)
	}
	second := h.get()
	if second.ID == first.ID || second.Data != first.Data || second.DataSize != first.DataSize+2*erofs.BlockSize {
		t.Errorf("%v is followed by %v", first, second)
	}
	h.check(second)
	h.checkAgainst(first, was)

	all := h.mounts
	h.mounts = []sandbox.Mount{{Source: h.at("lib/added"), Target: "/one"}}
	few := h.get()
	if h.mounts = all; few.Data != first.Data || h.get() != second {
		t.Error("other mounts do not share the data")
	}
}

func TestAChangedSourceNeedsNoFingerprint(t *testing.T) {
	h := newHost(t)
	h.get()
	h.write("new", "new")
	h.age(time.Hour, h.usr)
	h.gets--
	h.check(h.get())
}

func TestMostlyDeadDataIsLeftBehind(t *testing.T) {
	h := newHost(t)
	h.fill(10)
	h.write("stays", "stays")
	first, was := h.get(), h.describe(h.usr)
	must(t, os.RemoveAll(h.at("lib")))
	second := h.get()
	if second.Data == first.Data || second.DataSize != 2*erofs.BlockSize || h.get() != second {
		t.Errorf("%v is followed by %v", first, second)
	}
	h.check(second)
	h.checkAgainst(first, was)
}

func TestRandomHosts(t *testing.T) {
	for seed := range uint64(4) {
		t.Run(fmt.Sprint(seed), func(t *testing.T) {
			h, random := newHost(t), rand.New(rand.NewPCG(seed, 0))
			h.batch = 1 << (12 + 3*seed)
			made := map[System]map[string]string{}
			for range 3 {
				for range 80 {
					change(h, random)
				}
				made[h.get()] = h.describe(h.usr)
			}
			for system, want := range made {
				h.checkAgainst(system, want)
			}
		})
	}
}

func change(h *host, random *rand.Rand) {
	pick := func() string {
		n := random.IntN(30)
		return []string{"", "a/", "a/b/", "c/"}[random.IntN(4)] + fmt.Sprint(n) + strings.Repeat("x", n%2*240)
	}
	name := pick()
	h.mkdir(filepath.Dir(name))
	_ = os.Remove(h.at(name))
	switch random.IntN(8) {
	case 0:
		must(h, os.Symlink(strings.Repeat("l", 1+random.IntN(4095)), h.at(name)))
	case 1:
		_ = os.Link(h.at(pick()), h.at(name))
	case 2:
		_ = os.Rename(h.at(pick()), h.at(name))
	default:
		h.write(name, "")
		f, err := os.OpenFile(h.at(name), os.O_WRONLY, 0)
		must(h, err)
		defer f.Close()
		for range 3 {
			_, err := f.WriteAt([]byte(strings.Repeat(fmt.Sprint(random.Int()), random.IntN(400))), random.Int64N(50_000))
			must(h, err)
		}
		must(h, f.Truncate(random.Int64N(12)*erofs.BlockSize+random.Int64N(2)*random.Int64N(erofs.BlockSize)))
	}
}

func TestCollect(t *testing.T) {
	h := newHost(t)
	nothing := func(string) bool { return false }
	must(t, h.Collect(nothing))
	var systems []System
	for i := range 8 {
		h.write(fmt.Sprint("lib/", i), "text")
		systems = append(systems, h.get())
	}
	expect := func(keep func(string) bool, metas, data int) {
		t.Helper()
		must(t, h.Collect(keep))
		if len(h.files(metaSuffix)) != metas || len(h.files(keySuffix)) != metas || len(h.files(dataSuffix)) != data || len(h.files(indexSuffix)) != data {
			t.Fatalf("there remain %q", h.files(""))
		}
	}
	expect(nothing, 8, 1)
	for i, system := range systems {
		h.age(time.Duration(20-i)*time.Hour, system.Meta)
	}
	expect(func(meta string) bool { return meta == systems[0].Meta }, keepNewest+1, 1)
	h.age(8*24*time.Hour, append(h.files(metaSuffix), h.files(indexSuffix)...)...)
	// The last is used just as it is about to be removed.
	expect(func(string) bool { h.gets--; h.get(); return false }, 1, 1)
	h.check(systems[7])
	h.age(8*24*time.Hour, systems[7].Meta)
	must(t, os.WriteFile(h.path("v2.other.data.new"), nil, 0o600))
	expect(nothing, 0, 0)
	stat(t, h.path("v2.other.data.new"))
	h.gets--
	h.check(h.get())
}

func TestUseIsMarkedHourly(t *testing.T) {
	h := newHost(t)
	meta := h.get().Meta
	for age, marked := range map[time.Duration]bool{30 * time.Minute: false, 90 * time.Minute: true} {
		h.age(age, meta)
		h.gets--
		if h.get(); idle(meta) < 10*time.Minute != marked {
			t.Errorf("after %v, its mark is %v old", age, idle(meta))
		}
	}
}

func BenchmarkCachedGet(b *testing.B) {
	h := newHost(b)
	for h.get(); b.Loop(); h.get() {
		h.gets--
	}
}
