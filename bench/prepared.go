package main

import (
	"cmp"
	"context"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"text/tabwriter"
	"time"

	"github.com/paddock-sandbox/paddock/client"
	"github.com/paddock-sandbox/paddock/internal/egress"
)

// npmProject is a small app with the tools of Vite's template for React and TypeScript.
var npmProject = map[string]string{
	"package.json": `{
  "name": "app", "private": true, "type": "module",
  "scripts": {"build": "tsc && eslint . && vite build"},
  "dependencies": {"react": "19.1.0", "react-dom": "19.1.0"},
  "devDependencies": {
    "@types/react": "19.1.2", "@types/react-dom": "19.1.2", "@vitejs/plugin-react": "4.4.1", "eslint": "9.25.0",
    "eslint-plugin-react-hooks": "5.2.0", "typescript": "5.8.3", "typescript-eslint": "8.30.1", "vite": "6.3.5"
  }
}`,
	".gitignore":       "node_modules\ndist\n",
	"index.html":       `<div id="root"></div><script type="module" src="/main.tsx"></script>`,
	"main.tsx":         `import { createRoot } from "react-dom/client"; createRoot(document.getElementById("root")!).render(<h1>Hello</h1>);`,
	"tsconfig.json":    `{"compilerOptions": {"target": "ES2020", "module": "ESNext", "moduleResolution": "bundler", "jsx": "react-jsx", "strict": true, "noEmit": true, "skipLibCheck": true}, "include": ["main.tsx"]}`,
	"vite.config.js":   `import react from "@vitejs/plugin-react"; export default { plugins: [react()] };`,
	"eslint.config.js": `import hooks from "eslint-plugin-react-hooks"; import ts from "typescript-eslint"; export default [...ts.configs.recommended, hooks.configs["recommended-latest"]];`,
}

func benchPrepared(ctx context.Context, bin, dir string, rounds int) error {
	project, cache := filepath.Join(dir, "app"), filepath.Join(dir, "npm-cache")
	if err := writeProject(ctx, project, npmProject); err != nil {
		return err
	} else if err := fetchPackages(ctx, project, cache); err != nil {
		fmt.Println("prepared is not measured: that needs npm and its registry:", err)
		return ctx.Err()
	}
	listener, err := new(net.ListenConfig).Listen(ctx, "tcp", "127.0.0.1:0")
	if err != nil {
		return err
	}
	defer listener.Close()
	_, port, _ := net.SplitHostPort(listener.Addr().String())
	address := egress.HostName + ":" + port
	packages, err := standIn(filepath.Join(project, "package-lock.json"), cache, "http://"+address)
	if err != nil {
		return err
	}
	server := &http.Server{Handler: packages, ReadHeaderTimeout: time.Minute}
	defer server.Close()                                    //nolint:errcheck // Nobody is connected by then.
	go server.Serve(listener)                               //nolint:errcheck // An install would fail.
	if err := writeProject(ctx, project, nil); err != nil { // the lockfile
		return err
	}
	return withSession(ctx, bin, dir, func(s session) error {
		return s.playPrepared(ctx, packages, min(rounds, 5), client.CreateRequest{Boundary: s.boundary, Repo: project, Allow: []string{address}, Env: map[string]string{
			"npm_config_registry": "http://" + address, "npm_config_audit": "false", "npm_config_fund": "false", "npm_config_update_notifier": "false",
		}})
	})
}

// writeProject adds files to a repository, which it makes if need be, and commits all that it has.
func writeProject(ctx context.Context, project string, files map[string]string) (err error) {
	for name, text := range files {
		name = filepath.Join(project, name)
		err = cmp.Or(err, os.MkdirAll(filepath.Dir(name), 0o755), os.WriteFile(name, []byte(text), 0o644))
	}
	commit := exec.CommandContext(ctx, "sh", "-ec", "git init -q -b main; git add -A; git -c user.name=Bench -c user.email=bench@example.com commit -qm App")
	commit.Dir, commit.Env = project, append(os.Environ(), "GIT_CONFIG_GLOBAL=/dev/null", "GIT_CONFIG_NOSYSTEM=1")
	_, commitErr := timed(commit)
	return cmp.Or(err, commitErr)
}

func (s session) playPrepared(ctx context.Context, packages *registry, rounds int, plain client.CreateRequest) error {
	box, err := s.Create(ctx, plain)
	if err != nil {
		return err
	} else if _, err := s.output(ctx, box.ID, "sh", "-c", "npm --version"); err != nil {
		fmt.Println("prepared is not measured: that needs npm in the system's directories, which sandboxes see:", err)
		return ctx.Err()
	} else if err := s.discard(ctx, box); err != nil {
		return err
	}
	fmt.Printf("A create on gvisor of an app with Vite, React, TypeScript and ESLint, whose %d packages come from the host's loopback: medians of %d turns each, on %d CPUs, as user %d\n\n",
		len(packages.files), rounds, runtime.NumCPU(), os.Getuid())
	installing, preparing := plain, plain
	installing.Setup, preparing.Prepare = []string{"npm ci"}, []string{"npm ci"}
	built, err := s.timeReady(ctx, packages, preparing, client.PreparedBuilt)
	var all [2][]time.Duration
	for turn := 0; turn < rounds && err == nil; turn++ {
		reused, reuseErr := s.timeReady(ctx, packages, preparing, client.PreparedReused)
		installed, installErr := s.timeReady(ctx, packages, installing, "")
		all[0], all[1], err = append(all[0], reused), append(all[1], installed), cmp.Or(reuseErr, installErr)
	}
	if err != nil {
		return err
	}
	reused, installed := median(all[0]), median(all[1])
	ratio := float64(installed) / float64(reused)
	table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
	fmt.Fprintln(table, "TEMPLATE\tPREPARE: NPM CI\tSETUP: NPM CI\tSOONER BY\tTARGET")
	fmt.Fprintf(table, "reused\t%.2f s\t%.2f s\t%.1fx\t10x: %s\n", reused.Seconds(), installed.Seconds(), ratio, verdict(ratio >= 10))
	fmt.Fprintf(table, "built, once\t%.2f s\t%.2f s\t%.1fx\tnone\n", built.Seconds(), installed.Seconds(), float64(installed)/float64(built))
	return table.Flush()
}

// timeReady times a create, and checks that a reused template fetches nothing and yet builds the app.
func (s session) timeReady(ctx context.Context, packages *registry, request client.CreateRequest, want string) (time.Duration, error) {
	rest()
	packages.requests.Store(0)
	began := time.Now()
	box, err := s.Create(ctx, request)
	took, reused := time.Since(began), want == client.PreparedReused
	if err != nil {
		return 0, err
	} else if fetched := packages.requests.Load(); box.Prepared != want || reused != (fetched == 0) {
		return 0, fmt.Errorf("a create says prepared %q where %q is due, and made %d requests", box.Prepared, want, fetched)
	} else if reused {
		_, err = s.output(ctx, box.ID, "sh", "-ec", "npm run build; test -s dist/index.html")
	}
	return took, cmp.Or(err, s.discard(ctx, box))
}
