package disk

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// The limits of a blank disk's size.
const (
	MinSize = 16 << 20
	MaxSize = 1 << 40
)

const (
	ext4Block = 4096
	// ext4Features are all known to Linux 6.1. Checksums would cost an emulated guest dearly, and uninit_bg is enough to leave tables unwritten.
	ext4Features = "none,has_journal,extent,huge_file,large_file,flex_bg,uninit_bg,dir_index,dir_nlink,extra_isize,ext_attr,filetype,sparse_super,sparse_super2"
	// ext4Options write little, and that little together. A hole reads as the zeros that they would otherwise write.
	ext4Options = "lazy_itable_init=1,lazy_journal_init=1,nodiscard,num_backup_sb=0,packed_meta_blocks=1,root_owner=0:0"
)

// mke2fsPlaces go beyond PATH, since an ordinary user's often lacks these.
var mke2fsPlaces = []string{"mke2fs", "/usr/sbin/mke2fs", "/sbin/mke2fs"}

func findMke2fs() (string, error) {
	for _, name := range mke2fsPlaces {
		if program, err := exec.LookPath(name); err == nil {
			return program, nil
		}
	}
	return "", sandbox.Errorf(sandbox.Unsupported, "mke2fs, which makes a virtual machine's writable disk, is missing; install the package e2fsprogs")
}

// Probe returns why Blank cannot work on this host, or nil.
func Probe() error {
	_, err := findMke2fs()
	return err
}

// Blank puts an empty ext4 file system of that size at path, whole or not at all, in a sparse file of mode 0600.
// Mount it with noinit_itable, or Linux fills the holes that are its tables of inodes.
func Blank(ctx context.Context, path string, size int64) error {
	if size < MinSize || size > MaxSize {
		return sandbox.Errorf(sandbox.Invalid, "a virtual machine's disk cannot have %d bytes; ask for between %d MiB and %d TiB", size, MinSize>>20, MaxSize>>40)
	}
	program, err := findMke2fs()
	if err != nil {
		return err
	}
	f, err := os.CreateTemp(filepath.Dir(path), "."+filepath.Base(path)+"-")
	if err != nil {
		return err
	}
	defer f.Close()
	defer os.Remove(f.Name()) //nolint:errcheck // It is gone, unless there is an error already.
	if err := f.Truncate(size); err != nil {
		return err
	}
	journal := min(max(size>>20/128, 4), 32) // in MiB
	cmd := exec.CommandContext(ctx, program, "-q", "-F", "-T", "default", "-b", fmt.Sprint(ext4Block), "-I", "256", "-i", "8192", "-m", "0",
		"-J", fmt.Sprint("size=", journal), "-O", ext4Features, "-E", ext4Options, "--", f.Name(), fmt.Sprint(size/ext4Block))
	cmd.Env = []string{"MKE2FS_CONFIG=/dev/null", "LC_ALL=C"}
	if output, err := cmd.CombinedOutput(); err != nil {
		return fmt.Errorf("make a blank disk with %s: %w: %s", program, cmp.Or(ctx.Err(), err), bytes.TrimSpace(output))
	}
	if err := cmp.Or(punchZeros(f, size), f.Sync()); err != nil {
		return fmt.Errorf("make a blank disk: %w", err)
	}
	return os.Rename(f.Name(), path)
}

// punchZeros makes holes of the blocks that have only zeros, where the file system can.
func punchZeros(f *os.File, size int64) error {
	var block, zeros [ext4Block]byte
	return eachRun(int(f.Fd()), size/ext4Block*ext4Block, func(start, end int64) error {
		for at := start / ext4Block * ext4Block; at < end; at += ext4Block {
			if _, err := f.ReadAt(block[:], at); err != nil {
				return err
			} else if block == zeros {
				_ = unix.Fallocate(int(f.Fd()), unix.FALLOC_FL_PUNCH_HOLE|unix.FALLOC_FL_KEEP_SIZE, at, ext4Block) // it only saves space
			}
		}
		return nil
	})
}
