package jail

import (
	"cmp"
	"fmt"
	"os"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/fstree"
)

// An ordinary user's jail keeps that user's groups, so the host's own node will do. Root's has an id that is in no group, and
// gets a node of its own. An open descriptor would not do: to open it again by its path in /proc takes the same rights.

const deviceNode = "node"

// openDevice returns a detached tmpfs that holds the owner's node for the device at source.
func openDevice(source string, owner fstree.Owner) (int, error) {
	var st unix.Stat_t
	if err := unix.Stat(source, &st); err != nil {
		return 0, fmt.Errorf("bind %s: %w", source, err)
	} else if st.Mode&unix.S_IFMT != unix.S_IFCHR {
		return 0, fmt.Errorf("bind %s: it is not a character device", source)
	}
	config, err := unix.Fsopen("tmpfs", unix.FSOPEN_CLOEXEC)
	if err != nil {
		return 0, fmt.Errorf("make a tmpfs for %s: %w", source, err)
	}
	defer unix.Close(config)
	if err := cmp.Or(unix.FsconfigSetString(config, "mode", "755"), unix.FsconfigCreate(config)); err != nil {
		return 0, fmt.Errorf("make a tmpfs for %s: %w", source, err)
	}
	tree, err := unix.Fsmount(config, unix.FSMOUNT_CLOEXEC, unix.MOUNT_ATTR_NOSUID|unix.MOUNT_ATTR_NOEXEC)
	if err != nil {
		return 0, fmt.Errorf("mount a tmpfs for %s: %w", source, err)
	}
	err = cmp.Or(unix.Mknodat(tree, deviceNode, unix.S_IFCHR|0o600, int(st.Rdev)), unix.Fchownat(tree, deviceNode, owner.UID, owner.GID, 0))
	if err != nil {
		unix.Close(tree)
		return 0, fmt.Errorf("make a node for %s: %w", source, err)
	}
	return tree, nil
}

// attachDevice shows at target the node that openDevice made. Nothing can be bound from a tree that is not attached.
func attachDevice(tree int, target string) error {
	dir, err := os.MkdirTemp(Stage, "device")
	if err != nil {
		return err
	} else if err := attachTree(tree, dir); err != nil {
		return err
	}
	return cmp.Or(unix.Mount(dir+"/"+deviceNode, target, "", unix.MS_BIND, ""), unix.Unmount(dir, unix.MNT_DETACH), os.Remove(dir))
}
