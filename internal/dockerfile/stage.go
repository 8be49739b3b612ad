package dockerfile

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"runtime"
	"slices"
	"strconv"
	"strings"

	"github.com/moby/buildkit/frontend/dockerfile/instructions"

	"github.com/paddock-sandbox/paddock/internal/image"
)

const defaultPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"

// maxInherited bounds the settings that stages start with, since each keeps a copy of its base's.
const maxInherited = 16 << 20

// stage is an image in the making.
type stage struct {
	*recipe
	index  int
	root   rootFS
	config image.Config
	// env has the ARGs and the ENVs. Whichever came later counts.
	env    variables
	hasCmd bool
	// looks is the selectors' count for the present instruction.
	looks int
}

// stage builds one, once. It can need only earlier ones, so there is no cycle.
func (r *recipe) stage(ctx context.Context, index int) (*stage, error) {
	if s := r.built[index]; s != nil {
		return s, nil
	}
	source := r.file.stages[index]
	for _, c := range source.Commands { // before anything slow
		if err := refuse(c); err != nil {
			return nil, at(r.file.place(c.Location())+": "+titleOf(c), err)
		}
	}
	from := r.file.place(source.Location)
	s := &stage{recipe: r, index: index, env: make(variables)}
	if err := s.begin(ctx, source); err != nil {
		return nil, at(from+": "+brief(source.SourceCode, maxTitle), err)
	}
	triggers := s.config.Config.OnBuild
	s.config.Config.OnBuild = nil
	if len(triggers) > maxInstructions {
		return nil, at(from, invalid("the base has more than %d ONBUILD instructions; use another", maxInstructions))
	}
	for _, text := range triggers {
		c, err := parseTrigger(text)
		if err == nil {
			err = refuse(c)
		}
		if err == nil {
			err = s.carryOut(ctx, c)
		}
		if err != nil {
			return nil, at(from+": ONBUILD "+brief(text, maxTitle), err)
		}
	}
	for _, c := range source.Commands {
		if err := s.carryOut(ctx, c); err != nil {
			return nil, at(r.file.place(c.Location())+": "+titleOf(c), err)
		}
	}
	r.built[index] = s
	return s, nil
}

// begin carries out FROM.
func (s *stage) begin(ctx context.Context, source instructions.Stage) error {
	name, err := s.expand.word(source.BaseName, s.globals)
	if err != nil {
		return err
	} else if name == "" {
		return invalid("the name of the base comes to nothing; give its ARG a value, before the first FROM")
	} else if err := s.checkPlatform(source.Platform); err != nil {
		return err
	}
	if earlier := s.file.find(name, s.index); earlier >= 0 {
		base, err := s.stage(ctx, earlier)
		if err != nil {
			return err
		}
		s.root, s.config, s.env = base.root, base.config, maps.Clone(base.env)
	} else if s.config, err = s.image(ctx, name); err != nil {
		return err
	} else {
		s.root = rootOf(s.config)
	}
	c := &s.config.Config
	settings, _ := json.Marshal(c) // it is plain data
	if s.inherited += len(settings) + 16*len(s.env); s.inherited > maxInherited {
		return invalid("the stages inherit more than %d MiB of variables, labels and ports in all; use fewer", maxInherited>>20)
	}
	c.Env, c.Labels, c.Volumes, c.ExposedPorts = slices.Clone(c.Env), maps.Clone(c.Labels), maps.Clone(c.Volumes), maps.Clone(c.ExposedPorts)
	s.config.Created, s.config.History = nil, nil // they would be the base's
	if _, ok := variablesOf(c.Env)["PATH"]; !ok {
		c.Env = append(c.Env, "PATH="+defaultPath)
	}
	maps.Copy(s.env, variablesOf(c.Env))
	return nil
}

func (r *recipe) image(ctx context.Context, name string) (c image.Config, _ error) {
	if name == "scratch" {
		c.OS, c.Architecture = "linux", runtime.GOARCH
		return c, nil
	}
	img, err := r.Lease.Pull(ctx, name, r.Remote)
	return img.Config, err
}

func (s *stage) checkPlatform(flag string) error {
	if flag == "" {
		return nil
	}
	wanted, err := s.expand.word(flag, s.globals)
	if err != nil {
		return err
	}
	arch, _, _ := strings.Cut(strings.TrimPrefix(strings.ToLower(wanted), "linux/"), "/")
	arch = cmp.Or(map[string]string{"x86_64": "amd64", "x86-64": "amd64", "aarch64": "arm64", "linux": runtime.GOARCH}[arch], arch)
	if arch != runtime.GOARCH {
		return unsupported("it asks for the platform %.80q, and this host builds only for %s; remove --platform, or use such a host", wanted, platform)
	}
	return nil
}

// other returns the files of what --from names: an earlier stage, by its name or number, or else an image.
func (s *stage) other(ctx context.Context, from string) (rootFS, error) {
	index := s.file.find(from, len(s.file.stages))
	if n, err := strconv.ParseUint(from, 10, 31); err == nil {
		index = int(n)
	} else if index >= s.index && s.file.find(from, s.index) >= 0 {
		index = s.file.find(from, s.index)
	}
	switch {
	case strings.Contains(from, "$"):
		return rootFS{}, invalid("--from takes no variables; add a stage FROM %s AS NAME, and name that", brief(from, 80))
	case index >= s.index:
		return rootFS{}, invalid("%.80q is not an earlier stage; move it above this one", from)
	case index < 0:
		config, err := s.image(ctx, from)
		return rootOf(config), err
	}
	other, err := s.stage(ctx, index)
	if err != nil {
		return rootFS{}, err
	}
	return other.root, nil
}

func (s *stage) carryOut(ctx context.Context, c instructions.Command) error {
	if err := cmp.Or(ctx.Err(), s.substitute(c)); err != nil {
		return err
	}
	s.looks = 0
	title := titleOf(c)
	if len(s.file.stages) > 1 {
		title = "[" + cmp.Or(brief(s.file.stages[s.index].Name, 40), strconv.Itoa(s.index)) + "] " + title
	}
	switch c := c.(type) {
	case *instructions.RunCommand:
		return s.runCommand(ctx, title, c)
	case *instructions.CopyCommand:
		return s.transfer(ctx, title, transfer{SourcesAndDest: c.SourcesAndDest, from: c.From, owner: c.Chown, chmod: c.Chmod, exclude: c.ExcludePatterns, parents: c.Parents})
	case *instructions.AddCommand:
		return s.transfer(ctx, title, transfer{SourcesAndDest: c.SourcesAndDest, isAdd: true, owner: c.Chown, chmod: c.Chmod, exclude: c.ExcludePatterns, checksum: c.Checksum, unpack: c.Unpack})
	case *instructions.WorkdirCommand:
		dir := s.absolute(c.Path)
		root, err := s.makeDirs(ctx, s.root, title, s.config.Config.User, []string{dir})
		s.root, s.config.Config.WorkingDir = root, dir
		return err
	case *instructions.ArgCommand:
		return s.declare(c, s.env)
	}
	return s.configure(c)
}

// substitute puts the variables' values into an instruction. An ARG's default is left until it is known to be needed.
func (s *stage) substitute(c instructions.Command) (err error) {
	var failed error
	noting := func(expand func(string, variables) (string, error)) instructions.SingleWordExpander {
		return func(word string) (result string, _ error) {
			result, failed = expand(word, s.env)
			return result, failed
		}
	}
	_, isArg := c.(*instructions.ArgCommand)
	if words, ok := c.(instructions.SupportsSingleWordExpansion); ok && !isArg {
		err = words.Expand(noting(s.expand.word))
	}
	if heredocs, ok := c.(instructions.SupportsSingleWordExpansionRaw); ok && err == nil {
		err = heredocs.ExpandRaw(noting(s.expand.heredoc))
	}
	if err != nil {
		return cmp.Or(failed, malformed(err))
	}
	return nil
}
