package dockerfile

import (
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/image/erofs"
	"github.com/paddock-sandbox/paddock/internal/image/tree"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// execution is a command as a step.
type execution struct {
	title string
	argv  []string
	// unkeyed are variables that do not change what it builds. env is laid over them.
	env, unkeyed variables
	dir, user    string
	mounts       []mount
	noNetwork    bool
}

func (e execution) key() string {
	parts := []string{keyOf(e.argv...), e.dir, e.user, fmt.Sprint(e.noNetwork, len(e.env))}
	for _, name := range e.env.Keys() {
		parts = append(parts, name, e.env[name])
	}
	for _, m := range e.mounts {
		parts = append(parts, m.key())
	}
	return keyOf(parts...)
}

func (b *Builder) run(ctx context.Context, root rootFS, e execution) (rootFS, error) {
	key := keyOf("run", root.key, b.Salt, e.key())
	o, err := b.step(ctx, e.title, key, func() (outcome, error) { return b.execute(ctx, root, e, nil) })
	return rootFS{root.layers, key}.plus(o.layers), err
}

// execute runs a command on a root. It keeps either the command's output or, if stdout is nil, its changes.
func (b *Builder) execute(ctx context.Context, root rootFS, e execution, stdout io.Writer) (o outcome, _ error) {
	if len(e.argv) == 0 || e.argv[0] == "" {
		return o, invalid("it names no command; give one")
	} else if slices.ContainsFunc(e.argv, func(arg string) bool { return len(arg) > maxValue || strings.ContainsRune(arg, 0) }) {
		return o, invalid("an argument has a NUL or more than %d bytes; COPY the text in as a file", maxValue)
	}
	below, err := b.treeOf(ctx, root)
	if err != nil {
		return o, err
	}
	job := Job{Argv: e.argv, Env: make(map[string]string), Dir: e.dir, User: e.user, NoNetwork: e.noNetwork, Stdout: stdout}
	maps.Copy(job.Env, e.unkeyed)
	maps.Copy(job.Env, e.env)
	booted := below.Clone()
	booted.Ready()
	err = b.inScratch(func(scratch string) error {
		release, err := b.mountAll(ctx, &job, booted, e.mounts, scratch)
		defer release()
		if err != nil {
			return err
		} else if job.Disk, err = b.writeDisk(ctx, booted); err != nil {
			return err
		}
		job.Facts = booted.Facts()
		finished := stdout != nil
		if !finished {
			omit := slices.Clone(job.Omit)
			for _, m := range job.Mounts {
				omit = append(omit, m.Target)
			}
			job.Changes = func(export io.Reader) (err error) {
				o, err = b.addLayer(ctx, root, func(w *layerWriter) error { return convert(w, export, booted, omit) })
				finished = err == nil
				return err
			}
		}
		if err := b.Sandbox(ctx, job); err != nil || finished {
			return err
		}
		return sandbox.Errorf(sandbox.Internal, "the sandbox did not hand over its files; try again")
	})
	return o, err
}

// writeDisk brings the builder's one disk to the state of a tree, at the cost of what is new in it.
func (b *Builder) writeDisk(ctx context.Context, t *tree.Tree) (string, error) {
	if b.disk == nil {
		b.diskPath = filepath.Join(b.Scratch, rand.Text()+".erofs")
		disk, err := erofs.Create(b.diskPath)
		if err != nil {
			return "", err
		}
		b.disk = disk
	}
	err := b.disk.Write(ctx, t)
	if err != nil {
		_ = b.dropDisk() // it is of no more use
	}
	return b.diskPath, err
}
