// Package rebranch renames a git branch with a few file operations. A forked sandbox's agent
// uses it, since starting git would take longer than all else that Paddock adds to a fork.
package rebranch

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"
)

// Rename is what git branch -m does, for a repository that keeps its refs in files.
type Rename struct {
	GitDir string `json:"git_dir"`
	// From and To are full names.
	From string `json:"from"`
	To   string `json:"to"`
}

// Do changes nothing if From is missing or locked, or if To is taken. No step of it leaves HEAD on a missing branch.
func (r Rename) Do() error {
	at := func(name string) string { return filepath.Join(r.GitDir, name) }
	packed, err := os.ReadFile(at("packed-refs"))
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	var tip, others []byte
	for line := range bytes.Lines(packed) {
		id, name, _ := bytes.Cut(bytes.TrimSpace(line), []byte(" "))
		switch name := string(name); {
		case name == r.From:
			tip = fmt.Appendf(nil, "%s\n", id)
		case name == r.To || strings.HasPrefix(name, r.To+"/"):
			return fs.ErrExist
		default:
			others = append(others, line...)
		}
	}
	if loose, err := os.ReadFile(at(r.From)); err == nil {
		tip = loose
	} else if tip == nil {
		return err
	}
	for _, busy := range []string{r.To, r.From + ".lock", "HEAD.lock", "packed-refs.lock", "rebase-merge", "rebase-apply"} {
		if _, err := os.Lstat(at(busy)); err == nil {
			return fs.ErrExist
		}
	}
	if err := cmp.Or(os.MkdirAll(filepath.Dir(at(r.To)), 0o755), os.WriteFile(at(r.To), tip, 0o644)); err != nil {
		return err
	}
	if head, _ := os.ReadFile(at("HEAD")); string(bytes.TrimSpace(head)) == "ref: "+r.From { // otherwise it is on another
		if err := replace(at("HEAD"), []byte("ref: "+r.To+"\n")); err != nil {
			return errors.Join(err, os.Remove(at(r.To)))
		}
	}
	// What is left of the old one does no harm.
	if len(others) < len(packed) {
		_ = replace(at("packed-refs"), others)
	}
	_ = os.Remove(at(r.From))
	_ = os.Rename(at("logs/"+r.From), at("logs/"+r.To))
	return nil
}

func replace(name string, content []byte) error {
	if err := os.WriteFile(name+".lock", content, 0o644); err != nil {
		return errors.Join(err, os.Remove(name+".lock"))
	}
	return os.Rename(name+".lock", name)
}
