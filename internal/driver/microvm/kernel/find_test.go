package kernel

import (
	"os"
	"path/filepath"
	"strings"
	"testing"
)

func TestFindBySetting(t *testing.T) {
	needAMD64(t)
	root := fakeKernel("6.1").write(t, t.TempDir())
	for name, content := range fakeKernel("6.2") {
		if strings.HasPrefix(name, "boot/") {
			files{"usr/lib/modules/6.2/vmlinuz": content, name: content}.write(t, root)
		} else {
			files{"usr/" + name: content}.write(t, root)
		}
	}
	files{"boot/vmlinuz-6.3": "x", "boot/vmlinuz-6.4": "x", "lib/modules/6.4/modules.builtin": drivers[0]}.write(t, root)
	check(t, os.Symlink("boot/vmlinuz-6.1", filepath.Join(root, "vmlinuz")))
	t.Chdir(root)
	for setting, release := range map[string]string{
		"boot/vmlinuz-6.1": "6.1", "vmlinuz": "6.1", "boot/vmlinuz-6.2": "6.2", "usr/lib/modules/6.2/vmlinuz": "6.2",
	} {
		if k, err := unpack(t, setting); err != nil || k.Release != release {
			t.Errorf("%s is the release %q: %v", setting, k.Release, err)
		}
	}
	for setting, want := range map[string]string{
		"absent.deb": "no such file", "boot": "not a regular file", "boot/vmlinuz-6.3": "has no modules",
		"boot/vmlinuz-6.4": "needs: virtio_blk, virtio_console, virtio_net, erofs, overlay, fuse, ext4",
	} {
		_, err := Find(setting)
		wantError(t, err, want)
		wantError(t, err, variable)
	}
}

func TestIDFollowsTheFiles(t *testing.T) {
	root := fakeKernel("6.1").write(t, t.TempDir())
	for _, name := range []string{"k.deb", "boot/vmlinuz-6.1"} {
		id := func() string {
			s, err := findAt(filepath.Join(root, name))
			check(t, err)
			return s.ID()
		}
		files{name: "old"}.write(t, root)
		first, second := id(), id()
		files{name: "newer"}.write(t, root)
		if third := id(); first != second || first == third || len(first) != 16 {
			t.Errorf("%s has the IDs %s and %s, and after a change %s", name, first, second, third)
		}
	}
}

func TestFindPrefersTheNewestForVMs(t *testing.T) {
	root := t.TempDir()
	best := []string{"6.1.0-10-cloud-amd64", "6.1.0-9-cloud-amd64", "6.12.3-amd64", "6.9.12-amd64"}
	for _, release := range append([]string{"7.0-kvm"}, best...) {
		fakeKernel(release).write(t, root)
	}
	check(t, os.Remove(filepath.Join(root, "lib/modules/7.0-kvm/kernel/fs/erofs/erofs.ko")))
	for _, release := range best {
		s, err := findOn(root)
		if want := "Linux " + release + ", from " + root + "/boot"; err != nil || s.String() != want || s.Fetches() {
			t.Fatalf("found %s, want %s: %v", s, want, err)
		}
		// Root can read anything.
		if check(t, os.Chmod(s.image, 0)); os.Geteuid() == 0 {
			check(t, os.Remove(s.image))
		}
	}
	_, err := findOn(root)
	wantError(t, err, "7.0-kvm lacks drivers")
}

func TestFindNamesThePackage(t *testing.T) {
	t.Setenv("PATH", t.TempDir())
	for release, want := range map[string]string{
		"ID=debian": "linux-image-cloud-amd64", "ID=mint\nID_LIKE=\"ubuntu debian\"": "linux-image-virtual",
		"ID=fedora": "kernel-core", "ID=arch": "package linux,", "ID=other": variable,
	} {
		_, err := findOn(files{"etc/os-release": release}.write(t, t.TempDir()))
		wantError(t, err, want)
	}
}

// TestFetch has scripts for apt, so that it needs no mirror.
func TestFetch(t *testing.T) {
	whole := fakeKernel("6.8-generic")
	image := files{"boot/vmlinuz-6.8-generic": whole["boot/vmlinuz-6.8-generic"]}
	delete(whole, "boot/vmlinuz-6.8-generic")
	bin := files{
		"linux-image-6.8-generic.deb":   deb(image.tar(t)),
		"linux-modules-6.8-generic.deb": deb(whole.tar(t)),
		"apt-cache": `#!/bin/sh
echo "$3"
case $3 in
linux-image-virtual) printf ' |Depends: linux-image-6.8-generic\n  Depends: linux-image-6.8-other\n  Depends: linux-image-extra\n';;
linux-image-6.8-generic) printf '  Depends: kmod\n  Depends: linux-modules-6.8-generic\n';;
linux-modules-6.8-generic) printf '  Depends: linux-image-6.8-generic\n';;
esac`,
		"apt-get": `#!/bin/sh
shift 2
for name; do cp "${0%/*}/$name.deb" . || { echo "E: Failed to fetch $name" >&2; exit 100; }; done`,
	}.write(t, t.TempDir())
	t.Setenv("PATH", bin+":"+os.Getenv("PATH"))
	s, err := findOn(files{"etc/os-release": "ID=ubuntu\nID_LIKE=debian"}.write(t, t.TempDir()))
	if err != nil || !s.Fetches() || s.ID() != "linux-image-virtual-1" {
		t.Fatalf("found %s with the ID %s: %v", s, s.ID(), err)
	}
	dir := t.TempDir()
	check(t, s.Unpack(t.Context(), dir))
	if k, err := Open(dir); err != nil || k.Release != "6.8-generic" || listing(t, dir) != "boot image kernel.json modules.erofs" {
		t.Errorf("got %+v in %s: %v", k, listing(t, dir), err)
	}
	check(t, os.Remove(filepath.Join(bin, "linux-modules-6.8-generic.deb")))
	wantError(t, s.Unpack(t.Context(), t.TempDir()), "Failed to fetch linux-modules-6.8-generic; run sudo apt-get update")
	wantError(t, Source{meta: "unknown"}.Unpack(t.Context(), t.TempDir()), "apt does not say which kernel")
}
