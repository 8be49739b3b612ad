package git

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// OnHost runs the host's git in dir, with the user's configuration. Neither dir
// nor any repository that it is pointed at may be one that a sandbox has had.
func OnHost(dir string) Git { return Through(runner(dir, steersGit, true)) }

// At is OnHost for a repository alone, without its files.
func At(gitDir string) Git { return OnHost("/").With("GIT_DIR="+gitDir, "GIT_WORK_TREE=.") }

// Online is At for a command that reaches a server as the user would: with their
// variables, and their terminal for a password.
func Online(gitDir string) Git {
	return Through(runner(gitDir, picksRepository, false)).With("GIT_DIR="+gitDir, "GIT_TERMINAL_PROMPT="+cmp.Or(os.Getenv("GIT_TERMINAL_PROMPT"), "1"))
}

// Unconfigured leaves out the user's and the system's configuration, so that no
// filter runs and no setting changes what is checked out.
func (g Git) Unconfigured() Git {
	return g.With("GIT_CONFIG_NOSYSTEM=1", "GIT_ATTR_NOSYSTEM=1", "GIT_CONFIG_GLOBAL="+os.DevNull, "HOME=/nonexistent", "XDG_CONFIG_HOME=/nonexistent", "GIT_DEFAULT_REF_FORMAT=files")
}

// Unfiltered turns off every configured filter that keep does not pick by its name.
func (g Git) Unfiltered(ctx context.Context, keep func(filter string) bool) (Git, error) {
	keys, err := g.LookUp(ctx, "config", "--null", "--name-only", "--get-regexp", `^filter\..*\.`)
	if err != nil {
		return g, err
	} else if !utf8.ValidString(keys) || len(keys) > 16<<10 {
		return g, errors.New("its filters are too many, or their names are not text")
	}
	// -c could not name a filter that has = in its name.
	names := slices.DeleteFunc(Split(keys, "\x00"), func(key string) bool { return keep != nil && keep(key[len("filter."):strings.LastIndexByte(key, '.')]) })
	g = g.With(fmt.Sprint("GIT_CONFIG_COUNT=", len(names)))
	for i, name := range names {
		g = g.With(fmt.Sprintf("GIT_CONFIG_KEY_%d=%s", i, name), fmt.Sprintf("GIT_CONFIG_VALUE_%d=", i))
	}
	return g, nil
}

func runner(dir string, drop func(variable string) bool, apart bool) Runner {
	return func(ctx context.Context, call Call) (int, error) {
		if call.Hold != nil {
			ctx = context.WithoutCancel(ctx)
		}
		cmd := exec.CommandContext(ctx, "git", call.Args...)
		cmd.Dir, cmd.Stdin, cmd.Stdout, cmd.Stderr = dir, call.Stdin, call.Stdout, call.Stderr
		cmd.Env = append(slices.DeleteFunc(os.Environ(), drop), call.Env...)
		if cmd.WaitDelay = 5 * time.Second; apart {
			setApart(cmd, call.Hold)
		}
		err := cmd.Run()
		if exit, ok := errors.AsType[*exec.ExitError](err); ok {
			return exit.ExitCode(), ctx.Err()
		} else if errors.Is(err, exec.ErrNotFound) {
			return 0, sandbox.Errorf(sandbox.Unsupported, "git is not on the PATH; install it, then run paddock daemon stop")
		}
		return 0, err
	}
}

// steersGit picks variables that were meant for the command that happened to
// start the daemon, such as a hook's GIT_DIR. SUDO_UID would let root write to
// another user's repository.
func steersGit(variable string) bool {
	name, _, _ := strings.Cut(variable, "=")
	return name == "SUDO_UID" || strings.HasPrefix(name, "GIT_") &&
		!slices.Contains([]string{"GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM", "GIT_CONFIG_NOSYSTEM", "GIT_EXEC_PATH"}, name)
}

func picksRepository(variable string) bool {
	name, _, _ := strings.Cut(variable, "=")
	return slices.Contains(strings.Fields(`GIT_WORK_TREE GIT_COMMON_DIR GIT_INDEX_FILE GIT_OBJECT_DIRECTORY
		GIT_ALTERNATE_OBJECT_DIRECTORIES GIT_NAMESPACE GIT_SHALLOW_FILE GIT_GRAFT_FILE GIT_QUARANTINE_PATH`), name)
}

// Init makes an empty repository, with no files, no hooks and nothing of the user's.
func Init(gitDir, format string) error {
	for _, dir := range []string{"objects/pack", "objects/info", "refs/heads", "refs/tags"} {
		if err := os.MkdirAll(filepath.Join(gitDir, dir), 0o755); err != nil {
			return err
		}
	}
	return errors.Join(os.WriteFile(filepath.Join(gitDir, "config"), []byte(FormatConfig(format)), 0o644),
		os.WriteFile(filepath.Join(gitDir, "HEAD"), []byte("ref: refs/heads/main\n"), 0o644))
}

// FormatConfig begins the config of a repository with that hash function. It ends within [core].
func FormatConfig(format string) string {
	if format == "sha256" {
		return "[extensions]\n\tobjectformat = sha256\n[core]\n\trepositoryformatversion = 1\n"
	}
	return "[core]\n\trepositoryformatversion = 0\n"
}

// Check returns the version of the host's git, and an error if it will not do.
func Check(ctx context.Context) (string, error) {
	out, err := OnHost("/").Output(ctx, "version")
	if err != nil {
		return "", err
	}
	found := strings.TrimPrefix(out, "git version ")
	var major, minor int
	if _, err := fmt.Sscanf(found, "%d.%d", &major, &minor); err == nil && major*1000+minor < 2031 {
		return found, sandbox.Errorf(sandbox.Unsupported, "git is version %s; install 2.31 or later", found)
	}
	return found, nil
}
