// Package kernel turns a distribution's kernel, installed or in its package, into what a microVM boots. It needs no root.
//
// An unpacked kernel is a directory:
//
//	kernel.json    the version of this layout, and the release
//	image          what the VM boots
//	modules.erofs  the guest's /lib/modules/RELEASE
//	boot/          the modules of the initramfs, numbered in the order of loading
package kernel

import (
	"encoding/json"
	"fmt"
	"os"
	"path/filepath"
)

const (
	// layoutVersion is part of every ID, so a change to what Unpack makes unpacks each kernel anew.
	layoutVersion = 1

	manifestFile = "kernel.json"
	imageFile    = "image"
	modulesFile  = "modules.erofs"
	bootDir      = "boot"
)

// drivers are the modules without which a guest cannot start, where the kernel's tree has them.
var drivers = []string{
	"kernel/drivers/virtio/virtio_mmio.ko",
	"kernel/drivers/block/virtio_blk.ko",
	"kernel/drivers/char/virtio_console.ko",
	"kernel/drivers/net/virtio_net.ko",
	"kernel/fs/erofs/erofs.ko",
	"kernel/fs/overlayfs/overlay.ko",
	"kernel/fs/fuse/fuse.ko",
	"kernel/fs/ext4/ext4.ko",
}

type manifest struct {
	Version int    `json:"version"`
	Release string `json:"release"`
}

// Kernel is an unpacked kernel.
type Kernel struct {
	// Release is what uname -r prints in the guest.
	Release string
	// Image is the path of an ELF file with a PVH entry, or of the bzImage if the kernel has no such entry.
	Image string
	// Modules is the path of an EROFS image of /lib/modules/RELEASE, with uncompressed modules and text indexes.
	Modules string
}

// Open returns the kernel that Unpack left in dir, which may have been renamed since. The error is fs.ErrNotExist if there is none.
func Open(dir string) (Kernel, error) {
	data, err := os.ReadFile(filepath.Join(dir, manifestFile))
	if err != nil {
		return Kernel{}, err
	}
	var m manifest
	if json.Unmarshal(data, &m) != nil || m.Version != layoutVersion || !validRelease(m.Release) {
		return Kernel{}, fmt.Errorf("the kernel in %s is damaged, or from another version of Paddock; remove that directory", dir)
	}
	for _, name := range []string{imageFile, modulesFile, bootDir} {
		if _, err := os.Stat(filepath.Join(dir, name)); err != nil {
			return Kernel{}, fmt.Errorf("the kernel in %s has lost %s; remove that directory", dir, name)
		}
	}
	return Kernel{Release: m.Release, Image: filepath.Join(dir, imageFile), Modules: filepath.Join(dir, modulesFile)}, nil
}
