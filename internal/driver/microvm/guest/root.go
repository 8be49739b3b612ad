package guest

import (
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/driver/microvm/serial"
	"github.com/paddock-sandbox/paddock/internal/sudo"
	"github.com/paddock-sandbox/paddock/internal/template"
)

// Paths in the guest.
const (
	// Upper is where the overlay's upper directory shows.
	Upper = template.OwnDir + "/upper"
	// Modprobe is the name under which paddock-agent loads modules.
	Modprobe = template.OwnBin + "/modprobe"
	// sharesDir has all the host's shares, where only root can reach them.
	sharesDir = template.OwnDir + "/host/shares"
)

const plain = unix.MS_NOSUID | unix.MS_NODEV

type mount struct {
	source, target, kind string
	flags                uintptr
	options              string
}

var kernelMounts = []mount{
	{"devtmpfs", "/dev", "devtmpfs", unix.MS_NOSUID, "mode=755"},
	{"devpts", "/dev/pts", "devpts", unix.MS_NOSUID | unix.MS_NOEXEC, "ptmxmode=0666,mode=0620"},
	{"shm", "/dev/shm", "tmpfs", plain, "mode=1777"},
	{"mqueue", "/dev/mqueue", "mqueue", plain | unix.MS_NOEXEC, ""},
	{"proc", "/proc", "proc", plain | unix.MS_NOEXEC, ""},
	{"sysfs", "/sys", "sysfs", plain | unix.MS_NOEXEC, ""},
	{"cgroup2", cgroupDir, "cgroup2", plain | unix.MS_NOEXEC, ""},
}

// make also makes the mount point, beneath top.
func (m mount) make(top string) error {
	_ = os.MkdirAll(top+m.target, 0o755) // it may be a file
	if err := unix.Mount(m.source, top+m.target, m.kind, m.flags, m.options); err != nil {
		return fmt.Errorf("mount %s on %s: %w", m.source, m.target, err)
	}
	return nil
}

func mountAll(top string, mounts []mount) error {
	for _, m := range mounts {
		if err := m.make(top); err != nil {
			return err
		}
	}
	return nil
}

// findDisks returns the devices by their serial numbers.
func findDisks() map[string]string {
	disks := make(map[string]string)
	names, _ := filepath.Glob("/sys/block/vd*/serial") // the pattern is well formed
	for _, name := range names {
		number, _ := os.ReadFile(name) // mounting it then fails
		disks[string(number)] = "/dev/" + path.Base(path.Dir(name))
	}
	return disks
}

// enterRoot assembles the sandbox's root, and makes it that of this process and of the kernel's helpers.
func (g *guest) enterRoot(b serial.Boot) (err error) {
	const root = "/merged"
	disks, rootOptions := findDisks(), ""
	if data := disks[serial.DataDisk]; data != "" {
		rootOptions = "device=" + data
	}
	if err := mountAll("", []mount{
		{disks[serial.RootDisk], "/system", "erofs", unix.MS_RDONLY, rootOptions},
		// Discarding gives the host back the space of deleted files.
		{disks[serial.OwnDisk], "/own", "ext4", unix.MS_NOATIME, "noinit_itable,no_prefetch_block_bitmaps,nobarrier,discard"},
		{"lower", "/lower", "tmpfs", 0, "mode=755"},
		{"paddock", "/paddock", "tmpfs", unix.MS_NODEV, "mode=755"},
	}); err != nil {
		return err
	}
	for _, dir := range []string{"/own/upper", "/own/work", "/lower/dev", "/lower/proc", "/lower/sys", "/lower" + template.OwnDir, "/paddock/bin"} {
		err = errors.Join(err, os.Mkdir(dir, 0o755))
	}
	for _, e := range b.Entries {
		if name, own := strings.CutPrefix(e.Path, template.OwnDir+"/"); own {
			err = errors.Join(err, create("/paddock/"+name, e))
		} else {
			err = errors.Join(err, create("/lower"+e.Path, e))
		}
	}
	if err := errors.Join(err, os.WriteFile("/paddock/agent", nil, 0o755), os.Mkdir("/paddock/host", 0o700)); err != nil {
		return err
	} else if g.lower, err = os.OpenRoot("/lower"); err != nil {
		return err
	}
	if err := mountAll(root, []mount{
		{"root", "", "overlay", unix.MS_NOATIME, "lowerdir=/lower:/system,upperdir=/own/upper,workdir=/own/work,xino=off,redirect_dir=on,metacopy=off,index=off"},
		{"/paddock", template.OwnDir, "", unix.MS_MOVE, ""},
		{"/init", template.Agent, "", unix.MS_BIND, ""},
		{"/own/upper", Upper, "", unix.MS_BIND, ""},
		{"", Upper, "", unix.MS_BIND | unix.MS_REMOUNT | unix.MS_RDONLY | plain, ""},
		{"/dev", "/dev", "", unix.MS_MOVE, ""},
		{"/proc", "/proc", "", unix.MS_MOVE, ""},
		{"/sys", "/sys", "", unix.MS_MOVE, ""},
	}); err != nil {
		return err
	}
	if err := cmp.Or(os.Chdir(root), unix.Mount(".", "/", "", unix.MS_MOVE, ""), unix.Chroot("."), os.Chdir("/")); err != nil {
		return fmt.Errorf("switch to the root: %w", err)
	}
	return completeRoot(b, disks[serial.ModulesDisk])
}

func create(name string, e template.Entry) error {
	switch e.Mode.Type() {
	case fs.ModeDir:
		if err := os.Mkdir(name, e.Mode); !errors.Is(err, fs.ErrExist) {
			return err
		}
		return nil
	case fs.ModeSymlink:
		return os.Symlink(e.Content, name)
	default:
		return os.WriteFile(name, []byte(e.Content), e.Mode)
	}
}

// ModulesDir is where a kernel's modules show.
func ModulesDir(release string) string { return "/lib/modules/" + release }

// completeRoot adds what has to be looked up from inside, since an image may have links on the way.
func completeRoot(b serial.Boot, modules string) error {
	var name unix.Utsname
	err := errors.Join(unix.Uname(&name), os.Symlink(template.Agent, Modprobe), os.Mkdir("/dev/net", 0o755))
	err = errors.Join(err, mount{modules, ModulesDir(unix.ByteSliceToString(name.Release[:])), "erofs", unix.MS_RDONLY | plain, ""}.make(""))
	for link, target := range map[string]string{"fd": "", "stdin": "/0", "stdout": "/1", "stderr": "/2"} {
		err = errors.Join(err, os.Symlink("/proc/self/fd"+target, "/dev/"+link))
	}
	// Opening one of these has the kernel load its module.
	for device, minor := range map[string]uint32{"/dev/net/tun": 200, "/dev/loop-control": 237} {
		_ = unix.Mknod(device, unix.S_IFCHR|0o600, int(unix.Mkdev(10, minor))) // a built-in driver has made it
	}
	for _, dir := range b.Remove {
		err = errors.Join(err, os.Remove(dir))
	}
	if b.Sudo {
		err = errors.Join(err, sudo.Install())
	}
	return err
}

// show binds shares where they belong, in order.
func show(mounts []serial.Mount) error {
	for _, m := range mounts {
		if _, err := os.Stat(m.Target); m.File && err != nil {
			_ = cmp.Or(os.MkdirAll(path.Dir(m.Target), 0o755), os.WriteFile(m.Target, nil, 0o644)) // the mount says what is wrong
		}
		err := mount{path.Join(sharesDir, m.Share), m.Target, "", unix.MS_BIND, ""}.make("")
		if err == nil && !m.Writable { // the host would refuse too, but with this programs can tell beforehand
			err = mount{m.Share, m.Target, "", unix.MS_BIND | unix.MS_REMOUNT | unix.MS_RDONLY | plain, ""}.make("")
		}
		if err != nil {
			return err
		}
	}
	return nil
}
