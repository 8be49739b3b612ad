package daemon_test

import (
	"bufio"
	"context"
	"errors"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/cdproto/cdp"
	"github.com/chromedp/cdproto/page"
	"github.com/chromedp/chromedp"

	"github.com/paddock-sandbox/paddock/client"
	"github.com/paddock-sandbox/paddock/internal/testenv"
)

// tab is one of a real Chromium, for which no name resolves but those beneath localhost.
type tab struct {
	t   *testing.T
	ctx context.Context
}

func openTab(t *testing.T) tab {
	dir := testenv.Dir(t)
	ctx, cancel := context.WithTimeout(context.Background(), 3*time.Minute)
	t.Cleanup(cancel)
	ctx, cancel = chromedp.NewExecAllocator(ctx, append(chromedp.DefaultExecAllocatorOptions[:],
		chromedp.ExecPath(testenv.Tool(t, "chromium")), chromedp.UserDataDir(dir), chromedp.Env("HOME="+dir, "TMPDIR="+dir), chromedp.WSURLReadTimeout(time.Minute),
		chromedp.NoSandbox, chromedp.DisableGPU, chromedp.Flag("no-proxy-server", true),
		chromedp.Flag("disable-background-networking", true), chromedp.Flag("disable-component-update", true),
		chromedp.Flag("host-resolver-rules", "MAP *.localhost 127.0.0.1, MAP * ~NOTFOUND"))...)
	t.Cleanup(cancel)
	ctx, _ = chromedp.NewContext(ctx)
	t.Cleanup(func() { _ = chromedp.Cancel(ctx) }) // the allocator's end kills what is left
	return tab{t, ctx}
}

func (b tab) do(steps ...chromedp.Action[chromedp.Void]) {
	b.t.Helper()
	must(b.t, chromedp.Do(b.ctx, steps...))
}

func (b tab) try(script string) (string, error) {
	return chromedp.Run(b.ctx, chromedp.Evaluate[string]("(async () => String(await ("+script+")))()",
		chromedp.EvalAwaitPromise))
}

func (b tab) expect(script, want string) {
	b.t.Helper()
	if got, err := b.try(script); got != want {
		b.t.Errorf("%s: got %q, %v; want %q", script, got, err, want)
	}
}

// await outlasts a navigation, during which a script fails.
func (b tab) await(condition string) {
	b.t.Helper()
	testenv.Eventually(b.t, condition, func() bool {
		got, _ := b.try(condition)
		return got == "true"
	})
}

// startVite serves an app that has no configuration, as plain vite does: on localhost, port 5173.
// The sandbox cannot be idle until release.
func startVite(o *operator, flags string) (release func()) {
	testenv.Tool(o.t, "node")
	modules := filepath.Join(os.Getenv("PADDOCK_TEST_CLIS"), "node_modules")
	if _, err := os.Stat(filepath.Join(modules, "vite")); err != nil {
		testenv.Need(o.t, errors.New("PADDOCK_TEST_CLIS names no directory in which npm has installed vite; see CONTRIBUTING.md"))
	}
	o.Sh(fmt.Sprintf("paddock create --name app --code none --mount %q:/opt/node_modules %s", modules, flags))
	writeApp(o, "index.html", `<!doctype html><h1></h1><script type="module" src="/main.js"></script>`)
	writeMain(o, "first")
	ctx := o.t.Context()
	vite, err := o.own.Detach(ctx, "app", client.StartRequest{Command: client.Command{Cmd: "exec node /opt/node_modules/vite/bin/vite.js"}})
	must(o.t, err)
	stream, err := o.own.Attach(ctx, "app", vite.ID)
	must(o.t, err)
	o.t.Cleanup(stream.Close)
	for output := ""; !strings.Contains(output, "5173"); {
		event, err := stream.Next()
		if output += string(event.Data); err != nil {
			o.t.Fatalf("vite said %q, and then: %v", output, err)
		}
	}
	return stream.Close
}

func writeApp(o *operator, name, text string) {
	_, err := o.own.WriteFile(o.t.Context(), "app", name, strings.NewReader(text), 0)
	must(o.t, err)
}

func writeMain(o *operator, heading string) {
	writeApp(o, "main.js", fmt.Sprintf("document.querySelector('h1').textContent = %q\nimport.meta.hot.accept()\n", heading))
}

// watchSockets makes Vite's 30 seconds between pings pass quickly, and counts what its client does.
const watchSockets = `
	const [every, send] = [setInterval, WebSocket.prototype.send];
	Object.assign(window, {pings: 0, connected: false, setInterval: (f, ms) => every(f, Math.min(ms, 100))});
	WebSocket.prototype.send = function (text) { pings += text.includes('"ping"'); connected = true; send.call(this, text) };`

func TestViteInChromium(t *testing.T) {
	t.Parallel()
	o, b := newOperator(t), openTab(t)
	b.do(func(ctx context.Context, target *chromedp.Target) (chromedp.Void, error) {
		_, err := cdp.Call(ctx, target, page.AddScriptToEvaluateOnNewDocument, page.AddScriptToEvaluateOnNewDocumentParams{Source: watchSockets})
		return chromedp.Void{}, err
	})
	release := startVite(o, "--idle 3s --on-idle pause")
	link := o.Sh("paddock url app 5173")
	address, _, _ := strings.Cut(link, "?")
	state := func() string {
		s, err := o.own.Get(t.Context(), "app")
		must(t, err)
		return s.State
	}
	b.do(chromedp.Navigate(address))
	b.expect("document.body.innerText.startsWith('This preview is private')", "true")
	b.do(chromedp.Navigate(link))
	b.await("document.querySelector('h1').textContent == 'first' && connected")
	b.expect("location.href + document.cookie + document.referrer", address)

	b.expect("window.samePage = true", "true")
	writeMain(o, "second")
	b.await("document.querySelector('h1').textContent == 'second'")
	b.expect("window.samePage", "true")

	release()
	testenv.Eventually(t, "it idles into pause, with the tab open and pinging", func() bool { return state() == client.StatePaused })
	b.expect("pings = 0", "0")
	b.await("pings > 15") // longer than Vite waits between its attempts to connect again
	if b.expect("window.samePage", "true"); state() != client.StatePaused {
		t.Fatal("the open tab woke it")
	}

	b.do(chromedp.Reload())
	b.await("!window.samePage && document.querySelector('h1').textContent == 'second' && connected")
	writeMain(o, "third")
	b.await("document.querySelector('h1').textContent == 'third'")

	// Beneath localhost itself each preview is a site of its own, so this is a frame in another site's page.
	writeApp(o, "framed.html", `<script>fetch("/main.js").then(reply => parent.postMessage(reply.status, "*"))</script>`)
	b.do(chromedp.Navigate(strings.Replace(address, "5173-", "1-", 1)))
	b.expect(fmt.Sprintf(`new Promise(done => {
		onmessage = event => done(event.data);
		document.body.append(Object.assign(document.createElement("iframe"), {src: %q}));
	})`, strings.Replace(link, "/?", "/framed.html?", 1)), "200")
}

func TestViteUnderAWildcardDomain(t *testing.T) {
	t.Parallel()
	o := newOperator(t)
	o.serve("--preview-domain", "preview.test", "--preview-listen", "127.0.0.1:0")
	startVite(o, "")
	link := o.Sh("paddock url app 5173")
	if page := testenv.NewVisitor(t, nil).Get(link); !strings.Contains(page.Body, "/@vite/client") {
		t.Errorf("got %+v", page)
	}
	// The control: Vite itself refuses that host.
	conn, err := o.own.DialPort(t.Context(), "app", 5173)
	must(t, err)
	defer conn.Close() //nolint:errcheck // It never fails.
	request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, link, nil)
	must(t, err, request.Write(conn))
	if status, err := bufio.NewReader(conn).ReadString('\n'); !strings.Contains(status, "403") {
		t.Errorf("unproxied, got %q, %v", status, err)
	}
}

// Beneath preview.localhost, as beneath any real domain, all previews are one site.
func TestAPageCannotUseAnotherPreviewsCookie(t *testing.T) {
	t.Parallel()
	testenv.Tool(t, "node")
	o, b := newOperator(t), openTab(t)
	o.serve("--preview-domain", "preview.localhost", "--preview-listen", "127.0.0.1:0")
	const server = `paddock create --name %s --code none >/dev/null; paddock exec %[1]s --detach -- node -e '
		const note = q => q.url.startsWith("/by-") && fs.appendFileSync("seen", q.url.slice(4).replace("?", "") + " ");
		http.createServer((q, r) => { note(q); r.setHeader("Content-Type", "text/html"); r.end("<body>%[1]s") })
			.on("upgrade", (q, s) => { note(q); s.destroy() }).listen(3000, () => fs.writeFileSync("seen", ""))' >/dev/null
		paddock exec %[1]s -- sh -c 'until [ -e seen ]; do sleep 0.05; done'; paddock url %[1]s 3000`
	own, other := o.Sh(fmt.Sprintf(server, "own")), o.Sh(fmt.Sprintf(server, "other"))
	origin, _, _ := strings.Cut(own, "/?")
	tryAll := fmt.Sprintf(`(async origin => {
		const settled = (e, ...events) => new Promise(done => events.forEach(name => e.addEventListener(name, done)));
		const add = (tag, fields) => document.body.appendChild(Object.assign(document.createElement(tag), fields));
		await fetch(origin + "/by-fetch", {mode: "no-cors", credentials: "include"});
		await settled(add("img", {src: origin + "/by-image"}), "load", "error");
		await settled(new WebSocket(origin.replace("http", "ws") + "/by-socket"), "close");
		for (const method of ["get", "post"]) {
			const frame = add("iframe", {name: method});
			add("form", {method, action: origin + "/by-" + method, target: method}).submit();
			await settled(frame, "load");
		}
		return "done";
	})(%q)`, origin)
	seen := func() string { return o.Sh("paddock exec own -- sh -c 'cat seen; : >seen'") }

	b.do(chromedp.Navigate(own))
	if b.expect(tryAll, "done"); seen() != "fetch image socket get post" {
		t.Fatal("the control failed: the preview's own page did not reach it in every way")
	}
	b.do(chromedp.Navigate(other))
	b.expect(tryAll, "done")
	_, _ = b.try(fmt.Sprintf("location = %q", origin+"/by-link")) // the page may be gone before it answers
	b.await("document.body.innerText.startsWith('Another page sent you')")
	if got := seen(); got != "" {
		t.Errorf("another sandbox's page reached it by: %s", got)
	}
	_, _ = b.try("document.links[0].click()")
	b.await("document.body.innerText == 'own'")

	// A whole link works from any page, such as a chat's.
	b.do(chromedp.Navigate(other))
	_, _ = b.try(fmt.Sprintf("location = %q", own))
	b.await("document.body.innerText == 'own'")
	b.expect("location.href + document.referrer + (navigation.activation.from?.url ?? '').includes('pdl_')", origin+"/false")
}
