package compose

import (
	"cmp"
	"errors"
	"maps"
	"math"
	"slices"
	"strings"
	"time"

	"github.com/compose-spec/compose-go/v2/loader"
	"github.com/compose-spec/compose-go/v2/types"

	"github.com/paddock-sandbox/paddock/internal/sandbox"
	"github.com/paddock-sandbox/paddock/internal/services"
)

// resources are the sections that services refer to.
type resources struct {
	Networks types.Networks `yaml:"networks"`
	Volumes  types.Volumes  `yaml:"volumes"`
	Secrets  types.Secrets  `yaml:"secrets"`
	Configs  types.Configs  `yaml:"configs"`
}

// member is one service on its way from the model to the result.
type member struct {
	*load
	scope     scope
	resources resources
	by        setting
	// written is in the model's form, and config in the library's.
	written map[string]any
	config  types.ServiceConfig
	out     services.Service
}

func (l *load) convert(s scope, m model) ([]services.Service, error) {
	top, written := setting{at: m.at}, mapping(m.dict["services"])
	if top.at.file == "" {
		top.at.file = l.request.Files[0]
	}
	if len(written) == 0 || len(written) > maxServices {
		return nil, top.key("services").errorf("has %d entries; give from 1 to %d", len(written), maxServices)
	}
	var shared resources
	if err := loader.Transform(m.dict, &shared); err != nil {
		return nil, m.at.blame(err)
	}
	l.reviewSections(top, m.dict)
	members := make(map[string]*member)
	for _, name := range slices.Sorted(maps.Keys(written)) {
		c := &member{load: l, scope: s, resources: shared, by: top.key("services").key(name), written: mapping(written[name])}
		c.by.service, members[name] = name, c
		if err := loader.Transform(c.written, &c.config); err != nil {
			return nil, c.unreadable(err)
		}
		c.out = services.Service{Service: sandbox.Service{Name: name}, User: c.config.User, Workdir: c.config.WorkingDir,
			Entrypoint: argv(c.config.Entrypoint), Command: argv(c.config.Command), StopSignal: c.config.StopSignal, Profiles: c.config.Profiles}
		c.review()
		c.limits()
		for _, step := range []func() error{c.image, c.environment, c.health, c.ports, c.networks, c.volumes, c.secrets} {
			if err := step(); err != nil {
				return nil, err
			}
		}
	}
	noteSharedVolumes(members)
	shareBuilds(members)
	return connect(members)
}

// unreadable finds the key to blame by trying each alone.
func (c *member) unreadable(err error) error {
	by := c.by
	for _, key := range slices.Sorted(maps.Keys(c.written)) {
		if alone := loader.Transform(map[string]any{key: c.written[key]}, new(types.ServiceConfig)); alone != nil {
			by, err = by.key(key), alone
			break
		}
	}
	return by.errorf("cannot be read (%.300v); correct it", cmp.Or(errors.Unwrap(err), err))
}

func argv(command types.ShellCommand) *[]string {
	if command == nil {
		return nil
	}
	return new([]string(command))
}

func (c *member) image() error {
	b, by := c.config.Build, c.by.key("build")
	switch {
	case b == nil && c.config.Image == "" && c.config.Provider == nil:
		return c.by.errorf("has neither image nor build; give one")
	case b == nil:
		c.out.Image = c.config.Image
		return nil
	case b.Dockerfile != "" && b.DockerfileInline != "":
		return by.errorf("has both dockerfile and dockerfile_inline; remove one")
	}
	build, context := &services.Build{Target: b.Target}, from(c.scope.dir, b.Context)
	var ok bool
	if build.Context, ok = c.inCode(context); !ok {
		c.refuse(by.key("context"), "%.200s is outside the code, and a build reads only the code's files", b.Context)
	} else if b.DockerfileInline != "" {
		build.Inline = []byte(b.DockerfileInline)
	} else if build.Dockerfile, ok = c.inCode(from(context, cmp.Or(b.Dockerfile, "Dockerfile"))); !ok {
		c.refuse(by.key("dockerfile"), "%.200s is outside the code, and a build reads only the code's files", b.Dockerfile)
	}
	build.Args, c.out.Build = make(map[string]string), build
	return c.assign(build.Args, b.Args, by.key("args"))
}

// shareBuilds gives a service the build of another that names the same image. A registry's image of that name would be a stranger's.
func shareBuilds(members map[string]*member) {
	builders, names := make(map[string]*member), slices.Sorted(maps.Keys(members))
	tag := func(image string) string { return strings.TrimSuffix(image, ":latest") }
	for _, name := range names {
		if c := members[name]; c.out.Build != nil { // Compose names an image after its service by default
			builders[tag(cmp.Or(c.config.Image, c.name+"-"+name))] = c
		}
	}
	for _, name := range names {
		c := members[name]
		if other := builders[tag(c.out.Image)]; other != nil && c.out.Build == nil {
			c.out.Image, c.out.Build = "", other.out.Build
			for _, f := range c.findings { // the other may not run, and its findings would then be dropped
				if f.Service == other.out.Name && strings.HasPrefix(f.Property, other.by.property+".build.") {
					f.Service = name
					c.findings = append(c.findings, f)
				}
			}
		}
	}
}

// assign lays written variables over vars. One with no value takes the project's, and is unset if that has none.
func (c *member) assign(vars map[string]string, written types.MappingWithEquals, by setting) error {
	for _, name := range slices.Sorted(maps.Keys(written)) {
		if name == "" {
			return by.errorf("has a variable with no name; write NAME=value")
		} else if value := written[name]; value != nil {
			vars[name] = *value
			continue
		}
		value, ok, err := c.variable(c.scope, name, true, by.key(name))
		if err != nil {
			return err
		}
		if vars[name] = value; !ok {
			delete(vars, name)
		}
	}
	return nil
}

func (c *member) environment() error {
	// A file may use what environment sets, and environment has the last word.
	own, env := make(map[string]string), make(map[string]string)
	if err := c.assign(own, c.config.Environment, c.by.key("environment")); err != nil {
		return err
	}
	for i, file := range c.config.EnvFiles {
		maps.Copy(env, own)
		r := reference{name: from(c.scope.dir, file.Path), by: c.by.key("env_file").item(i), optional: !bool(file.Required)}
		var err error
		switch file.Format {
		case "", "dotenv":
			err = c.envFile(c.scope, r, env)
		case "raw":
			err = c.rawEnvFile(r, env)
		default:
			err = r.by.errorf("has the format %.50q; write raw, or leave it out", file.Format)
		}
		if err = cmp.Or(c.spend(valuesMerged, len(own), r.by.at), err); err != nil && !errors.Is(err, errIncomplete) {
			return err
		}
	}
	maps.Copy(env, own)
	c.out.Env = env
	return nil
}

// rawEnvFile takes values as they are written, quotes and dollar signs included.
func (c *member) rawEnvFile(r reference, env map[string]string) error {
	_, text, err := c.read(r)
	if err = cmp.Or(err, c.spend(bytesMade, len(text), r.by.at)); err != nil {
		return err
	}
	written := make(types.MappingWithEquals)
	for line := range strings.SplitSeq(text, "\n") {
		if name, value, ok := strings.Cut(strings.TrimLeft(line, " \t"), "="); strings.HasPrefix(name, "#") {
			continue
		} else if ok {
			written[name] = &value
		} else if name != "" {
			written[name] = nil
		}
	}
	return c.assign(env, written, r.by)
}

func (c *member) health() error {
	h := c.config.HealthCheck
	switch {
	case h == nil:
		return nil
	case h.Disable || len(h.Test) > 0 && h.Test[0] == "NONE":
		c.out.Health = &services.Health{Disable: true}
		return nil
	case len(h.Test) == 1 || len(h.Test) > 1 && h.Test[0] != "CMD" && h.Test[0] != "CMD-SHELL":
		return c.by.key("healthcheck").key("test").errorf("is not a command; start the list with CMD or CMD-SHELL, or write a string")
	}
	duration := func(d *types.Duration) time.Duration { return time.Duration(*cmp.Or(d, new(types.Duration))) }
	out := &services.Health{Test: h.Test, Interval: duration(h.Interval), Timeout: duration(h.Timeout), StartPeriod: duration(h.StartPeriod),
		StartInterval: duration(h.StartInterval), Retries: int(min(*cmp.Or(h.Retries, new(uint64)), math.MaxInt32))}
	if c.out.Health = out; min(out.Interval, out.Timeout, out.StartPeriod, out.StartInterval) < 0 {
		return c.by.key("healthcheck").errorf("has a negative duration; write one such as 5s")
	}
	return nil
}

func (c *member) limits() {
	var deployed types.Resource
	if d := c.config.Deploy; d != nil && d.Resources.Limits != nil {
		deployed = *d.Resources.Limits
	}
	// keep returns a limit that a sandbox can have. Docker takes smaller ones.
	keep := func(key string, limit sandbox.Limits) sandbox.Limits {
		err := limit.Validate()
		if err == nil {
			return limit
		}
		by := c.by.key(key)
		if c.written[key] == nil {
			by = c.by.key("deploy").key("resources").key("limits")
		}
		c.unsupported(by, "the default applies, since %v", err)
		return sandbox.Limits{}
	}
	cpus := math.Round(float64(cmp.Or(c.config.CPUS, deployed.NanoCPUs.Value()))*1000) / 1000
	c.out.Limits = sandbox.Limits{
		CPUs:   keep("cpus", sandbox.Limits{CPUs: cpus}).CPUs,
		Memory: keep("mem_limit", sandbox.Limits{Memory: int64(cmp.Or(c.config.MemLimit, deployed.MemoryBytes))}).Memory,
		Pids:   keep("pids_limit", sandbox.Limits{Pids: cmp.Or(c.config.PidsLimit, deployed.Pids)}).Pids,
	}
}
