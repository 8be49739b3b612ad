package kernel

import (
	"archive/tar"
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/paddock-sandbox/paddock/internal/driver/microvm/modprobe"
	"github.com/paddock-sandbox/paddock/internal/image/erofs"
	"github.com/paddock-sandbox/paddock/internal/image/tree"
)

const (
	maxModule      = 256 << 20
	maxModules     = 20000
	maxModuleBytes = 2 << 30
	maxList        = 8 << 20
)

// lists come from the kernel's build. They are kept, so that a real depmod could run on the guest's modules.
var lists = []string{"modules.builtin", "modules.builtin.modinfo", "modules.order"}

// Unpack fills dir, which is absent or empty, for Open. All of it can be read by everyone.
// After an error it is for the caller to remove dir.
func (s Source) Unpack(ctx context.Context, dir string) error {
	if err := s.unpack(ctx, dir); err != nil {
		return fmt.Errorf("unpack the guest's kernel (%s): %w", s, err)
	}
	return nil
}

func (s Source) unpack(ctx context.Context, dir string) (err error) {
	if err := errors.Join(makeDir(dir), makeDir(filepath.Join(dir, bootDir))); err != nil {
		return err
	}
	scratch, err := os.MkdirTemp(dir, "scratch")
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, os.RemoveAll(scratch)) }()
	plain := filepath.Join(scratch, "modules")
	layer, err := os.Create(plain + ".tar")
	if err != nil {
		return err
	}
	defer layer.Close()
	u := unpacker{dir: dir, layer: tar.NewWriter(layer), modules: catalogue{}, texts: map[string]string{}}
	debs := s.debs
	if s.Fetches() {
		if debs, err = fetch(ctx, s.meta, scratch); err != nil {
			return err
		}
	}
	for _, deb := range debs {
		if err := u.addDeb(ctx, deb); err != nil {
			return err
		}
	}
	if s.image != "" {
		if err := u.addInstalled(ctx, s); err != nil {
			return err
		}
	}
	steps, err := u.index(plain)
	if err != nil {
		return err
	}
	return u.finish(ctx, layer.Name(), steps)
}

// unpacker takes a kernel's files in any order.
type unpacker struct {
	dir string
	// layer gathers the guest's /lib/modules/RELEASE, as the writer of EROFS takes it.
	layer *tar.Writer
	size  int64
	buf   bytes.Buffer

	release  string
	hasImage bool
	modules  catalogue
	// texts has the lists and the indexes.
	texts map[string]string
}

func (u *unpacker) addDeb(ctx context.Context, deb string) error {
	f, err := os.Open(deb)
	if err != nil {
		return err
	}
	defer f.Close()
	return readDeb(ctx, f, func(name string, content io.Reader) error {
		rest, inModules := strings.CutPrefix(strings.TrimPrefix(name, "usr/"), "lib/modules/")
		release, file, _ := strings.Cut(rest, "/")
		var err error
		switch {
		case strings.HasPrefix(name, "boot/vmlinuz-"), inModules && file == "vmlinuz":
			err = u.addImage(content)
		case inModules && wanted(file):
			err = u.addFile(release, file, content)
		}
		if err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
		return nil
	})
}

func (u *unpacker) addInstalled(ctx context.Context, s Source) error {
	read := func(path string, add func(io.Reader) error) error {
		f, err := os.Open(path)
		if err != nil {
			return err
		}
		defer f.Close()
		if err := add(cancellable{ctx, f}); err != nil {
			return fmt.Errorf("%s: %w", path, err)
		}
		return nil
	}
	if err := read(s.image, u.addImage); err != nil {
		return err
	}
	return fs.WalkDir(os.DirFS(s.modules), ".", func(file string, d fs.DirEntry, err error) error {
		switch {
		case err != nil:
			return err
		case d.IsDir() && file != "." && file != "kernel" && !strings.HasPrefix(file, "kernel/"):
			return fs.SkipDir
		case !d.Type().IsRegular() || !wanted(file):
			return nil
		}
		return read(filepath.Join(s.modules, file), func(r io.Reader) error { return u.addFile(s.release, file, r) })
	})
}

// compressions are the endings that may follow .ko.
var compressions = []string{"", ".xz", ".zst", ".gz"}

// wanted leaves out what was built for the host, as by DKMS, which lies beside kernel/.
func wanted(file string) bool {
	_, ending, isModule := strings.Cut(file, ".ko")
	return slices.Contains(lists, file) || isModule && strings.HasPrefix(file, "kernel/") && slices.Contains(compressions, ending)
}

func (u *unpacker) belongsTo(release string) error {
	if u.release != "" && u.release != release {
		return fmt.Errorf("it belongs to Linux %s, but other files to %s; give an image and modules of one release", release, u.release)
	}
	u.release = release
	return nil
}

func (u *unpacker) addImage(r io.Reader) error {
	if err := readAll(&u.buf, r, maxImage); err != nil {
		return err
	}
	image, err := parseImage(u.buf.Bytes())
	if err != nil {
		return err
	}
	if err := u.belongsTo(image.release); err != nil || u.hasImage {
		return err
	}
	data, err := image.bootable()
	if err != nil {
		return err
	}
	u.hasImage = true
	return writeFile(filepath.Join(u.dir, imageFile), data)
}

func (u *unpacker) addFile(release, file string, r io.Reader) error {
	if err := u.belongsTo(release); err != nil {
		return err
	}
	if slices.Contains(lists, file) {
		err := readAll(&u.buf, r, maxList)
		u.texts[file] = u.buf.String()
		return err
	}
	stem, _, _ := strings.Cut(file, ".ko")
	file = stem + ".ko"
	name := modprobe.Name(file)
	if strings.ContainsAny(file, ": \t\r\n") {
		return errors.New("an index of modules cannot hold that name")
	}
	if other, ok := u.modules[name]; ok {
		if other.path == file {
			return nil // It is there both plain and compressed.
		}
		return fmt.Errorf("%s has the same name", other.path)
	}
	content, err := decompress(r)
	if err != nil {
		return err
	}
	defer content.Close()
	if err := readAll(&u.buf, content, maxModule); err != nil {
		return err
	}
	if u.size += int64(u.buf.Len()); u.size > maxModuleBytes || len(u.modules) == maxModules {
		return fmt.Errorf("the modules pass the limit of %d files or %d GiB; use a kernel without debugging symbols", maxModules, maxModuleBytes>>30)
	}
	if u.modules[name], err = parseModule(file, u.buf.Bytes()); err != nil {
		return err
	}
	return u.put(file, u.buf.Bytes())
}

func (u *unpacker) put(file string, data []byte) error {
	if err := u.layer.WriteHeader(&tar.Header{Name: file, Mode: 0o644, Size: int64(len(data)), ModTime: time.Unix(0, 0)}); err != nil {
		return err
	}
	_, err := u.layer.Write(data)
	return err
}

// index ends the layer with the indexes, and returns what the initramfs must load. It asks the guest's own modprobe for that,
// which reads a copy of them in the new directory plain.
func (u *unpacker) index(plain string) ([]modprobe.Step, error) {
	if !u.hasImage {
		return nil, errors.New("there is no vmlinuz in it; use a package with the release in its name, such as linux-image-6.1.0-9-cloud-amd64")
	}
	maps.Copy(u.texts, u.modules.indexes(u.texts["modules.order"]))
	u.texts["modules.builtin.alias"] = builtinAliases(u.texts["modules.builtin.modinfo"])
	if err := os.Mkdir(plain, 0o700); err != nil {
		return nil, err
	}
	for name, text := range u.texts {
		if err := errors.Join(u.put(name, []byte(text)), writeFile(filepath.Join(plain, name), []byte(text))); err != nil {
			return nil, err
		}
	}
	if err := u.layer.Close(); err != nil {
		return nil, err
	}
	index := modprobe.NewIndex(os.DirFS(plain))
	var needed []modprobe.Module
	var missing []string
	for _, file := range drivers {
		found, err := index.Lookup(modprobe.Name(file))
		if err != nil {
			return nil, err
		}
		if len(found) == 0 {
			missing = append(missing, modprobe.Name(file))
		}
		needed = append(needed, found...)
	}
	if len(missing) > 0 {
		return nil, fmt.Errorf("%w; %s", lacks(u.release, missing), useAnother)
	}
	return index.Steps(needed...)
}

// finish writes the manifest last, so that Open refuses a directory that was left half done.
func (u *unpacker) finish(ctx context.Context, layer string, steps []modprobe.Step) error {
	files := tree.New()
	if err := files.Apply(ctx, layer); err != nil {
		return err
	}
	digits := max(2, len(fmt.Sprint(len(steps))))
	for i, step := range steps {
		data, err := files.ReadFile("/"+step.Path, maxModule)
		if err != nil {
			return err
		}
		if err := writeFile(filepath.Join(u.dir, bootDir, fmt.Sprintf("%0*d-%s.ko", digits, i, step.Name)), data); err != nil {
			return err
		}
	}
	disk, err := erofs.Create(filepath.Join(u.dir, modulesFile))
	if err != nil {
		return err
	}
	if err := errors.Join(disk.Write(ctx, files), disk.Close()); err != nil {
		return err
	}
	data, err := json.Marshal(manifest{Version: layoutVersion, Release: u.release})
	if err != nil {
		return err
	}
	return writeFile(filepath.Join(u.dir, manifestFile), data)
}

// makeDir and writeFile set the mode whatever the umask, since a VM's monitor runs as another user.
func makeDir(path string) error {
	if err := os.MkdirAll(path, 0o755); err != nil {
		return err
	}
	return os.Chmod(path, 0o755)
}

func writeFile(path string, data []byte) error {
	if err := os.WriteFile(path, data, 0o644); err != nil {
		return err
	}
	return os.Chmod(path, 0o644)
}
