package kernel

import (
	"cmp"
	"crypto/sha256"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/driver/microvm/modprobe"
)

const (
	variable   = "PADDOCK_VM_KERNEL"
	useAnother = "set " + variable + " to another, such as the .deb of Debian's cloud kernel"
	// maxRelease is the room that uname has.
	maxRelease = 64
)

// Source is where a kernel can be had: in packages, installed, or from apt.
type Source struct {
	id string
	// release is empty for a package whose name does not say it.
	release string

	debs           []string
	image, modules string
	// meta is the package that depends on the distribution's current kernel.
	meta string
}

// ID is short and fit for a file's name, and changes when the kernel's files do. It is constant for a Source that fetches.
func (s Source) ID() string { return s.id }

// Fetches says whether Unpack downloads the kernel.
func (s Source) Fetches() bool { return s.meta != "" }

func (s Source) String() string {
	name := strings.TrimSpace("Linux " + s.release)
	switch {
	case s.Fetches():
		return "Linux, from the package " + s.meta + " by apt-get download"
	case len(s.debs) > 0:
		return name + ", from " + s.debs[0]
	}
	return name + ", from " + filepath.Dir(s.image)
}

// Find chooses a kernel. It starts no program, and reads only os-release and modules.builtin.
//
// setting is $PADDOCK_VM_KERNEL: a .deb, or a vmlinuz whose modules are in the usual place relative to it. If it is empty, Find takes
// an installed kernel that can be read and has the drivers, the newest of those made for VMs or else of all. Failing that, on Debian
// and Ubuntu it returns a Source that fetches.
func Find(setting string) (Source, error) {
	if runtime.GOARCH != "amd64" {
		return Source{}, fmt.Errorf("a microVM needs an amd64 machine, and this one is %s; use another boundary", runtime.GOARCH)
	}
	if setting == "" {
		return findOn("/")
	}
	s, err := findAt(setting)
	if err != nil {
		return Source{}, fmt.Errorf("%s: %w", variable, err)
	}
	return s, nil
}

func findAt(setting string) (Source, error) {
	path, err := filepath.Abs(setting)
	if err != nil {
		return Source{}, err
	}
	if err := readable(path); err != nil {
		return Source{}, fmt.Errorf("%w; name a kernel's .deb or vmlinuz that you can read", err)
	}
	if strings.HasSuffix(path, ".deb") {
		return packaged(path)
	}
	// A link such as /boot/vmlinuz does not say the release, but what it leads to does.
	target, err := filepath.EvalSymlinks(path)
	if err != nil {
		return Source{}, err
	}
	for _, image := range []string{path, target} {
		if modules := modulesOf(image); modules != "" {
			s, err := installed(image, modules)
			if err != nil {
				return Source{}, fmt.Errorf("%w; name another kernel, such as the .deb of Debian's cloud kernel", err)
			}
			return s, nil
		}
	}
	return Source{}, fmt.Errorf("%s has no modules; name a .deb, a PREFIX/boot/vmlinuz-RELEASE that has a PREFIX/lib/modules/RELEASE, "+
		"or a vmlinuz in such a directory", path)
}

// modulesOf returns the directory of an image's modules, or "".
func modulesOf(image string) string {
	dirs := []string{filepath.Dir(image)}
	if release, ok := strings.CutPrefix(filepath.Base(image), "vmlinuz-"); ok {
		prefix := filepath.Dir(dirs[0])
		dirs = []string{filepath.Join(prefix, "lib/modules", release), filepath.Join(prefix, "usr/lib/modules", release)}
	}
	for _, dir := range dirs {
		if readable(filepath.Join(dir, "modules.builtin")) == nil && validRelease(filepath.Base(dir)) {
			return dir
		}
	}
	return ""
}

// packaged also takes the package of modules that lies beside an image's, as Ubuntu splits them.
func packaged(deb string) (Source, error) {
	s := Source{debs: []string{deb}}
	name, version, _ := strings.Cut(filepath.Base(deb), "_")
	for _, prefix := range []string{"linux-image-", "linux-binary-", "unsigned-"} {
		name = strings.TrimPrefix(name, prefix)
	}
	if name = strings.TrimSuffix(name, "-unsigned"); version != "" && validRelease(name) {
		s.release = name
		s.debs = append(s.debs, filesLike(filepath.Dir(deb), "linux-modules-"+name+"_", version)...)
	}
	return s.identified(s.debs...)
}

func installed(image, modules string) (Source, error) {
	s := Source{release: filepath.Base(modules), image: image, modules: modules}
	if err := readable(image); err != nil {
		return Source{}, err
	}
	builtin, err := os.ReadFile(filepath.Join(modules, "modules.builtin"))
	if err != nil {
		return Source{}, err
	}
	builtIn := strings.Fields(string(builtin))
	var missing []string
	for _, file := range drivers {
		present := func(ending string) bool { return readable(filepath.Join(modules, file+ending)) == nil }
		if !slices.Contains(builtIn, file) && !slices.ContainsFunc(compressions, present) {
			missing = append(missing, modprobe.Name(file))
		}
	}
	if len(missing) > 0 {
		return Source{}, lacks(s.release, missing)
	}
	// Installing more modules runs depmod, which changes the directory's time.
	return s.identified(image, modules)
}

func (s Source) identified(paths ...string) (Source, error) {
	facts := fmt.Append(nil, layoutVersion)
	for _, path := range paths {
		info, err := os.Stat(path)
		if err != nil {
			return Source{}, err
		}
		facts = fmt.Appendf(facts, " %q %d %d", path, info.Size(), info.ModTime().UnixNano())
	}
	s.id = fmt.Sprintf("%.8x", sha256.Sum256(facts))
	return s, nil
}

// findOn looks at the system whose root is root.
func findOn(root string) (Source, error) {
	dirs := append(filesLike(filepath.Join(root, "lib/modules"), "", ""), filesLike(filepath.Join(root, "usr/lib/modules"), "", "")...)
	slices.SortStableFunc(dirs, func(a, b string) int { return cmp.Compare(rank(filepath.Base(b)), rank(filepath.Base(a))) })
	var refusal error
	for _, modules := range dirs {
		release := filepath.Base(modules)
		for _, image := range []string{filepath.Join(root, "boot/vmlinuz-"+release), filepath.Join(modules, "vmlinuz")} {
			s, err := installed(image, modules)
			if err == nil {
				return s, nil
			}
			if refusal == nil && !errors.Is(err, os.ErrNotExist) {
				refusal = err
			}
		}
	}
	meta, fix := remedy(root)
	if _, err := exec.LookPath("apt-get"); err == nil && meta != "" {
		return Source{id: fmt.Sprintf("%s-%d", meta, layoutVersion), meta: meta}, nil
	}
	if refusal != nil {
		return Source{}, fmt.Errorf("no installed kernel will do for a microVM (%w); %s", refusal, fix)
	}
	return Source{}, fmt.Errorf("no kernel is installed for a microVM to boot; %s", fix)
}

// rank is a key that sorts kernels for VMs above the others, and then by version.
func rank(release string) string {
	key := "0"
	for word := range strings.SplitSeq(release, "-") {
		if slices.Contains([]string{"cloud", "kvm", "kvmsmall", "virt", "virtual"}, word) {
			key = "1"
		}
	}
	for number := range strings.FieldsFuncSeq(release, func(r rune) bool { return r < '0' || r > '9' }) {
		key += fmt.Sprintf("%012s", number)
	}
	return key
}

// remedy returns the package that apt can fetch on this distribution, if any, and how to get a kernel by hand.
func remedy(root string) (meta, fix string) {
	const orSet = "set " + variable + " to the .deb of Debian's cloud kernel"
	text, err := os.ReadFile(filepath.Join(root, "etc/os-release"))
	if err != nil {
		text, _ = os.ReadFile(filepath.Join(root, "usr/lib/os-release")) // Without either, the distribution is unknown.
	}
	values := map[string]string{}
	for line := range strings.Lines(string(text)) {
		key, value, _ := strings.Cut(strings.TrimSpace(line), "=")
		values[key] = strings.Trim(value, `"'`)
	}
	for id := range strings.FieldsSeq(values["ID"] + " " + values["ID_LIKE"]) {
		switch id {
		case "debian":
			return "linux-image-cloud-amd64", "install the package linux-image-cloud-amd64, or " + orSet
		case "ubuntu":
			return "linux-image-virtual", "install the package linux-image-virtual and make its /boot/vmlinuz readable, or " + orSet
		case "fedora", "rhel":
			return "", "install the packages kernel-core and kernel-modules, or " + orSet
		case "arch":
			return "", "install the package linux, or " + orSet
		case "suse", "opensuse":
			return "", "install the package kernel-default, or " + orSet
		}
	}
	return "", orSet
}

func lacks(release string, missing []string) error {
	return fmt.Errorf("the kernel %s lacks drivers that a microVM needs: %s", release, strings.Join(missing, ", "))
}

func readable(path string) error {
	info, err := os.Stat(path)
	if err != nil {
		return err
	}
	if !info.Mode().IsRegular() {
		return fmt.Errorf("%s is not a regular file", path)
	}
	f, err := os.Open(path)
	if err != nil {
		return err
	}
	return f.Close()
}

// validRelease holds a release to what is safe in a path and on the kernel's command line.
func validRelease(release string) bool {
	const digits = "0123456789"
	const allowed = digits + "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ._+~-"
	return release != "" && len(release) <= maxRelease && strings.Contains(digits, release[:1]) && strings.Trim(release, allowed) == ""
}
