package workspace

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"os"
	"os/exec"
	"slices"
	"strings"
	"syscall"
	"time"

	"github.com/paddock-sandbox/paddock/internal/clip"
	"github.com/paddock-sandbox/paddock/internal/link"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// Call is one run of git.
type Call struct {
	Args           []string
	Env            []string // as KEY=VALUE
	Stdin          io.Reader
	Stdout, Stderr io.Writer
	// Hold, if set, is a locked file. The host's git keeps it open, and runs to its end whatever becomes of the daemon.
	Hold *os.File
}

// Runner runs git somewhere and returns its exit status.
type Runner func(ctx context.Context, call Call) (int, error)

// maxListing bounds what one git command may print, packs apart. It holds the
// names of over a million files.
const maxListing = 128 << 20

// quiet keeps git from running other programs, reaching a network, or leaving
// anything but what it was asked for.
var quiet = []string{
	"core.hooksPath=/dev/null", "core.fsmonitor=false", "protocol.allow=never", "gc.auto=0", "maintenance.auto=false",
	"core.splitIndex=false", "core.untrackedCache=false", "core.ignoreStat=false", "core.safecrlf=false",
	"commit.gpgSign=false", "log.showSignature=false", "submodule.recurse=false",
}

// git runs commands in one place with one environment.
type git struct {
	run Runner
	env []string
	// strict fails a command that passed over a file or ref that it could not read.
	strict bool
	hold   *os.File
}

func (g git) with(env ...string) git {
	g.env = slices.Concat(g.env, env)
	return g
}

// failure is git's own complaint, as opposed to its not having run.
type failure struct {
	status  int
	message string
}

func (f *failure) Error() string { return f.message }

func (f *failure) Unwrap() error {
	if strings.Contains(f.message, "No space left on device") || strings.Contains(f.message, "Out of diskspace") || strings.Contains(f.message, "quota exceeded") {
		return syscall.ENOSPC
	}
	return nil
}

func (g git) stream(ctx context.Context, stdin io.Reader, stdout io.Writer, args ...string) error {
	var full []string
	for _, setting := range quiet {
		full = append(full, "-c", setting)
	}
	stderr := clip.Buffer{Head: 400, Tail: 400}
	status, err := g.run(ctx, Call{
		Args:  append(full, args...),
		Env:   append([]string{"LC_ALL=C", "GIT_OPTIONAL_LOCKS=0", "GIT_NO_REPLACE_OBJECTS=1", "GIT_TERMINAL_PROMPT=0"}, g.env...),
		Stdin: stdin, Stdout: stdout, Stderr: &stderr, Hold: g.hold,
	})
	name := args[0]
	for i := 0; args[i] == "-c"; i += 2 {
		name = args[i+2]
	}
	if err != nil {
		return fmt.Errorf("git %s: %w", name, err)
	}
	if said := stderr.String(); status != 0 || g.strict && passedOver(said) {
		said = link.Printable(strings.Join(strings.Fields(said), " "))
		if said == "" {
			said = fmt.Sprint("exit status ", status)
		}
		return &failure{status, fmt.Sprintf("git %s: %s", name, said)}
	}
	return nil
}

func passedOver(stderr string) bool {
	return strings.Contains(stderr, "Permission denied") || strings.Contains(stderr, "ignoring broken ref")
}

// feed runs a command with some input, and returns its output less the last newline.
func (g git) feed(ctx context.Context, input string, args ...string) (string, error) {
	var stdin io.Reader
	if input != "" {
		stdin = strings.NewReader(input)
	}
	var out bytes.Buffer
	err := g.stream(ctx, stdin, &bounded{&out, maxListing}, args...)
	return strings.TrimSuffix(out.String(), "\n"), err
}

func (g git) output(ctx context.Context, args ...string) (string, error) {
	return g.feed(ctx, "", args...)
}

// lookUp is output for a command whose status 1 means that it found nothing.
func (g git) lookUp(ctx context.Context, args ...string) (string, error) {
	out, err := g.output(ctx, args...)
	if f, ok := errors.AsType[*failure](err); ok && f.status == 1 {
		return "", nil
	}
	return out, err
}

// present returns those of the objects that the repository has.
func (g git) present(ctx context.Context, objects []string) ([]string, error) {
	if len(objects) == 0 {
		return nil, nil
	}
	out, err := g.feed(ctx, joinEnded(objects, "\n"), "cat-file", "--batch-check=%(objectname)")
	return slices.DeleteFunc(splitEnded(out, "\n"), func(line string) bool { return !isObjectID(line) }), err
}

type bounded struct {
	w    io.Writer
	left int64
}

func (b *bounded) Write(p []byte) (int, error) {
	if b.left -= int64(len(p)); b.left < 0 {
		return 0, errors.New("its output is too large")
	}
	return b.w.Write(p)
}

func splitEnded(text, end string) []string {
	if text == "" {
		return nil
	}
	return strings.Split(strings.TrimSuffix(text, end), end)
}

func joinEnded(items []string, end string) string {
	if len(items) == 0 {
		return ""
	}
	return strings.Join(items, end) + end
}

func isObjectID(text string) bool {
	return (len(text) == 40 || len(text) == 64) && strings.Trim(text, "0123456789abcdef") == ""
}

// onHost runs the host's git in dir, with the user's configuration. Neither dir
// nor any repository that it is pointed at may be one that a sandbox has had.
func onHost(dir string) git {
	return git{run: func(ctx context.Context, call Call) (int, error) {
		if call.Hold != nil {
			ctx = context.WithoutCancel(ctx)
		}
		cmd := exec.CommandContext(ctx, "git", call.Args...)
		cmd.Dir, cmd.Stdin, cmd.Stdout, cmd.Stderr = dir, call.Stdin, call.Stdout, call.Stderr
		cmd.Env = append(slices.DeleteFunc(os.Environ(), steersGit), call.Env...)
		cmd.SysProcAttr = &syscall.SysProcAttr{Setpgid: true, Pdeathsig: syscall.SIGKILL}
		if call.Hold != nil {
			cmd.ExtraFiles, cmd.SysProcAttr.Pdeathsig = []*os.File{call.Hold}, 0
		}
		cmd.Cancel = func() error { return syscall.Kill(-cmd.Process.Pid, syscall.SIGKILL) }
		cmd.WaitDelay = 5 * time.Second
		err := cmd.Run()
		if exit, ok := errors.AsType[*exec.ExitError](err); ok {
			return exit.ExitCode(), ctx.Err()
		} else if errors.Is(err, exec.ErrNotFound) {
			return 0, sandbox.Errorf(sandbox.Unsupported, "git is not on the daemon's PATH; install it, then run paddock daemon stop")
		}
		return 0, err
	}}
}

// steersGit picks variables that were meant for the command that happened to
// start the daemon, such as a hook's GIT_DIR. SUDO_UID would let root write to
// another user's repository.
func steersGit(variable string) bool {
	name, _, _ := strings.Cut(variable, "=")
	return name == "SUDO_UID" || strings.HasPrefix(name, "GIT_") &&
		!slices.Contains([]string{"GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM", "GIT_CONFIG_NOSYSTEM", "GIT_EXEC_PATH"}, name)
}

// quote writes text as git reads a string in its config files and in a list of paths.
func quote(text string) string {
	return `"` + strings.NewReplacer(`\`, `\\`, `"`, `\"`, "\n", `\n`).Replace(text) + `"`
}

// withObjects has git write objects to dir, and read them from the others too.
func (g git) withObjects(dir string, others ...string) git {
	var quoted []string
	for _, other := range others {
		quoted = append(quoted, quote(other))
	}
	return g.with("GIT_OBJECT_DIRECTORY="+dir, "GIT_ALTERNATE_OBJECT_DIRECTORIES="+strings.Join(quoted, ":"))
}

// CheckGit returns the version of the host's git, and an error if it will not do.
func CheckGit(ctx context.Context) (string, error) {
	out, err := onHost("/").output(ctx, "version")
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
