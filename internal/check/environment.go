package check

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/config"
	"github.com/paddock-sandbox/paddock/internal/environment"
)

// Environment is the block of that name.
type Environment struct {
	environment.Spec
	// At says where one of its keys stands, and Has whether the code has a file or a directory.
	At  func(key string) config.Position
	Has func(name string) bool
}

// sharedDatabases passes over a bare name, which is a Service of each environment's own, and a URL that has a placeholder.
func (e *Environment) sharedDatabases(key string, value any, report blame) {
	switch v := value.(type) {
	case map[string]any:
		for _, name := range slices.Sorted(maps.Keys(v)) {
			e.sharedDatabases(key+"."+name, v[name], report)
		}
	case []any:
		for _, item := range v {
			e.sharedDatabases(key, item, report)
		}
	case string:
		if host := databaseHost(v); strings.ContainsAny(host, ".:") && !isLoopback(host) && !strings.Contains(v, "${") {
			report(e.At("values"), fmt.Sprintf("%.200s points every environment at the one database on %.80s", key, host))
		}
	}
}

func environmentFileMissing(s Setup, report blame) {
	e := s.Environment
	if e == nil {
		return
	}
	look := func(key string, names ...string) {
		for _, name := range names {
			if name != "" && !e.Has(name) {
				report(e.At(key), fmt.Sprintf("%s names %.200s, which the code does not have", key, name))
			}
		}
	}
	look("chart", e.Chart)
	look("values_files", e.ValuesFiles...)
	look("kustomize", e.Kustomize)
	look("manifests", e.Manifests...)
	look("compose", e.Compose)
	if e.Database != nil {
		look("database.dump", e.Database.Dump)
	}
}
