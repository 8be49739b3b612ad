package dockerfile

import (
	"bytes"
	"cmp"
	"context"
	"io"
	"maps"
	"path"
	"strconv"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/buildfiles"
	"github.com/paddock-sandbox/paddock/internal/image"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

const maxOutput = 1 << 20

// Run returns base with what a command changes in its files.
func (b *Builder) Run(ctx context.Context, base image.Image, c Command) (image.Image, error) {
	e, err := executionOf(ctx, base, c)
	root := rootOf(base.Config)
	if err == nil {
		root, err = b.run(ctx, root, e)
	}
	return b.put(base, root, at(e.title, err))
}

// Output returns what a command prints, of up to 1 MiB, and drops its changes.
func (b *Builder) Output(ctx context.Context, base image.Image, c Command) ([]byte, error) {
	e, err := executionOf(ctx, base, c)
	if err != nil {
		return nil, at(e.title, err)
	}
	root := rootOf(base.Config)
	o, err := b.step(ctx, e.title, keyOf("output", root.key, b.Salt, e.key()), func() (outcome, error) {
		var out output
		_, err := b.execute(ctx, root, e, &out)
		if out.full {
			err = sandbox.Errorf(sandbox.Exhausted, "it printed more than %d bytes; have it print less", maxOutput)
		}
		return outcome{value: out.data.Bytes()}, err
	})
	return o.value, at(e.title, err)
}

type output struct {
	data bytes.Buffer
	full bool
}

func (o *output) Write(p []byte) (int, error) {
	if o.full = o.full || o.data.Len()+len(p) > maxOutput; o.full {
		return 0, bytes.ErrTooLarge
	}
	return o.data.Write(p)
}

// Copy returns base with more files.
func (b *Builder) Copy(ctx context.Context, base image.Image, what ...Source) (image.Image, error) {
	var copies []copying
	var names []string
	for _, s := range what {
		c, err := s.copying(ctx)
		if err != nil {
			return image.Image{}, err
		}
		copies, names = append(copies, c), append(names, s.To)
	}
	if len(copies) == 0 {
		return base, nil
	}
	root, err := b.copy(ctx, rootOf(base.Config), brief("copying files to "+strings.Join(names, " "), maxTitle), copies)
	return b.put(base, root, err)
}

// MakeDirs returns base with those of the directories that it lacks. They and their new parents belong to owner.
func (b *Builder) MakeDirs(ctx context.Context, base image.Image, owner string, dirs ...string) (image.Image, error) {
	if len(dirs) == 0 {
		return base, nil
	}
	root, err := b.makeDirs(ctx, rootOf(base.Config), brief("making the directories "+strings.Join(dirs, " "), maxTitle), owner, dirs)
	return b.put(base, root, err)
}

func (b *Builder) put(base image.Image, root rootFS, err error) (image.Image, error) {
	if err != nil {
		return image.Image{}, err
	} else if len(root.layers) == len(base.Config.RootFS.DiffIDs) {
		return base, nil
	}
	base.Config.RootFS.DiffIDs = root.layers
	return b.Lease.Put(base.Config)
}

func executionOf(ctx context.Context, base image.Image, c Command) (execution, error) {
	config := base.Config.Config
	e := execution{
		title: brief(cmp.Or(c.Title, strings.Join(c.Argv, " ")), maxTitle), argv: c.Argv, env: variablesOf(config.Env),
		dir: path.Join("/", cmp.Or(c.Dir, config.WorkingDir)), user: cmp.Or(c.User, config.User),
	}
	maps.Copy(e.env, c.Env)
	for _, s := range c.With {
		what, err := s.copying(ctx)
		if err != nil {
			return e, err
		}
		what.owner = ""
		e.mounts = append(e.mounts, mount{target: what.to, writable: true, files: &what})
	}
	return e, nil
}

func (s Source) copying(ctx context.Context) (copying, error) {
	c := copying{to: path.Join("/", s.To), exact: true, owner: s.Owner}
	if s.Mode != 0 {
		c.chmod = strconv.FormatInt(tarMode(s.Mode), 8)
	}
	if s.Files == nil {
		c.origin = inline(path.Base(c.to), s.Data, 0o644)
		return c, nil
	}
	from, err := s.Files.Resolve(s.From)
	if err != nil {
		return c, notThere(s.From, err)
	}
	v := codeView{s.Files, "."}
	p, err := (&selector{ctx: ctx, view: v, looks: new(int)}).pick(path.Join("/", from))
	if err != nil {
		return c, err
	} else if s.Scripts {
		p.content = scripts{p.content}
	}
	c.origin, err = fromCode(v, []pick{p})
	c.key = keyOf(c.key, strconv.FormatBool(s.Scripts))
	return c, err
}

// scripts is content in which each file that is named *.sh or begins with #! is plain text.
type scripts struct{ content }

func (s scripts) open(name string, use buildfiles.Use) error {
	return s.content.open(name, func(size int64, content io.Reader) error {
		if size > maxFileBytes {
			return use(size, content)
		}
		data, err := io.ReadAll(content)
		if err != nil {
			return err
		}
		// One with a NUL has an archive at its end.
		if text := asText(data); (path.Ext(name) == ".sh" || bytes.HasPrefix(text, []byte("#!"))) && !bytes.ContainsRune(text, 0) {
			data = text
		}
		return use(int64(len(data)), bytes.NewReader(data))
	})
}
