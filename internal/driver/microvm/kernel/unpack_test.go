package kernel

import (
	"context"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
)

func unpackDeb(t *testing.T, content string) (Kernel, error) {
	t.Helper()
	return unpack(t, filepath.Join(files{"k.deb": content}.write(t, t.TempDir()), "k.deb"))
}

func TestImages(t *testing.T) {
	vmlinux := fakeVmlinux(pvhNote)
	bootable := func(image string) (string, error) {
		b, err := parseImage([]byte(image))
		check(t, err)
		data, err := b.bootable()
		return string(data), err
	}
	// These are the commands of the kernel's build, which adds the size to all but gzip. zstd has the window of its -22, and is quicker.
	for _, command := range []string{"gzip -n -9", "lz4 -l -9", "zstd -3 --long=27", "xz --check=crc32 --x86 --lzma2=dict=32MiB"} {
		t.Run(command, func(t *testing.T) {
			words := strings.Fields(command)
			payload := run(t, vmlinux, words[0], append(words[1:], "-c")...)
			broken := withSize(payload[:len(payload)/2], len(vmlinux))
			if words[0] != "gzip" {
				payload = withSize(payload, len(vmlinux))
			}
			if got, err := bootable(fakeImage("6.1", payload)); err != nil || got != vmlinux {
				t.Errorf("got %d bytes, want %d: %v", len(got), len(vmlinux), err)
			}
			_, err := bootable(fakeImage("6.1", broken))
			wantError(t, err, "decompress the image")
		})
	}
	for name, payload := range map[string]string{"no PVH note": withSize(fakeVmlinux(17), len(vmlinux)), "bzip2": withSize("BZh9", 1000)} {
		image := fakeImage("6.1", payload)
		if got, err := bootable(image); err != nil || got != image {
			t.Errorf("with %s the result is not the bzImage: %v", name, err)
		}
	}
}

func TestCompressedModulesInSplitPackages(t *testing.T) {
	defer syscall.Umask(syscall.Umask(0o077))
	const at = "usr/lib/modules/6.8.0-1-generic/"
	whole := fakeKernel("6.8.0-1-generic")
	erofs := fakeModule("depends=lib-crc")
	modules := files{
		at + "modules.builtin":              whole["lib/modules/6.8.0-1-generic/modules.builtin"],
		at + "kernel/fs/erofs/erofs.ko.zst": run(t, erofs, "zstd", "-c"),
		at + "kernel/lib/lib-crc.ko.xz":     run(t, fakeModule("softdep=pre: crc"), "xz", "-c"),
		at + "kernel/crypto/generic.ko.gz":  run(t, fakeModule("alias=crc"), "gzip", "-c"),
		at + "kernel/unused.ko":             fakeModule(),
		at + "updates/dkms/erofs.ko":        "the host's own",
		at + "kernel/../../../../out.ko":    "outside",
	}
	dir := files{
		"linux-image-unsigned-6.8.0-1-generic_1_amd64.deb": deb(files{"boot/vmlinuz-6.8.0-1-generic": whole["boot/vmlinuz-6.8.0-1-generic"]}.tar(t)),
		"linux-modules-6.8.0-1-generic_1_amd64.deb":        deb(run(t, modules.tar(t), "zstd", "-c")),
	}.write(t, t.TempDir())
	k, err := unpack(t, filepath.Join(dir, "linux-image-unsigned-6.8.0-1-generic_1_amd64.deb"))
	check(t, err)
	top := filepath.Dir(k.Image)
	if got := listing(t, top) + " " + listing(t, top, bootDir); got != "boot image kernel.json modules.erofs 00-generic.ko 01-lib_crc.ko 02-erofs.ko" {
		t.Errorf("the files are %s", got)
	}
	if k.Release != "6.8.0-1-generic" || read(t, top, bootDir, "02-erofs.ko") != erofs {
		t.Errorf("the release is %s, or erofs.ko is not as it was", k.Release)
	}
	check(t, filepath.Walk(top, func(path string, info fs.FileInfo, err error) error {
		if perm := info.Mode().Perm(); perm != 0o644 && perm != 0o755 {
			t.Errorf("%s has the mode %v", path, perm)
		}
		return err
	}))
}

func TestRefusals(t *testing.T) {
	const image, at, erofs = "boot/vmlinuz-6.1", "lib/modules/6.1/", "lib/modules/6.1/kernel/fs/erofs/erofs.ko"
	with := func(name, content string) string {
		f := fakeKernel("6.1")
		if f[name] = content; content == "" {
			delete(f, name)
		}
		return deb(f.tar(t))
	}
	whole := fakeKernel("6.1")
	good := deb(run(t, whole.tar(t), "gzip", "-c"))
	_, err := unpackDeb(t, good)
	check(t, err)
	for _, c := range []struct{ content, want string }{
		{"<html>", "not a Debian package"},
		{good[:100], "no data.tar"},
		{good[:len(good)-20], "damaged"},
		{good[:len(good)-8] + "checksum", "damaged"},
		{with(image, ""), "no vmlinuz"},
		{with(image, "MZ"), "not the bzImage"},
		{with(image, whole[image][:1100]), "cut short"},
		{with(image, fakeKernel("6.2")["boot/vmlinuz-6.2"]), "one release"},
		{with(image, fakeImage("6/../..", "size")), "does not say its release"},
		{with(erofs, ""), "lacks drivers that a microVM needs: erofs;"},
		{with(erofs, fakeModule("depends=absent")), "needs: erofs;"},
		{with(erofs, fakeModule("depends=erofs")), "needs: erofs;"},
		{with(erofs, "text"), "erofs.ko: it is not a module"},
		{with(at+"kernel/erofs.ko", fakeModule()), "the same name"},
		{with(at+"kernel/a b.ko", fakeModule()), "cannot hold that name"},
		{with(at+"modules.order", strings.Repeat("x", maxList+1)), "limit of 8 MiB"},
	} {
		_, err := unpackDeb(t, c.content)
		wantError(t, err, c.want)
	}
}

func TestCancelledUnpackLeavesNoKernel(t *testing.T) {
	root := fakeKernel("6.1").write(t, t.TempDir())
	files{"k.deb": deb(fakeKernel("6.1").tar(t))}.write(t, root)
	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	for _, name := range []string{"k.deb", "boot/vmlinuz-6.1"} {
		s, err := findAt(filepath.Join(root, name))
		check(t, err)
		dir := t.TempDir()
		if err := s.Unpack(ctx, dir); !errors.Is(err, context.Canceled) {
			t.Errorf("Unpack of %s: %v", name, err)
		}
		if _, err := Open(dir); !errors.Is(err, fs.ErrNotExist) {
			t.Errorf("Open: %v", err)
		}
	}
}

func TestOpenRefusesDamage(t *testing.T) {
	k, err := unpackDeb(t, deb(fakeKernel("6.1").tar(t)))
	check(t, err)
	dir := filepath.Dir(k.Image)
	check(t, os.Remove(k.Modules))
	_, err = Open(dir)
	wantError(t, err, "has lost modules.erofs")
	_, err = Open(files{manifestFile: `{"version":99,"release":"6.1"}`}.write(t, dir))
	wantError(t, err, "another version")
}

// checkIndex asserts that what a line of modules.dep lists can be loaded from last to first.
func checkIndex(t *testing.T, c catalogue) (lines int) {
	for line := range strings.Lines(c.indexes("")["modules.dep"]) {
		paths := strings.Fields(strings.Replace(line, ":", "", 1))
		for i, path := range paths {
			for _, need := range c[strings.TrimSuffix(path, ".ko")].depends {
				if !slices.Contains(paths[i+1:], need+".ko") {
					t.Fatalf("%s needs %s, but the line is %q", path, need, line)
				}
			}
		}
		lines++
	}
	return lines
}

func TestDependenciesComeInOrder(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 200 {
		c, order := catalogue{}, random.Perm(20)
		for i, n := range order {
			var needs []string
			for range random.IntN(min(i, 3) + 1) {
				needs = append(needs, fmt.Sprint("m-", order[random.IntN(i)]))
			}
			name := fmt.Sprint("m_", n)
			c[name] = parseModinfo(name+".ko", "license=GPL\x00depends="+strings.Join(needs, ","))
		}
		if lines := checkIndex(t, c); lines != len(c) {
			t.Fatalf("%d of %d modules are in the index", lines, len(c))
		}
	}
}

func FuzzModinfo(f *testing.F) {
	f.Add("depends=b\x00alias=x*\x00softdep=pre: b", "depends=\x00a.alias=two\nlines")
	f.Add("depends=b", "depends=a,c")
	f.Fuzz(func(t *testing.T, a, b string) {
		c := catalogue{"a": parseModinfo("a.ko", a), "b": parseModinfo("b.ko", b)}
		checkIndex(t, c)
		for line := range strings.Lines(c.indexes(a)["modules.alias"] + builtinAliases(b)) {
			if !strings.HasPrefix(line, "alias ") {
				t.Fatalf("a field made the line %q", line)
			}
		}
	})
}

func FuzzModule(f *testing.F) {
	f.Add([]byte(fakeModule("depends=a,b", "alias=c")))
	f.Fuzz(func(t *testing.T, data []byte) {
		if m, err := parseModule("m.ko", data); err == nil && slices.Contains(m.aliases, "") {
			t.Fatal("an alias is empty")
		}
	})
}

func FuzzImage(f *testing.F) {
	vmlinux := fakeVmlinux(pvhNote)
	for _, head := range []string{"", "\x1f\x8b\x08", "\xfd7zXZ\x00", "\x28\xb5\x2f\xfd", "\x02\x21\x4c\x18"} {
		f.Add([]byte(fakeImage("6.1", withSize(head+vmlinux, len(vmlinux)))))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		b, err := parseImage(data)
		if err != nil {
			return
		}
		if out, err := b.bootable(); err == nil && !slices.Equal(out, data) && !hasPVHNote(out) {
			t.Fatal("the result cannot be booted")
		}
	})
}

func FuzzDeb(f *testing.F) {
	f.Add(deb(files{"boot/vmlinuz-6.1": "x", "../up": "y"}.tar(f)))
	f.Fuzz(func(t *testing.T, data string) {
		_ = readDeb(t.Context(), strings.NewReader(data), func(name string, _ io.Reader) error {
			if name != "" && !filepath.IsLocal(name) {
				t.Fatalf("%q leads out of the package", name)
			}
			return nil
		})
	})
}
