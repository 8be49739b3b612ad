package agent

import (
	"cmp"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
	"syscall"

	"github.com/paddock-sandbox/paddock/internal/link"
)

// touchedReader tells whether a call can still be tried again.
type touchedReader struct {
	io.Reader
	touched bool
}

func (r *touchedReader) Read(p []byte) (int, error) {
	r.touched = true
	return r.Reader.Read(p)
}

// force serves a call with the agent's own rights, and gives the user what that makes.
func (c fileCall) force(input io.Reader) (link.Reply, error) {
	var made string
	switch c.Op {
	case link.OpWrite:
		made, _ = followLinks(c.name) // write reports a loop
	case link.OpMakeDir:
		made = c.name
	case link.OpMove:
		made, _ = filepath.Split(strings.TrimRight(c.to, "/"))
	}
	existing := made
	if made != "" {
		existing = nearest(made)
	}
	owner, _ := ownerOf(c.name)
	reply, err := c.serve(account{uid: os.Getuid(), gid: os.Getgid()}, input)
	if now, found := ownerOf(c.to); err == nil && c.Op == link.OpMove && found && now != owner { // it was copied to another file system
		err = filepath.WalkDir(c.to, func(name string, _ fs.DirEntry, err error) error {
			return cmp.Or(err, os.Lchown(name, owner[0], owner[1]))
		})
	}
	if err == nil && c.Op == link.OpWrite && existing == made {
		existing, _ = filepath.Split(made) // it has been replaced
	}
	for ; err == nil && len(made) > len(existing); made, _ = filepath.Split(strings.TrimRight(made, "/")) {
		err = os.Lchown(strings.TrimRight(made, "/"), c.user.uid, c.user.gid)
	}
	if err == nil && c.Op == link.OpWrite {
		reply.File, err = c.details.stat(c.name)
	}
	return reply, err
}

// ownerOf returns a file's user and group.
func ownerOf(name string) (_ [2]int, found bool) {
	var stat syscall.Stat_t
	err := syscall.Lstat(strings.TrimRight(name, "/"), &stat)
	return [2]int{int(stat.Uid), int(stat.Gid)}, err == nil
}
