package kernel

import (
	"bufio"
	"fmt"
	"io"
	"math"
	"os"
	"path/filepath"
)

const (
	modeDirectory = 0o040000
	modeRegular   = 0o100000
	modeCharacter = 0o020000
)

// WriteInitramfs writes an uncompressed cpio archive with the file agent as /init, /dev/console, and in /modules the drivers
// that a guest needs to start, to be loaded in the order of their names. The same kernel and agent give the same bytes.
func (k Kernel) WriteInitramfs(w io.Writer, agent string) error {
	boot := filepath.Join(filepath.Dir(k.Image), bootDir)
	modules, err := os.ReadDir(boot)
	if err != nil {
		return err
	}
	c := cpio{w: bufio.NewWriter(w)}
	c.header(cpioEntry{name: "dev", mode: modeDirectory | 0o755})
	c.header(cpioEntry{name: "dev/console", mode: modeCharacter | 0o600, major: 5, minor: 1})
	if err := c.file("init", 0o755, agent); err != nil {
		return err
	}
	c.header(cpioEntry{name: "modules", mode: modeDirectory | 0o755})
	for _, m := range modules {
		if err := c.file("modules/"+m.Name(), 0o644, filepath.Join(boot, m.Name())); err != nil {
			return err
		}
	}
	c.header(cpioEntry{name: "TRAILER!!!"})
	return c.w.Flush()
}

// cpio writes the newc format: https://docs.kernel.org/driver-api/early-userspace/buffer-format.html.
type cpio struct {
	// w keeps its first error for Flush.
	w     *bufio.Writer
	inode int
}

type cpioEntry struct {
	name               string
	mode, major, minor int
	size               int64
}

func (c *cpio) header(e cpioEntry) {
	c.inode++
	const uid, gid, links, mtime, diskMajor, diskMinor, checksum = 0, 0, 1, 0, 0, 0, 0
	n, _ := fmt.Fprintf(c.w, "070701%08x%08x%08x%08x%08x%08x%08x%08x%08x%08x%08x%08x%08x%s\x00",
		c.inode, e.mode, uid, gid, links, mtime, e.size, diskMajor, diskMinor, e.major, e.minor, len(e.name)+1, checksum, e.name)
	c.pad(int64(n))
}

func (c *cpio) file(name string, perm int, from string) error {
	f, err := os.Open(from)
	if err != nil {
		return err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return err
	}
	if !info.Mode().IsRegular() || info.Size() > math.MaxUint32 {
		return fmt.Errorf("%s cannot go into an initramfs, which takes regular files of under 4 GiB", from)
	}
	c.header(cpioEntry{name: name, mode: modeRegular | perm, size: info.Size()})
	if _, err := io.CopyN(c.w, f, info.Size()); err != nil {
		return fmt.Errorf("copy %s into the initramfs: %w", from, err)
	}
	c.pad(info.Size())
	return nil
}

func (c *cpio) pad(written int64) { _, _ = c.w.WriteString("\x00\x00\x00"[:-written&3]) }
