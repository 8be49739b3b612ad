package devcontainer

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"path"
	"slices"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/sandbox"
	"github.com/paddock-sandbox/paddock/internal/services"
)

// standIn names the devcontainer.json that LoadCompose makes up, which no code can have.
const standIn = "\x00.json"

// LoadCompose reads a Compose file that no devcontainer.json names, as if one did that leaves every service as it is.
// main is the service that gets the code. The default is the only one, or else the only one that publishes or declares a port.
// given are variables that need no grant, and that each service has beneath its own.
func LoadCompose(ctx context.Context, src Source, name, main string, given map[string]string) (*File, error) {
	read, lookup := src.Read, src.LookupEnv
	src.LookupEnv = func(name string) (string, bool) {
		if value, found := given[name]; found || lookup == nil {
			return value, found
		}
		return lookup(name)
	}
	if name = path.Clean(name); strings.Contains(name, "${") {
		return nil, sandbox.Errorf(sandbox.Invalid, "the Compose file %.200q has ${ in its name; rename it", name)
	} else if _, err := read(name, maxBytes); err != nil {
		return nil, sandbox.Errorf(sandbox.Invalid, "the Compose file %.200q cannot be read (%v); add it to the code, or correct compose", name, err)
	}
	if main == "" {
		project, err := src.Compose(ctx, services.Request{Files: []string{name}, Read: read, LocalFolder: src.LocalFolder, LookupEnv: src.LookupEnv})
		if err != nil {
			return nil, err
		} else if len(project.Services) == 0 {
			return nil, cmp.Or((&File{Findings: project.Findings}).Refusal(), sandbox.Errorf(sandbox.Invalid, "%.200s has no services; add one", name))
		} else if main, err = mainOf(project.Services); err != nil {
			return nil, err
		}
	}
	text, _ := json.Marshal(map[string]string{"dockerComposeFile": name, "service": main, "userEnvProbe": "none"}) // they are strings
	src.Read = func(file string, limit int64) ([]byte, error) {
		if file == standIn {
			return text, nil
		}
		return read(file, limit)
	}
	f, err := loadAt(ctx, src, standIn)
	if err != nil {
		return nil, err
	}
	f.adopt(name, given)
	return f, nil
}

// adopt makes a File that of the Compose file itself.
func (f *File) adopt(name string, given map[string]string) {
	f.Path = name
	f.Findings = slices.DeleteFunc(f.Findings, func(finding services.Finding) bool {
		variable, isVariable := strings.CutPrefix(finding.Grant, VariableGrant)
		_, isGiven := given[variable]
		isOurs := finding.File == standIn && finding.Kind == services.Unsupported && !finding.Fatal
		return isVariable && isGiven || isOurs || finding.Reason == services.NoHostPort // the routes stand in for those
	})
	for i := range f.Findings {
		if finding := &f.Findings[i]; finding.File == standIn {
			finding.File, finding.Line, finding.Column, finding.Property = name, 0, 0, strings.Replace(finding.Property, "dockerComposeFile", "compose", 1)
		}
	}
	for i, s := range f.Services {
		f.Services[i].Env = make(map[string]string)
		maps.Copy(f.Services[i].Env, given)
		maps.Copy(f.Services[i].Env, s.Env)
	}
}

func mainOf(all []services.Service) (string, error) {
	for _, fits := range []func(services.Service) bool{
		func(services.Service) bool { return true },
		func(s services.Service) bool { return len(s.Published) > 0 },
		func(s services.Service) bool { return len(s.Ports) > 0 },
	} {
		if found := slices.DeleteFunc(slices.Clone(all), func(s services.Service) bool { return !fits(s) || len(s.Profiles) > 0 }); len(found) == 1 {
			return found[0].Name, nil
		}
	}
	return "", sandbox.Errorf(sandbox.Invalid, "the Compose file has several services that might take the requests; name one, as in routes: %s:8080", all[len(all)-1].Name)
}
