package microvm

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/driver"
	"github.com/paddock-sandbox/paddock/internal/driver/jailed"
	"github.com/paddock-sandbox/paddock/internal/driver/microvm/disk"
	"github.com/paddock-sandbox/paddock/internal/driver/microvm/qemu"
	"github.com/paddock-sandbox/paddock/internal/driver/microvm/serial"
	"github.com/paddock-sandbox/paddock/internal/driver/microvm/warden"
	"github.com/paddock-sandbox/paddock/internal/fstree"
	"github.com/paddock-sandbox/paddock/internal/link"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
	"github.com/paddock-sandbox/paddock/internal/template"
)

// A saved VM, be it a bake or an image of a sandbox's memory, is a directory of these. A VM's own directory has the first two.
const (
	aboutFile = "vm.json"
	// diskFile is its writable disk, and memoryFile its memory, byte for byte. Both have holes.
	diskFile    = "disk"
	memoryFile  = "memory"
	devicesFile = "devices"
	sharesFile  = "shares"

	// imageVersion also stands for the guest's side of package serial, and for the command that qemu.Machine makes.
	imageVersion = 1
)

// about says what a VM needs in order to be restored.
type about struct {
	Version int `json:"version"`
	// QEMU is its version, and Processor names the host's.
	QEMU      string       `json:"qemu"`
	Processor string       `json:"processor"`
	Machine   qemu.Machine `json:"machine"`
	// Release is that of its kernel.
	Release string `json:"release"`
	// Disks has, by serial number, the paths in the cache of its read-only disks. An image's root is not among them.
	Disks map[string]string `json:"disks"`
	// Modules is when the disk of those was written. A kernel that is fetched again has the same path, and other contents.
	Modules int64 `json:"modules,omitempty"`
	// Shown are Paddock's own files that it was given. The guest keeps them mounted, even once no rule calls for them.
	Shown []sandbox.Mount `json:"shown,omitempty"`
	// Targets has, by name, where its read-only shares show. Held are the files that it had open in them.
	Targets map[string]string `json:"targets,omitempty"`
	Held    []jailed.HeldFile `json:"held,omitempty"`
}

func readAbout(dir string) (about, error) {
	a, err := fstree.ReadJSON[about](filepath.Join(dir, aboutFile))
	if err != nil || a.Version != imageVersion {
		return a, errors.New("this version of Paddock cannot read the image of its memory")
	}
	return a, nil
}

func (a about) write(dir string) error {
	data, _ := json.Marshal(a) // it is plain data
	return os.WriteFile(filepath.Join(dir, aboutFile), data, 0o644)
}

// withShown adds to a root what the VM in an image, if there is one, was shown besides.
func withShown(root template.Root, image string) template.Root {
	if image == "" {
		return root
	}
	a, _ := readAbout(image) // the restore says what is wrong
	for _, had := range a.Shown {
		if fstree.Exists(had.Source) && !slices.ContainsFunc(root.Shown, func(m sandbox.Mount) bool { return m.Target == had.Target }) {
			root.Shown = append(slices.Clip(root.Shown), had)
		}
	}
	return root
}

// writtenAt returns 0 for a file that is missing.
func writtenAt(name string) int64 {
	info, err := os.Stat(name)
	if err != nil {
		return 0
	}
	return info.ModTime().Unix()
}

// ImageSize implements driver.Freezer.
func (i *instance) ImageSize(context.Context) (int64, error) {
	changed, err := i.privateMemory()
	base, baseErr := fstree.Size(i.InJail(warden.Confined(warden.MemoryFile)))
	own, ownErr := fstree.Size(filepath.Join(i.Dir, diskFile))
	return changed + base + own, errors.Join(err, baseErr, ownErr)
}

// SaveMemory implements driver.Freezer.
func (i *instance) SaveMemory(ctx context.Context, dir string) error {
	if err := jailed.MkdirExact(dir, 0o755); err != nil {
		return err
	}
	return i.save(ctx, dir)
}

func (i *instance) save(ctx context.Context, dir string) error {
	a, err := readAbout(i.Dir)
	if err != nil {
		return driver.Unsavable{Why: err.Error()}
	}
	var report warden.Report
	err = writeFile(filepath.Join(dir, devicesFile), func(devices *os.File) error {
		return writeFile(filepath.Join(dir, sharesFile), func(shares *os.File) (err error) {
			report, err = i.frozen.Save(devices, shares)
			return err
		})
	})
	if err != nil {
		return err
	} else if report.Error != "" {
		return driver.Unsavable{Why: link.Printable(report.Error)}
	}
	for _, held := range report.Held {
		if target := a.Targets[held.Share]; target != "" {
			a.Held = append(a.Held, jailed.HeldFile{Path: []byte(path.Join(target, string(held.Path))), Size: held.Size, Modified: held.Modified})
		}
	}
	memory, process := filepath.Join(dir, memoryFile), qemu.Process(i.InJail(fmt.Sprint("/proc/", i.frozen.PID)))
	if err := cmp.Or(disk.Copy(filepath.Join(dir, diskFile), filepath.Join(i.Dir, diskFile)), disk.Copy(memory, i.InJail(warden.Confined(warden.MemoryFile)))); err != nil {
		return err
	}
	if !strings.HasPrefix(dir, i.cache.path(bakes)) { // a bake is asked for only while they are in use anyway
		i.cache.pin(dir, a.Disks)
	}
	return cmp.Or(writeFile(memory, func(f *os.File) error { return process.SaveChanges(ctx, f, a.Machine.Memory) }), a.write(dir))
}

// CanRestore implements driver.Restorer.
func (d *Driver) CanRestore(dir string, root template.Root) error {
	a, err := readAbout(dir)
	if err != nil {
		return err
	}
	found, _, err := d.installed.inspect(context.Background())
	switch {
	case err != nil:
		return nil //nolint:nilerr // Starting it then fails, and loses nothing.
	case found.Version != a.QEMU:
		return fmt.Errorf("QEMU %s has been replaced by %s", a.QEMU, found.Version)
	case a.Processor != processor():
		return errors.New("the host has another kind of processor")
	}
	for _, relative := range a.Disks {
		if !fstree.Exists(d.cache().path(relative)) {
			return fmt.Errorf("its disk %s has been removed", d.cache().path(relative))
		}
	}
	d.cache().pin(dir, a.Disks)
	if modules := d.cache().path(a.Disks[serial.ModulesDisk]); writtenAt(modules) != a.Modules {
		return fmt.Errorf("its disk %s has been replaced", modules)
	}
	return jailed.CheckHeld(a.Held, root)
}
