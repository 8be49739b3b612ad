package kernel

import (
	"debug/elf"
	"errors"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/driver/microvm/modprobe"
	"github.com/paddock-sandbox/paddock/internal/testenv"
)

// TestRealPackage holds what we make of a distribution's package against dpkg, erofs-utils, kmod and busybox.
func TestRealPackage(t *testing.T) {
	testenv.Bulk(t)
	setting := os.Getenv(variable)
	if !strings.HasSuffix(setting, ".deb") {
		testenv.Need(t, errors.New(variable+" does not name the .deb of Debian's cloud kernel"))
	}
	k, err := unpack(t, setting)
	check(t, err)
	theirRoot, ours := t.TempDir(), filepath.Join(t.TempDir(), "modules")
	run(t, "", "dpkg-deb", "-x", setting, theirRoot)
	if _, err := os.Stat(filepath.Join(theirRoot, "lib")); err != nil {
		check(t, os.Symlink("usr/lib", filepath.Join(theirRoot, "lib")))
	}
	theirs := filepath.Join(theirRoot, "lib/modules", k.Release)
	run(t, "", "fsck.erofs", "--extract="+ours, k.Modules)
	run(t, "", "depmod", "-C", os.DevNull, "-b", theirRoot, k.Release)
	index := modprobe.NewIndex(os.DirFS(ours))

	// theirSteps returns the modules that kmod would load, sorted.
	theirSteps := func(t *testing.T, names ...string) (modules []string) {
		args := []string{"-C", filepath.Join(theirs, "modules.softdep"), "-d", theirRoot, "-S", k.Release, "--show-depends", "-a"}
		for line := range strings.Lines(run(t, "", "modprobe", append(args, names...)...)) {
			if words := strings.Fields(line); words[0] == "insmod" {
				modules = append(modules, modprobe.Name(words[1]))
			}
		}
		slices.Sort(modules)
		return slices.Compact(modules)
	}
	theirNeeds := dependencies(read(t, theirs, "modules.dep"))
	checkOrder := func(t *testing.T, loaded []string) {
		for i, name := range loaded {
			for _, need := range theirNeeds[name] {
				if !slices.Contains(loaded[:i], need) {
					t.Errorf("%s comes without %s before it in %v", name, need, loaded)
				}
			}
		}
	}

	t.Run("image", func(t *testing.T) {
		f, err := elf.Open(k.Image)
		check(t, err)
		if f.Machine != elf.EM_X86_64 || f.Type != elf.ET_EXEC {
			t.Errorf("the image is %v for %v", f.Type, f.Machine)
		}
		check(t, f.Close())
	})
	t.Run("installed", func(t *testing.T) {
		again, err := unpack(t, filepath.Join(theirRoot, "boot/vmlinuz-"+k.Release))
		check(t, err)
		run(t, "", "cmp", again.Image, k.Image)
		run(t, "", "cmp", again.Modules, k.Modules)
	})
	t.Run("modules", func(t *testing.T) {
		check(t, fs.WalkDir(os.DirFS(theirs), "kernel", func(path string, _ fs.DirEntry, err error) error {
			if strings.HasSuffix(path, ".ko") && read(t, ours, path) != read(t, theirs, path) {
				t.Errorf("%s differs", path)
			}
			return err
		}))
	})
	t.Run("indexes", func(t *testing.T) {
		for _, name := range []string{"modules.alias", "modules.softdep", "modules.builtin"} {
			if got, want := sortedLines(read(t, ours, name)), sortedLines(read(t, theirs, name)); !slices.Equal(got, want) {
				t.Errorf("%s differs: it has %d lines, and depmod's %d", name, len(got), len(want))
			}
		}
		ourNeeds := dependencies(read(t, ours, "modules.dep"))
		if len(ourNeeds) < 100 || !maps.EqualFunc(ourNeeds, theirNeeds, slices.Equal) {
			t.Errorf("modules.dep differs: it has %d modules, and depmod's %d", len(ourNeeds), len(theirNeeds))
		}
	})
	t.Run("modprobe", func(t *testing.T) {
		steps := func(name string) (names []string) {
			found, err := index.Lookup(name)
			check(t, err)
			steps, err := index.Steps(found...)
			if err != nil || len(found) == 0 {
				t.Fatalf("%s was not found: %v", name, err)
			}
			for _, s := range steps {
				names = append(names, s.Name)
			}
			return names
		}
		for name := range theirNeeds {
			checkOrder(t, steps(name))
		}
		for name := range strings.FieldsSeq(`fs-vfat rtnl-link-veth net-pf-16-proto-12 crypto-crc32c crypto-sha256 char-major-10-200
			block-major-7-0 devname:net/tun virtio:d00000001v00001AF4 nft-expr-nat xt_MASQUERADE br-netfilter nfsd xfs wireguard ext4 fs-ext4`) {
			if got, want := slices.Sorted(slices.Values(steps(name))), theirSteps(t, name); !slices.Equal(got, want) {
				t.Errorf("%s loads %v, but with kmod %v", name, got, want)
			}
		}
	})
	t.Run("initramfs", func(t *testing.T) {
		dir := files{"agent": "an odd length"}.write(t, t.TempDir())
		var archive, again strings.Builder
		check(t, k.WriteInitramfs(&archive, filepath.Join(dir, "agent")))
		check(t, os.Rename(filepath.Join(files{"copy": "an odd length"}.write(t, dir), "copy"), filepath.Join(dir, "agent")))
		check(t, k.WriteInitramfs(&again, filepath.Join(dir, "agent")))
		if archive.String() != again.String() {
			t.Error("the same agent gave another archive")
		}
		list := strings.Join(strings.Fields(run(t, archive.String(), "busybox", "cpio", "-tv")), " ")
		for _, want := range []string{"crw------- 0/0 0 ", " dev/console -rwxr-xr-x 0/0 13 "} {
			if !strings.Contains(list, want) {
				t.Errorf("no %q in %s", want, list)
			}
		}
		t.Chdir(dir)
		run(t, archive.String(), "busybox", "cpio", "-id", "init", "modules/*")
		if got := read(t, "init"); got != "an odd length" {
			t.Errorf("init is %q", got)
		}
		var loaded, asked []string
		for file := range strings.FieldsSeq(listing(t, "modules")) {
			name := modprobe.Name(file[len("00-"):])
			loaded = append(loaded, name)
			if found, _ := index.Lookup(name); len(found) != 1 || read(t, "modules", file) != read(t, ours, found[0].Path) {
				t.Errorf("%s is not that module", file)
			}
		}
		checkOrder(t, loaded)
		for _, file := range drivers {
			asked = append(asked, modprobe.Name(file))
		}
		if got, want := slices.Sorted(slices.Values(loaded)), theirSteps(t, asked...); !slices.Equal(got, want) {
			t.Errorf("it has %v, but kmod would load %v", got, want)
		}
	})
}

// dependencies returns the sorted names that each module of a modules.dep needs.
func dependencies(index string) map[string][]string {
	needs := map[string][]string{}
	for line := range strings.Lines(index) {
		var names []string
		for file := range strings.FieldsSeq(line) {
			names = append(names, modprobe.Name(file))
		}
		needs[names[0]] = slices.Sorted(slices.Values(names[1:]))
	}
	return needs
}

func sortedLines(text string) []string {
	return slices.DeleteFunc(slices.Sorted(strings.Lines(text)), func(line string) bool { return line[0] == '#' })
}
