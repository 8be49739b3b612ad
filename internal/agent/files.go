package agent

import (
	"archive/tar"
	"bufio"
	"cmp"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"

	"github.com/paddock-sandbox/paddock/internal/archive"
	"github.com/paddock-sandbox/paddock/internal/link"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// fileCall is one call about files.
type fileCall struct {
	*link.Call
	// name and to are its paths, made absolute.
	name, to string
	user     account
	details  *details
}

// serveFiles answers a call about files, with the rights of its user.
func serveFiles(call *link.Call, setup link.Setup) (reply link.Reply, err error) {
	c := fileCall{Call: call, details: newDetails(call.View)}
	if c.user, err = lookUp(cmp.Or(call.View.User, setup.User), setup); err != nil {
		return reply, err
	} else if err := checkEnding(call.Request); err != nil {
		return reply, err
	}
	c.name, c.to = c.absolute(setup.Dir, call.Path), c.absolute(setup.Dir, call.Name)
	if call.Op != link.OpStat && call.Op != link.OpWatch { // the rest may take long, so the daemon is told that they have begun
		if err := call.Reply(link.Reply{}); err != nil {
			return reply, err
		}
	}
	input := &touchedReader{Reader: call.Input()}
	err = c.user.do(func() (err error) {
		reply, err = c.serve(c.user, input)
		return err
	})
	if call.View.Force && errors.Is(err, fs.ErrPermission) && !input.touched && !c.user.isAgent() {
		if _, copied := errors.AsType[leftBehind](err); copied {
			return reply, remove(c.name, true)
		}
		return c.force(input)
	}
	return reply, err
}

func (c fileCall) absolute(dir, name string) string {
	if c.View.Tilde {
		name = c.user.expand(name)
	}
	return resolve(dir, name)
}

// serve is called on a thread that has the rights of as.
func (c fileCall) serve(as account, input io.Reader) (reply link.Reply, err error) {
	switch c.Op {
	case link.OpStat:
		reply.File, err = c.details.stat(c.name)
	case link.OpWatch:
		err = watch(c.Call, c.name)
	case link.OpRead:
		err = read(c.Call, c.name)
	case link.OpWrite:
		if err = write(c.name, c.Mode, input, c.details.label); err == nil {
			reply.File, err = c.details.stat(c.name)
		}
	case link.OpList:
		reply.Files, reply.Next, err = list(c.name, string(c.After), c.Limit, c.details)
	case link.OpMakeDir:
		err = makeDir(c.name)
	case link.OpMove:
		err = move(as, c.name, c.to, c.Overwrite)
	case link.OpRemove:
		err = remove(c.name, c.Recursive)
	case link.OpPack:
		err = pack(c.Call, c.name)
	default:
		err = unpack(c.Call, c.name)
	}
	return reply, err
}

func resolve(dir, name string) string {
	if filepath.IsAbs(name) {
		return name
	}
	if strings.Contains("/"+name+"/", "/../") { // Join would take that back over a link, as the kernel does not
		return dir + "/" + name
	}
	return filepath.Join(dir, name)
}

func describeFile(info fs.FileInfo) sandbox.FileInfo {
	kind, ok := map[fs.FileMode]string{0: "file", fs.ModeDir: "directory", fs.ModeSymlink: "symlink"}[info.Mode().Type()]
	if !ok {
		kind = "other"
	}
	return sandbox.FileInfo{Name: info.Name(), Type: kind, Size: info.Size(), Mode: uint32(info.Mode().Perm()), ModifiedAt: info.ModTime()}
}

// needRegular refuses what has no content, or might have no end.
func needRegular(name string, info fs.FileInfo) error {
	if info.Mode().IsRegular() {
		return nil
	} else if info.IsDir() {
		return sandbox.Errorf(sandbox.Conflict, "%s is a directory; name a file in it, or copy it as an archive", name)
	}
	return sandbox.Errorf(sandbox.Conflict, "%s is not a regular file; use a command to reach it", name)
}

func read(call *link.Call, name string) error {
	f, err := os.OpenFile(name, os.O_RDONLY|syscall.O_NONBLOCK|syscall.O_NOCTTY, 0) // a pipe would wait for a writer
	if err != nil {
		return err
	}
	defer f.Close()
	info, err := f.Stat()
	if err != nil {
		return err
	} else if err := needRegular(name, info); err != nil {
		return err
	}
	_, err = io.CopyBuffer(call.Output(link.KindOutput), struct{ io.Reader }{f}, make([]byte, link.MaxData))
	return err
}

// pageBytes keeps a page within a reply, though JSON take six bytes for each of a name's.
const pageBytes = 3 << 20

func list(dir, after string, limit int, d *details) (files []sandbox.FileInfo, next []byte, err error) {
	names, err := firstNames(dir, after, limit+1)
	if err != nil {
		return nil, nil, err
	}
	size := 0
	for i, name := range names {
		if i == limit || size > pageBytes {
			return files, []byte(names[i-1]), nil
		}
		info, err := os.Lstat(dir + "/" + name)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return nil, nil, err
		}
		file := describeFile(info)
		if info.Mode().Type() == fs.ModeSymlink {
			file.Target, _ = os.Readlink(dir + "/" + name) // it may have gone since
		}
		size += 150 + 6*(len(file.Name)+len(file.Target)+d.add(&file, dir+"/"+name, info))
		files = append(files, file)
	}
	return files, nil, nil
}

// firstNames returns the n least names past after, in memory that does not grow with the directory.
func firstNames(dir, after string, n int) (names []string, err error) {
	f, err := os.OpenFile(dir, os.O_RDONLY|syscall.O_DIRECTORY, 0)
	if err != nil {
		return nil, err
	}
	defer f.Close()
	for {
		batch, err := f.Readdirnames(max(n, 1024))
		if errors.Is(err, io.EOF) {
			return names, nil
		} else if err != nil {
			return nil, err
		}
		names = append(names, slices.DeleteFunc(batch, func(name string) bool { return name <= after })...)
		slices.Sort(names)
		names = names[:min(n, len(names))]
	}
}

func pack(call *link.Call, name string) error {
	w := bufio.NewWriterSize(call.Output(link.KindOutput), link.MaxData)
	if err := archive.PackPath(w, name, call.Name); err != nil {
		return err
	}
	return w.Flush()
}

func unpack(call *link.Call, dir string) error {
	err := archive.Unpack(call.Input(), dir)
	if errors.Is(err, tar.ErrHeader) || errors.Is(err, io.ErrUnexpectedEOF) {
		return sandbox.Errorf(sandbox.Invalid, "%v; send a whole, uncompressed tar archive", err)
	}
	return err
}
