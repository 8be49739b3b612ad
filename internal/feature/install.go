package feature

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"maps"
	"os"
	"regexp"
	"slices"
	"strings"

	"github.com/moby/buildkit/frontend/dockerfile/shell"

	"github.com/paddock-sandbox/paddock/internal/archive"
	"github.com/paddock-sandbox/paddock/internal/buildfiles"
	"github.com/paddock-sandbox/paddock/internal/devcontainer"
	"github.com/paddock-sandbox/paddock/internal/dockerfile"
	"github.com/paddock-sandbox/paddock/internal/image"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// workdir has the Feature's files while its script runs. It is not beneath /tmp, which scripts often empty.
const workdir = "/.paddock-feature"

// launch runs in the sandbox. It looks up the homes there, since an earlier Feature may have made the users.
const launch = `_REMOTE_USER_HOME= _CONTAINER_USER_HOME=
[ ! -r /etc/passwd ] || while IFS=: read -r _name _x _uid _x _x _home _x || [ -n "$_name" ]; do
	case $_REMOTE_USER in "$_name" | "$_uid") _REMOTE_USER_HOME=${_REMOTE_USER_HOME:-$_home} ;; esac
	case $_CONTAINER_USER in "$_name" | "$_uid") _CONTAINER_USER_HOME=${_CONTAINER_USER_HOME:-$_home} ;; esac
done </etc/passwd
export _REMOTE_USER_HOME _CONTAINER_USER_HOME
./` + installScript

// Install returns base with the Features, in the order that Resolve gave. The result's environment has their containerEnv.
// An empty containerUser is the image's, and an empty remoteUser is containerUser.
func Install(ctx context.Context, t Tools, base image.Image, features []Feature, containerUser, remoteUser string) (image.Image, error) {
	containerUser, _, _ = strings.Cut(cmp.Or(containerUser, base.Config.Config.User, "root"), ":")
	remoteUser, _, _ = strings.Cut(cmp.Or(remoteUser, containerUser), ":")
	for _, f := range features {
		env := make(map[string]string)
		for _, name := range slices.Sorted(maps.Keys(f.Options)) {
			if name != "" {
				env[variableName(name)] = f.Options[name]
			}
		}
		env["_CONTAINER_USER"], env["_REMOTE_USER"] = containerUser, remoteUser
		var err error
		if base, err = t.withEnv(base, f.content.ContainerEnv); err != nil {
			return image.Image{}, about(f.ID, err)
		} else if base, err = t.run(ctx, base, f, env); err != nil {
			return image.Image{}, err
		}
	}
	return base, nil
}

var (
	notInName  = regexp.MustCompile(`\W`)
	notAtStart = regexp.MustCompile(`^[\d_]+`)
)

// variableName is the specification's rule.
func variableName(option string) string {
	return strings.ToUpper(notAtStart.ReplaceAllString(notInName.ReplaceAllString(option, "_"), "_"))
}

func (t Tools) run(ctx context.Context, base image.Image, f Feature, env map[string]string) (image.Image, error) {
	files := dockerfile.Source{Files: t.Files, From: f.content.Resource, To: workdir, Mode: 0o755, Scripts: f.content.Origin == devcontainer.InCode}
	if f.content.Origin != devcontainer.InCode {
		dir, err := os.MkdirTemp(t.Builder.Scratch, "feature-")
		if err != nil {
			return image.Image{}, err
		}
		defer os.RemoveAll(dir) //nolint:errcheck // Scratch goes as a whole
		if err := readTarball(f.content.tarball, func(plain io.Reader) error { return archive.Unpack(plain, dir) }); err != nil {
			return image.Image{}, about(f.ID, err)
		}
		if files.Files, err = buildfiles.FromDir(dir); err != nil {
			return image.Image{}, err
		}
		defer files.Files.Close() //nolint:errcheck // it was only read
		files.From = "."
	}
	return t.Builder.Run(ctx, base, dockerfile.Command{Title: fmt.Sprintf("Feature %.200s", sandbox.Plain(f.ID)),
		Argv: []string{"/bin/sh", "-c", launch}, Env: env, Dir: workdir, User: "0:0", With: []dockerfile.Source{files}})
}

const (
	defaultPath = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"
	maxEnvBytes = 128 << 10
	// maxUses is of variables in one value, and maxVariables of those in one containerEnv.
	maxUses      = 64
	maxVariables = 256
)

// withEnv sets variables as ENV lines would, each in double quotes.
func (t Tools) withEnv(base image.Image, vars variables) (image.Image, error) {
	if len(vars) == 0 {
		return base, nil
	}
	tooLarge := sandbox.Errorf(sandbox.Invalid, "its containerEnv has more than %d variables, uses more than %d in a value, or makes the environment larger than %s; make it smaller",
		maxVariables, maxUses, sandbox.FormatSize(maxEnvBytes))
	config, env := base.Config, slices.Clone(base.Config.Config.Env)
	if _, ok := shell.EnvsFromSlice(env).Get("PATH"); !ok {
		env = append(env, "PATH="+defaultPath)
	}
	for _, v := range vars {
		name, written := v[0], v[1]
		switch {
		case len(vars) > maxVariables || strings.Count(written, "$") > maxUses:
			return image.Image{}, tooLarge
		case name == "" || strings.Contains(name, "=") || strings.ContainsRune(name+written, 0):
			return image.Image{}, sandbox.Errorf(sandbox.Invalid, "its containerEnv has the variable %.100q; give a name without =, and no NUL", name)
		case replacement.MatchString(written): // each can square the size
			return image.Image{}, sandbox.Errorf(sandbox.Invalid, "its containerEnv replaces text within a variable for %.100q; write ${NAME} or ${NAME:-default}", name)
		}
		value, _, err := shell.NewLex('\\').ProcessWord(`"`+strings.NewReplacer(`\`, `\\`, `"`, `\"`).Replace(written)+`"`, shell.EnvsFromSlice(env))
		if err != nil {
			return image.Image{}, sandbox.Errorf(sandbox.Invalid, "its containerEnv cannot be read at %.100q: %.200s; write ${NAME} or ${NAME:-default}", name, sandbox.Plain(err.Error()))
		}
		env = append(slices.DeleteFunc(env, func(entry string) bool { return strings.HasPrefix(entry, name+"=") }), name+"="+value)
		if len(strings.Join(env, "")) > maxEnvBytes {
			return image.Image{}, tooLarge
		}
	}
	config.Config.Env = env
	return t.Builder.Lease.Put(config)
}

var replacement = regexp.MustCompile(`\$\{[^}:+?-]*[/#%]`)
