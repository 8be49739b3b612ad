package jail

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"strings"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/fstree"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// This file has the mounts that only root can make.

// The arguments that make the helper run Idle and Layer.
const (
	IdleCommand  = "idle"
	LayerCommand = "layer"
)

// Idle waits for its input to end.
func Idle() error {
	_, err := io.Copy(io.Discard, os.Stdin)
	return err
}

// mapOwner makes what belongs to from on the disk belong to to in a detached tree, and the other way round for new files.
func mapOwner(helper string, tree int, from, to fstree.Owner) error {
	cmd := exec.CommandContext(context.Background(), helper, IdleCommand)
	cmd.SysProcAttr = &syscall.SysProcAttr{
		Cloneflags:  unix.CLONE_NEWUSER,
		UidMappings: []syscall.SysProcIDMap{{ContainerID: from.UID, HostID: to.UID, Size: 1}},
		GidMappings: []syscall.SysProcIDMap{{ContainerID: from.GID, HostID: to.GID, Size: 1}},
	}
	stdin, err := cmd.StdinPipe()
	if err != nil {
		return err
	} else if err := cmd.Start(); err != nil {
		return err
	}
	defer cmd.Wait() //nolint:errcheck // Only its namespace matters.
	defer stdin.Close()
	namespace, err := os.Open(fmt.Sprintf("/proc/%d/ns/user", cmd.Process.Pid))
	if err != nil {
		return err
	}
	defer namespace.Close()
	return unix.MountSetattr(tree, "", unix.AT_EMPTY_PATH|unix.AT_RECURSIVE, &unix.MountAttr{Attr_set: unix.MOUNT_ATTR_IDMAP, Userns_fd: uint64(namespace.Fd())})
}

// openAsRoot is openTree for a sandbox that has a host id of its own.
func openAsRoot(helper string, b Bind, owner fstree.Owner) (int, error) {
	if b.Beneath != "" {
		return openLayered(helper, b, owner)
	} else if b.Device {
		return openDevice(b.Source, owner)
	}
	tree, err := openTree(b)
	if err != nil || !b.AsOwner {
		return tree, err
	}
	var st unix.Stat_t
	if err = unix.Fstat(tree, &st); err == nil {
		err = mapOwner(helper, tree, fstree.Owner{UID: int(st.Uid), GID: int(st.Gid)}, owner)
	}
	if err != nil {
		unix.Close(tree)
		return 0, sandbox.Errorf(sandbox.Unsupported, "cannot mount %s: a root daemon's sandbox can write there only through an id-mapped mount, which failed (%v); "+
			"run Paddock as the directory's owner, or use --code clone", b.Source, err)
	}
	return tree, nil
}

// openLayered returns a detached overlay of b.Source over b.Beneath, which is root's and appears as the owner's.
func openLayered(helper string, b Bind, owner fstree.Owner) (int, error) {
	lower, err := openTree(Bind{Source: b.Beneath})
	if err != nil {
		return 0, err
	}
	lowerFile := os.NewFile(uintptr(lower), b.Beneath)
	defer lowerFile.Close()
	if err := mapOwner(helper, lower, fstree.Self(), owner); err != nil {
		return 0, fmt.Errorf("map the ids of %s: %w", b.Beneath, err)
	}
	pair, err := unix.Socketpair(unix.AF_UNIX, unix.SOCK_DGRAM|unix.SOCK_CLOEXEC, 0)
	if err != nil {
		return 0, err
	}
	theirs := os.NewFile(uintptr(pair[1]), "layer")
	defer unix.Close(pair[0])
	defer theirs.Close()
	// A layer must be attached, and the host is to see no mount.
	cmd := exec.CommandContext(context.Background(), helper, LayerCommand, b.Source, b.Work)
	cmd.ExtraFiles, cmd.SysProcAttr = []*os.File{lowerFile, theirs}, &syscall.SysProcAttr{Unshareflags: unix.CLONE_NEWNS}
	if out, err := cmd.CombinedOutput(); err != nil {
		return 0, fmt.Errorf("lay %s over %s: %s", b.Source, b.Beneath, cmp.Or(strings.TrimSpace(string(out)), err.Error()))
	}
	control := make([]byte, unix.CmsgSpace(4))
	_, n, _, _, err := unix.Recvmsg(pair[0], make([]byte, 1), control, unix.MSG_CMSG_CLOEXEC|unix.MSG_DONTWAIT)
	messages, _ := unix.ParseSocketControlMessage(control[:max(0, n)]) // then there are none
	if err == nil && len(messages) == 1 {
		if fds, _ := unix.ParseUnixRights(&messages[0]); len(fds) == 1 {
			return fds[0], nil
		}
	}
	return 0, errors.Join(errors.New("the helper sent no mount"), err)
}

// Layer is the helper's part of openLayered. work is a new directory on the same disk as upper.
func Layer(upper, work string) error {
	const lowerFD, socketFD = 3, 4
	// Short names spare quoting the commas and colons of a path.
	if err := cmp.Or(os.MkdirAll(work+"/work", 0o700), os.MkdirAll(work+"/lower", 0o700), os.Chdir(work), os.Symlink(upper, "upper")); err != nil {
		return err
	} else if err := unix.MoveMount(lowerFD, "", unix.AT_FDCWD, "lower", unix.MOVE_MOUNT_F_EMPTY_PATH); err != nil {
		return err
	}
	// With redirect_dir a directory can be renamed. Without metacopy each changed file is whole in upper.
	const options = "lowerdir=lower,upperdir=upper,workdir=work,redirect_dir=on,metacopy=off,index=off"
	if err := unix.Mount("paddock", "lower", "overlay", 0, options); err != nil {
		return err
	}
	tree, err := openTree(Bind{Source: "lower", Writable: true})
	if err != nil {
		return err
	}
	return unix.Sendmsg(socketFD, []byte{0}, unix.UnixRights(tree), nil, 0)
}

// CanLayer tries Bind.Beneath in dir, with the renaming of a directory that it must allow.
func CanLayer(helper, dir string, owner fstree.Owner) (err error) {
	if dir, err = os.MkdirTemp(dir, "layer-"); err != nil {
		return err
	}
	defer func() { err = errors.Join(err, fstree.Remove(dir)) }()
	b := Bind{Source: dir + "/upper", Beneath: dir + "/seed", Work: dir + "/work"}
	if err := cmp.Or(os.MkdirAll(b.Beneath+"/old/within", 0o755), os.Mkdir(b.Source, 0o755), fstree.Give(b.Source, owner)); err != nil {
		return err
	}
	tree, err := openLayered(helper, b, owner)
	if err != nil {
		return err
	}
	defer unix.Close(tree)
	var st unix.Stat_t
	if err := cmp.Or(unix.Renameat(tree, "old", tree, "new"), unix.Fstatat(tree, "new/within", &st, 0)); err != nil || int(st.Uid) == owner.UID {
		return err
	}
	return errors.New("the overlay does not map ids")
}
