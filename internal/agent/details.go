package agent

import (
	"cmp"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"sync"
	"syscall"

	"golang.org/x/sys/unix"

	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// details describes the files of one call as its view asks.
type details struct {
	sandbox.FileView
	users, groups func() map[string]string
}

func newDetails(view sandbox.FileView) *details {
	return &details{view, namesIn("/etc/passwd", 7), namesIn("/etc/group", 4)}
}

// namesIn returns them by number, and reads the file when they are first wanted.
func namesIn(file string, fields int) func() map[string]string {
	return sync.OnceValue(func() map[string]string {
		names := make(map[string]string)
		for f := range records(file, fields) {
			names[f[2]] = cmp.Or(names[f[2]], f[0])
		}
		return names
	})
}

func (d *details) stat(name string) (sandbox.FileInfo, error) {
	stat := os.Stat
	if d.Detailed {
		stat = os.Lstat
	}
	info, err := stat(name)
	if err != nil {
		return sandbox.FileInfo{}, err
	}
	file := describeFile(info)
	d.add(&file, name, info)
	return file, nil
}

// add returns about how many bytes it has added.
func (d *details) add(file *sandbox.FileInfo, name string, info fs.FileInfo) int {
	stat, ok := info.Sys().(*syscall.Stat_t)
	if !d.Detailed || !ok {
		return 0
	}
	uid, gid := strconv.Itoa(int(stat.Uid)), strconv.Itoa(int(stat.Gid))
	detail := &sandbox.FileDetail{Path: filepath.Clean(name), Owner: cmp.Or(d.users()[uid], uid), Group: cmp.Or(d.groups()[gid], gid)}
	file.Detail = detail
	if info.Mode().Type() == fs.ModeSymlink {
		detail.Resolved, _ = followLinks(name) // a loop leads nowhere
		if target, err := os.Stat(name); err == nil {
			detail.ResolvedType = describeFile(target).Type
			detail.Resolved, _ = filepath.EvalSymlinks(name)
		}
	}
	var size int
	if d.LabelPrefix != "" && (info.Mode().IsRegular() || info.IsDir()) {
		detail.Labels, size = d.labelsOf(name)
	}
	return 20 + len(detail.Path) + len(detail.Resolved) + len(detail.Owner) + len(detail.Group) + size
}

// labelsOf leaves out those that cannot be read, or that are past the bound.
func (d *details) labelsOf(name string) (labels map[string]string, size int) {
	n, _ := unix.Llistxattr(name, nil)
	if n <= 0 {
		return nil, 0
	}
	names, value := make([]byte, n), make([]byte, sandbox.MaxLabelBytes)
	n, _ = unix.Llistxattr(name, names)
	labels = make(map[string]string)
	for attr := range strings.SplitSeq(string(names[:max(n, 0)]), "\x00") {
		if key, ours := strings.CutPrefix(attr, d.LabelPrefix); ours {
			if n, err := unix.Lgetxattr(name, attr, value); err == nil && size+len(key)+n <= sandbox.MaxLabelBytes {
				labels[key], size = string(value[:n]), size+len(key)+n
			}
		}
	}
	return labels, size + len(labels)
}

// label gives a new file the view's labels.
func (d *details) label(f *os.File) error {
	for key, value := range d.Labels {
		if err := unix.Fsetxattr(int(f.Fd()), d.LabelPrefix+key, []byte(value), 0); errors.Is(err, unix.ENOTSUP) {
			return sandbox.Errorf(sandbox.Unsupported, "its file system keeps no extended attributes; leave out the metadata, or write it elsewhere")
		} else if err != nil {
			return err
		}
	}
	return nil
}
