package agent

import (
	"archive/tar"
	"bufio"
	"errors"
	"io"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/paddock-sandbox/paddock/internal/archive"
	"github.com/paddock-sandbox/paddock/internal/link"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// serveFiles answers a call about files, with the rights of the default user.
func serveFiles(call *link.Call, setup link.Setup) (reply link.Reply, err error) {
	user, err := lookUp(setup.User)
	if err != nil {
		return reply, err
	}
	name := resolve(setup.Dir, call.Path)
	err = user.do(func() error {
		switch call.Op {
		case link.OpPack:
			return pack(call, name)
		case link.OpUnpack:
			return unpack(call, name)
		default:
			reply.File, err = stat(name)
			return err
		}
	})
	return reply, err
}

func resolve(dir, name string) string {
	if filepath.IsAbs(name) {
		return name
	}
	return filepath.Join(dir, name)
}

func stat(name string) (sandbox.FileInfo, error) {
	info, err := os.Stat(name)
	if err != nil {
		return sandbox.FileInfo{}, err
	}
	kind, ok := map[fs.FileMode]string{0: "file", fs.ModeDir: "directory"}[info.Mode().Type()]
	if !ok {
		kind = "other"
	}
	return sandbox.FileInfo{Name: info.Name(), Type: kind, Size: info.Size(), Mode: uint32(info.Mode().Perm()), ModifiedAt: info.ModTime()}, nil
}

func pack(call *link.Call, name string) error {
	if err := call.Reply(link.Reply{}); err != nil {
		return err
	}
	w := bufio.NewWriterSize(call.Output(link.KindOutput), link.MaxData)
	if err := archive.PackPath(w, name, call.Name); err != nil {
		return err
	}
	return w.Flush()
}

func unpack(call *link.Call, dir string) error {
	if err := call.Reply(link.Reply{}); err != nil {
		return err
	}
	err := archive.Unpack(call.Input(), dir)
	if errors.Is(err, tar.ErrHeader) || errors.Is(err, io.ErrUnexpectedEOF) {
		return sandbox.Errorf(sandbox.Invalid, "%v; send a whole, uncompressed tar archive", err)
	}
	return err
}
