package settings

import (
	"cmp"
	"maps"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"time"

	"github.com/paddock-sandbox/paddock/internal/config"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// The presets of a Provider.
const (
	PresetVCluster  = "vcluster"
	PresetKind      = "kind"
	PresetK3d       = "k3d"
	PresetTerraform = "terraform"
)

// DefaultProviderTimeout bounds each of create, kubeconfig and delete.
const DefaultProviderTimeout = 20 * time.Minute

// Provider makes an API server or a cluster for one environment. It is a Preset or a Command.
type Provider struct {
	Preset   string   `json:"preset"`
	Command  []string `json:"command"`
	Projects []string `json:"projects"`
	// Front, if set, is how requests get into what it makes.
	Front   *Front      `json:"front"`
	Timeout config.Span `json:"timeout,omitzero"`
	// Env names the daemon's variables that the program gets, besides PATH and HOME.
	Env []string `json:"env"`

	// Program stands in for a preset's own, as tofu does for terraform.
	Program string `json:"program"`
	// Config is vCluster's values, kind's or k3d's configuration, or the directory of Terraform's module.
	Config string `json:"config"`
	// Server is the URL at which the daemon reaches a vCluster. ${name} and ${namespace} are filled in.
	Server string `json:"server"`
	// Variables and Backend are Terraform's. ${name} is filled in. Without a Backend, the state is in the daemon's home.
	Variables map[string]string `json:"variables"`
	Backend   map[string]string `json:"backend"`
}

// settleData settles the database, the providers and what the cleanup hook gets.
func (f *File) settleData(dir string) error {
	for _, name := range slices.Sorted(maps.Keys(f.Providers)) {
		p := f.Providers[name]
		if err := p.Settle(dir); err != nil {
			field := "providers." + name + "." + sandbox.FieldOf(err)
			return sandbox.Invalid.At(field, "%s: %v", field, err)
		}
		f.Providers[name] = p
	}
	err := checkVariableNames("cleanup_env", f.CleanupEnv)
	if err == nil && f.Database != nil {
		err = f.Database.Settle(dir)
	}
	if err != nil {
		return sandbox.Invalid.At(sandbox.FieldOf(err), "%s: %v", sandbox.FieldOf(err), err)
	}
	return nil
}

var variableName = regexp.MustCompile(`^[A-Za-z_][A-Za-z0-9_]*$`)

// Settle fills in the defaults, and returns the first fault. Its field is named from within the provider.
func (p *Provider) Settle(dir string) error {
	presets := []string{PresetVCluster, PresetKind, PresetK3d, PresetTerraform}
	switch p.Timeout = cmp.Or(p.Timeout, config.Span(DefaultProviderTimeout)); {
	case (p.Preset == "") == (len(p.Command) == 0):
		return sandbox.Invalid.At("preset", "give either preset or command")
	case p.Preset != "" && !slices.Contains(presets, p.Preset):
		return sandbox.Invalid.At("preset", "give one of %s", strings.Join(presets, ", "))
	case p.Preset == "" && p.Command[0] == "":
		return sandbox.Invalid.At("command", "begin with the name of a program")
	case len(p.Projects) == 0:
		return sandbox.Invalid.At("projects", `list the projects that may use it, or "*"`)
	case p.Timeout < config.Span(time.Second) || p.Timeout > config.Span(2*time.Hour):
		return sandbox.Invalid.At("timeout", "give a duration from 1s to 2h")
	}
	if err := cmp.Or(p.checkOptions(), checkVariableNames("env", p.Env)); err != nil {
		return err
	}
	if p.Config != "" && !filepath.IsAbs(p.Config) {
		p.Config = filepath.Join(dir, p.Config)
	}
	if p.Preset == "" {
		p.Command[0] = programPath(dir, p.Command[0])
	} else {
		p.Program = programPath(dir, cmp.Or(p.Program, p.Preset))
	}
	return nil
}

func (p *Provider) checkOptions() error {
	named := len(p.Backend) == 0
	for _, value := range p.Backend {
		named = named || strings.Contains(value, "${name}")
	}
	_, setsName := p.Variables["name"]
	switch terraform := p.Preset == PresetTerraform; {
	case p.Preset == "" && p.Program != "":
		return sandbox.Invalid.At("program", "this is for a preset; remove it")
	case p.Preset == "" && p.Config != "":
		return sandbox.Invalid.At("config", "this is for a preset; remove it")
	case p.Preset != PresetVCluster && p.Server != "":
		return sandbox.Invalid.At("server", "this is for the preset vcluster; remove it")
	case p.Server != "" && (!strings.HasPrefix(p.Server, "https://") || !strings.Contains(p.Server, "${name")):
		return sandbox.Invalid.At("server", "give a URL that differs for each, such as https://${name}.clusters.example.net")
	case !terraform && len(p.Variables) > 0:
		return sandbox.Invalid.At("variables", "this is for the preset terraform; remove it")
	case !terraform && len(p.Backend) > 0:
		return sandbox.Invalid.At("backend", "this is for the preset terraform; remove it")
	case terraform && p.Config == "":
		return sandbox.Invalid.At("config", "name the directory of the module")
	case setsName:
		return sandbox.Invalid.At("variables.name", "Paddock sets this one; remove it")
	case !named:
		return sandbox.Invalid.At("backend", "all environments would share one state; put ${name} in a value, as in key: previews/${name}")
	}
	return nil
}

// programPath makes a program's relative path absolute from dir. A bare name is left to be found on PATH.
func programPath(dir, program string) string {
	if filepath.IsAbs(program) || !strings.Contains(program, "/") {
		return program
	}
	return filepath.Join(dir, program)
}

// checkVariableNames blames field for what cannot name a variable. It does not repeat it, as NAME=VALUE may hold a secret.
func checkVariableNames(field string, names []string) error {
	if i := slices.IndexFunc(names, func(name string) bool { return !variableName.MatchString(name) }); i >= 0 {
		return sandbox.Invalid.At(field, "entry %d is not the name of a variable; list names alone, and set their values for the daemon", i+1)
	}
	return nil
}
