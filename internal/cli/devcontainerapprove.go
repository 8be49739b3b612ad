package cli

import (
	"context"
	"os"
	"slices"

	"github.com/paddock-sandbox/paddock/internal/config"
	"github.com/paddock-sandbox/paddock/internal/devcontainer"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// devcontainersToApprove loads the one that the flag names, or else the usual one and those that paddock.yaml names, and its environment's Compose file.
func (a *app) devcontainersToApprove(ctx context.Context, c code, flags createFlags, file config.File, dryRun bool) (files []*devcontainer.File, _ error) {
	src := a.devcontainerSource(c, os.LookupEnv)
	if dryRun {
		src = a.previewSource(c)
	}
	if given := flags.request.Recipe; given.Devcontainer != "" {
		if err := c.locateRecipe(&given); err != nil {
			return nil, err
		}
		f, err := devcontainer.Load(ctx, src, given.Devcontainer)
		return []*devcontainer.File{f}, err
	}
	var names []string
	if flags.profile == "" {
		names = append(names, ".")
	}
	for _, profile := range profilesFor(file, flags.profile) {
		settings, err := selectProfile(file, profile)
		if err != nil {
			return nil, err
		} else if name := settings.Get(config.Devcontainer).Value; name != "" && !slices.Contains(names, name) {
			names = append(names, name)
		}
	}
	for _, name := range names {
		switch f, err := devcontainer.Load(ctx, src, name); {
		case name == "." && sandbox.CodeOf(err) == sandbox.NotFound:
		case err != nil && file.Name == "":
			return nil, err
		case err != nil: // which need not keep paddock.yaml from being approved
			notice("this devcontainer is not covered: %v", err)
		case !slices.ContainsFunc(files, func(other *devcontainer.File) bool { return other.Path == f.Path }):
			files = append(files, f)
		}
	}
	if spec, _ := file.Environment(); spec.Compose != "" && flags.profile == "" {
		if f, err := loadCompose(ctx, src, spec); err != nil {
			notice("the environment's Compose file is not covered: %v", err)
		} else {
			files = append(files, f)
		}
	}
	return files, nil
}

// devcontainerSettings returns what approving a file allows.
func devcontainerSettings(file *devcontainer.File) (settings []approvedSetting) {
	if err := file.Refusal(); err != nil {
		notice("no sandbox can start from it as it is: %v", err)
	}
	for _, f := range file.Pending(nil) {
		settings = append(settings, approvedSetting{
			Devcontainer: file.Path, Flag: "--grant " + config.Quote(f.Grant), Effect: f.Property + ": " + f.Reason,
			Position: config.Position{File: f.File, Line: f.Line, Column: f.Column},
		})
	}
	return settings
}
