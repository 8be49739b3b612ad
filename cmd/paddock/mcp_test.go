//go:build linux

package main

import (
	"bufio"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"os/signal"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	sdk "github.com/modelcontextprotocol/go-sdk/mcp"

	"github.com/paddock-sandbox/paddock/internal/testenv"
)

const mcpToken = "a-token-for-the-tests"

// mcpUser is a user with a checkout.
type mcpUser struct {
	*testenv.User
	t    *testing.T
	repo testenv.Repo
	// exports come before paddock mcp.
	exports string
}

func newMCPUser(t *testing.T) mcpUser {
	testenv.NeedSandboxes(t)
	repo := testenv.NewRepo(t, map[string]string{"a.txt": "one\ntwo\nthree\n", "paddock.yaml": "version: 1\nenv:\n  WHEN: start\n"})
	u := mcpUser{User: testenv.NewUser(t), t: t, repo: repo}
	u.Env = append(u.Env, "PADDOCK_MCP_TOKEN="+mcpToken)
	return u
}

// goRemote makes paddock mcp a client of the daemon's TCP listener, so that code is uploaded and work is held.
func (u *mcpUser) goRemote() { u.exports = serveTCP(u.t, u.User) }

// start runs paddock mcp in the checkout, in a process group of its own.
func (u mcpUser) start(flags string) (*exec.Cmd, io.WriteCloser, io.ReadCloser) {
	cmd := u.Command(u.exports + "exec paddock mcp " + flags)
	var log strings.Builder
	cmd.Dir, cmd.Stderr, cmd.SysProcAttr = u.repo.Dir, &log, &syscall.SysProcAttr{Setpgid: true}
	stdin, err := cmd.StdinPipe()
	must(u.t, err)
	stdout, err := cmd.StdoutPipe()
	must(u.t, err)
	must(u.t, cmd.Start())
	u.t.Cleanup(func() {
		_ = cmd.Process.Signal(syscall.SIGTERM) // it may have ended
		if _ = cmd.Wait(); u.t.Failed() {
			u.t.Logf("paddock mcp said: %s", &log)
		}
	})
	return cmd, stdin, stdout
}

func (u mcpUser) listen(flags string) (*exec.Cmd, string) {
	cmd, _, stdout := u.start("--listen 0 " + flags)
	url, err := bufio.NewReader(stdout).ReadString('\n')
	must(u.t, err)
	return cmd, strings.TrimSpace(url)
}

// awaitSaved waits until a sandbox has gone, and the checkout has the file that it wrote.
func (u mcpUser) awaitSaved(name, content string) {
	u.t.Helper()
	testenv.Eventually(u.t, name+" is saved and removed", func() bool {
		return u.Try(fmt.Sprintf("git -C %s rev-parse paddock/%s; ! paddock inspect %[2]s", u.repo.Dir, name)).Status == 0
	})
	if got := u.repo.Git("show", "paddock/"+name+":unsaved"); got != content {
		u.t.Errorf("the branch of %s has %q", name, got)
	}
}

// npmModules returns where the MCP SDK and the coding agents are installed.
func npmModules(t *testing.T) string {
	testenv.Tool(t, "node")
	modules := filepath.Join(os.Getenv("PADDOCK_TEST_CLIS"), "node_modules")
	if _, err := os.Stat(filepath.Join(modules, "@modelcontextprotocol/sdk")); err != nil {
		testenv.Need(t, errors.New("PADDOCK_TEST_CLIS names no directory in which npm has installed @modelcontextprotocol/sdk; see CONTRIBUTING.md"))
	}
	return modules
}

// besideModules copies a directory of the source tree to where Node finds those packages.
func (u mcpUser) besideModules(dir string) string {
	u.Sh(fmt.Sprintf("cp -R %q script; rm -rf script/node_modules; ln -s %q script/node_modules", filepath.Join(testenv.ModuleDir(u.t), dir), npmModules(u.t)))
	return filepath.Join(filepath.Dir(u.Home), "script")
}

func TestMCPTools(t *testing.T) {
	t.Parallel()
	for transport, passed := range map[string]string{"stdio": "pass 13\n", "http": "pass 5\n"} {
		t.Run(transport, func(t *testing.T) {
			t.Parallel()
			for _, tool := range []string{"curl", "python3", "pgrep"} {
				testenv.Tool(t, tool)
			}
			u := newMCPUser(t)
			script := filepath.Join(u.besideModules("cmd/paddock/testdata/mcp"), "tools.mjs")
			for _, name := range []string{"OPEN_PORT", "CLOSED_PORT"} {
				server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "reached") }))
				defer server.Close()
				u.Env = append(u.Env, name+"="+strings.TrimPrefix(server.URL, "http://127.0.0.1:"))
			}
			u.Env = append(u.Env, "MANUAL="+filepath.Join(testenv.ModuleDir(t), "docs/mcp.md"))
			flags := "--max-output 4K --max-sandboxes 3 --env FLAG=given --allow host.paddock.internal:$OPEN_PORT"
			server := "mcp " + flags
			if transport == "http" {
				_, server = u.listen(flags)
			}
			if r := u.Try(fmt.Sprintf("cd %s; node --test-reporter=spec %s %s", u.repo.Dir, script, server)); r.Status != 0 || !strings.Contains(r.Stdout, passed) {
				t.Fatalf("%s\n%s", r.Stdout, r.Stderr)
			}
			u.awaitSaved("one", "last")
			u.awaitSaved("two", "kept")
			testenv.Eventually(t, "the forks have gone too", func() bool { return u.Sh("paddock ls --quiet") == "" })
		})
	}
}

func TestMCPExampleFixesATest(t *testing.T) {
	t.Parallel()
	testenv.Tool(t, "python3")
	u := newMCPUser(t)
	u.besideModules("examples/mcp")
	u.Sh("cd script; node_modules/.bin/tsc >&2; cd project; git init -q; git add .; git commit -qm Start; ! python3 -B -m unittest")
	if out := u.Sh("cd script; node agent.js project"); !strings.Contains(out, "branch: paddock/fix-tests") || strings.Count(out, "> edit_file") < 3 {
		t.Errorf("it should try a wrong fix first, and then save: %s", out)
	}
	if got := u.Sh("cd script/project; git status --short; git diff --numstat HEAD paddock/fix-tests"); got != "1\t1\tprices.py" {
		t.Errorf("the changes are %q", got)
	}
	u.Sh("cd script/project; git checkout -q paddock/fix-tests; python3 -B -m unittest")
	testenv.Eventually(t, "its sandbox has gone", func() bool { return u.Sh("paddock ls --quiet") == "" })
}

// mcpClient is the Go SDK's, which on standard input speaks a newer protocol than the npm package.
type mcpClient struct {
	*sdk.ClientSession
	t *testing.T
	// working gets the message of a progress notification.
	working chan string
}

func connectMCP(t *testing.T, transport sdk.Transport) mcpClient {
	t.Helper()
	working := make(chan string, 1000)
	session, err := sdk.NewClient(&sdk.Implementation{Name: "test", Version: "1"}, &sdk.ClientOptions{
		ProgressNotificationHandler: func(_ context.Context, r *sdk.ProgressNotificationClientRequest) { working <- r.Params.Message },
	}).Connect(t.Context(), transport, nil)
	must(t, err)
	t.Cleanup(func() { _ = session.Close() }) // the server may have gone
	return mcpClient{session, t, working}
}

func (c mcpClient) call(tool, arguments string) string {
	c.t.Helper()
	result, err := c.CallTool(c.t.Context(), &sdk.CallToolParams{Name: tool, Arguments: json.RawMessage(arguments)})
	must(c.t, err)
	text := result.Content[0].(*sdk.TextContent).Text
	if result.IsError {
		c.t.Fatalf("%s: %s", tool, text)
	}
	return text
}

// beginWork returns while a command that has written a file is running in a new sandbox.
func (c mcpClient) beginWork(name string) {
	c.t.Helper()
	c.call("create", fmt.Sprintf(`{"name":%q}`, name))
	params := &sdk.CallToolParams{Name: "run", Arguments: map[string]string{"sandbox": name, "command": "echo kept >unsaved; echo written; sleep 600"}}
	params.SetProgressToken("work")
	failed := make(chan error, 1)
	go func() {
		_, err := c.CallTool(c.t.Context(), params)
		failed <- err
	}()
	for message := ""; message != "written"; {
		select {
		case message = <-c.working:
		case err := <-failed:
			c.t.Fatalf("the command has ended: %v", err)
		}
	}
}

func TestMCPSavesWorkHoweverItEnds(t *testing.T) {
	t.Parallel()
	for _, s := range []os.Signal{syscall.SIGINT, syscall.SIGHUP} {
		if signal.Ignored(s) { // as under nohup; a child inherits that, and not a handler
			signal.Notify(make(chan os.Signal, 1), s)
		}
	}
	for _, where := range []string{"local", "remote"} {
		t.Run(where, func(t *testing.T) {
			t.Parallel()
			// Other tests end a local server with SIGTERM, and by closing its input.
			u, endings := newMCPUser(t), map[string]syscall.Signal{"int": syscall.SIGINT, "hup": syscall.SIGHUP, "kill": syscall.SIGKILL}
			if where == "remote" {
				u.goRemote()
				endings = map[string]syscall.Signal{"eof": 0, "eof-kill": syscall.SIGKILL, "kill": syscall.SIGKILL}
			}
			u.Sh("paddock create --code none --name bystander")
			for name, signal := range endings {
				cmd, stdin, stdout := u.start("")
				connectMCP(t, &sdk.IOTransport{Reader: stdout, Writer: stdin}).beginWork(name)
				if strings.HasPrefix(name, "eof") {
					stdin.Close()
				}
				must(t, syscall.Kill(-cmd.Process.Pid, signal))
				if err := cmd.Wait(); signal != syscall.SIGKILL {
					must(t, err)
					u.repo.Git("rev-parse", "paddock/"+name) // it has not left that to its sweeper
				}
				u.awaitSaved(name, "kept")
			}
			u.Sh("paddock exec bystander -- true")
		})
	}
}

func TestMCPEndsThoughItsClientReadsNoMore(t *testing.T) {
	t.Parallel()
	u := newMCPUser(t)
	cmd, stdin, stdout := u.start("--max-output 1M")
	answers := bufio.NewReader(stdout)
	for _, message := range []string{
		mcpInitialize, `{"jsonrpc":"2.0","id":2,"method":"tools/call","params":{"name":"create","arguments":{"name":"deaf"}}}`,
		`{"jsonrpc":"2.0","id":3,"method":"tools/call","params":{"name":"run","arguments":{"sandbox":"deaf","command":"echo kept >unsaved; seq 200000"}}}`,
	} {
		_, err := fmt.Fprintln(stdin, message)
		must(t, err)
		if _, err := answers.ReadSlice('\n'); strings.Contains(message, "seq") != errors.Is(err, bufio.ErrBufferFull) {
			t.Fatalf("%s: %v", message, err)
		}
	}
	stdin.Close()
	must(t, cmd.Wait())
	u.awaitSaved("deaf", "kept")
}

func TestMCPSaysThatAMountIsLive(t *testing.T) {
	t.Parallel()
	u := newMCPUser(t)
	u.Sh("paddock volume create cache")
	_, stdin, stdout := u.start("--code mount --volume cache:/cache")
	c := connectMCP(t, &sdk.IOTransport{Reader: stdout, Writer: stdin})
	said := c.call("create", `{"name":"live"}`)
	c.call("edit_file", `{"sandbox":"live","path":"a.txt","old_text":"two","new_text":"2"}`)
	if said += c.call("save", `{"sandbox":"live"}`); !strings.Contains(said, "edits change at once") || !strings.Contains(said, "volume: /cache,") || !strings.HasSuffix(said, "there already") {
		t.Errorf("it said %s", said)
	}
	if got := u.repo.Git("status", "--short"); got != "M a.txt" {
		t.Errorf("the checkout has %q", got)
	}
}

func TestMCPWithARemoteDaemon(t *testing.T) {
	t.Parallel()
	u := newMCPUser(t)
	u.goRemote()
	_, stdin, stdout := u.start("--name bot --max-sandboxes 2 --metadata team=web")
	c := connectMCP(t, &sdk.IOTransport{Reader: stdout, Writer: stdin})
	c.call("create", `{"name":"a"}`)
	c.call("write_file", `{"sandbox":"bot-a","path":"unsaved","content":"first"}`)
	if got := c.call("save", `{"sandbox":"bot-a"}`); got != "branch: paddock/bot-a\ncommit: "+u.repo.Git("rev-parse", "paddock/bot-a") {
		t.Errorf("save said %q", got)
	}
	c.call("write_file", `{"sandbox":"bot-a","path":"unsaved","content":"second"}`)
	const end = "paddock rm $(paddock ls --quiet --metadata team=web)" // outside the checkout, so the work stays held, as after a clock
	u.Sh(end)
	c.call("create", `{"name":"a"}`)
	if got := u.repo.Git("show", "paddock/bot-a:unsaved"); got != "second" {
		t.Errorf("once its name was used again, the branch has %q", got)
	}

	c.call("create", `{"name":"b"}`)
	c.call("write_file", `{"sandbox":"bot-b","path":"unsaved","content":"third"}`)
	u.Sh(end)
	if got := c.call("create", `{}`); !strings.HasPrefix(got, "sandbox: bot-") { // it has to make room
		t.Errorf("create said %q", got)
	}
	u.awaitSaved("bot-b", "third")
}

func TestMCPRefusesToStart(t *testing.T) {
	t.Parallel()
	u := newMCPUser(t)
	u.repo.Write("paddock.yaml", "version: 1\nallow: [example.com]\n")
	for command, want := range map[string]string{
		"paddock mcp":                                     "allow them with paddock approve",
		"paddock mcp --name No":                           "such as no",
		"paddock mcp --max-output 10":                     "from 1K to 1M",
		"paddock mcp --session-idle 1m":                   "add --listen",
		"paddock mcp --listen example.com:1":              "an IP address and a port",
		"paddock mcp --listen 0.0.0.0:0":                  "in the clear",
		"paddock mcp --listen 0 --tls-key k":              "go together",
		"paddock mcp --listen 0 --server-name http://a":   "no scheme or port",
		"PADDOCK_MCP_TOKEN=short paddock mcp --listen 0":  "needs a token",
		"unset PADDOCK_MCP_TOKEN; paddock mcp --listen 0": "needs a token",
		"echo hello | paddock mcp --no-config":            "JSON-RPC message",
	} {
		if r := u.Try("cd " + u.repo.Dir + "; " + command); r.Status != 125 || r.Stdout != "" || !strings.Contains(r.Stderr, want) {
			t.Errorf("%s: %+v", command, r)
		}
	}
	u.Sh("cd " + u.repo.Dir + "; paddock approve; paddock mcp")
}

func TestMCPKeepsSandboxesFromWhatCreateReads(t *testing.T) {
	t.Parallel()
	u := newMCPUser(t)
	u.repo.Write("data/file", "")
	u.repo.Write("Dockerfile", "FROM scratch\n")
	u.repo.Write(".devcontainer.json", `{"image": "unused.test/image"}`)
	u.Sh("mkdir -p top/shared/sub top/apart; cd top; git init -q shared/code; ln -s ../apart shared/out; ln -s shared/out via; ln -s shared alias; ln -s loop loop")
	const link, pull = "a link to any other directory", "pull from any host"
	for flags, want := range map[string]string{
		"--code mount --mount data:/data":                     link,
		"--mount $T/shared:/a:rw --mount $T/shared/sub:/b:rw": link,
		"--mount $T/alias:/a:rw --mount $T/via:/b":            link,
		"--mount $T/shared:/a:rw --repo $T/shared/code":       link,
		"--code mount --repo data":                            "name the top of the checkout",
		"--repo data":                                         "",
		"--code mount --dockerfile Dockerfile":                pull,
		"--code mount --devcontainer":                         pull,
		"--mount .:/a:rw --dockerfile Dockerfile":             pull,
		"--code mount --mount $T/apart:/b --mount $T/loop:/c": "",
		"--mount $T/shared/sub:/a:rw --mount $T/shared:/b":    "",
		"--mount $T/shared:/a:rw --mount $T/alias:/b":         "",
		"--mount $T/shared:/a:rw --dockerfile Dockerfile":     "",
		"--mount data:/data --mount .:/all --devcontainer":    "",
	} {
		r := u.Try("T=$PWD/top; cd " + u.repo.Dir + "; paddock mcp " + flags)
		if (r.Status == 0) != (want == "") || !strings.Contains(r.Stderr, want) {
			t.Errorf("%s: %+v", flags, r)
		}
	}
}
