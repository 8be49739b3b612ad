package drivertest

import (
	"bufio"
	"bytes"
	"context"
	"crypto/rand"
	"fmt"
	"io"
	"net"
	"net/http"
	"os"
	"strconv"
	"strings"

	"github.com/paddock-sandbox/paddock/client"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
	"github.com/paddock-sandbox/paddock/internal/testenv"
)

// port returns the nth that the sandbox may listen on.
func (b box) port(n int) int {
	if b.Ports != nil {
		return b.Ports.First + n
	}
	return 3000 + n
}

// serve starts the probe as a detached server, and returns its process.
func (b box) serve(verb, host string, port int) int {
	b.r.Helper()
	process := b.detach(fmt.Sprint("exec ./probe ", verb, " ", net.JoinHostPort(host, strconv.Itoa(port))))
	t := b.attach(process)
	defer t.Close()
	t.expect("listening\n")
	return process
}

// link is a preview under test.
type link struct {
	client.Preview
	origin string
}

func (b box) link(request client.PreviewRequest) link {
	b.r.Helper()
	p, err := b.r.api.CreatePreview(b.r.ctx, b.ID, request)
	b.r.must(err)
	origin, _, _ := strings.Cut(p.URL, "/?")
	return link{p, strings.TrimSuffix(origin, "/")}
}

func (l link) at(path string) string { return l.origin + path + "?paddock_token=" + l.Token }

func (r *rig) await(what string, done <-chan struct{}) {
	r.Helper()
	select {
	case <-done:
	case <-r.ctx.Done():
		r.Fatalf("gave up waiting until %s", what)
	}
}

func previewReach(r *rig) {
	b, visitor := r.empty().withProbe(), testenv.NewVisitor(r, nil)
	hosts := []string{"127.0.0.1"}
	if b.try(fmt.Sprintf("./probe bind [::1]:%d", b.port(9))).ExitCode == 0 { // the host may lack IPv6
		hosts = append(hosts, "::1")
	}
	if r.traits.Remote { // another machine chose its address
		hosts = append(hosts, "0.0.0.0", strings.Fields(b.sh("hostname -I"))[0])
	} else if r.traits.OwnNetwork {
		hosts = append(hosts, "0.0.0.0", sandbox.OwnIPv4)
	}
	for i, host := range hosts {
		l := b.link(client.PreviewRequest{Port: b.port(i)})
		r.contains("the URL", l.URL, fmt.Sprintf("http://%d-%s.localhost:", b.port(i), b.ID))
		equal(r, "before anything listens", visitor.Get(l.URL).Refusal, "not_listening")
		b.serve("web", host, b.port(i))
		body := strings.Repeat("0123456789", 300)
		page := visitor.Send(http.MethodPost, l.at("/path"), body)
		equal(r, "a server on "+host, page.Status == http.StatusOK && strings.HasPrefix(page.Body, "POST /path HTTP") && strings.HasSuffix(page.Body, body), true)
	}
	_, events := visitor.Open(http.MethodGet, b.link(client.PreviewRequest{Port: b.port(0)}).at("/events"), nil)
	first, err := bufio.NewReader(events).ReadString('\n')
	r.must(err)
	equal(r, "the start of a reply that has not ended", first, "data: first\n")

	// The control is above: where the network is the host's, the sandbox's own ports are reached.
	host, err := new(net.ListenConfig).Listen(r.ctx, "tcp", "127.0.0.1:0")
	r.must(err)
	defer host.Close()
	port := host.Addr().(*net.TCPAddr).Port
	_, dialErr := r.api.DialPort(r.ctx, b.ID, port)
	if r.traits.OwnNetwork {
		equal(r, "a port of the host's", client.CodeOf(dialErr), client.CodeNotFound)
		return
	}
	_, err = r.api.CreatePreview(r.ctx, b.ID, client.PreviewRequest{Port: port})
	equal(r, "a port of the host's", fmt.Sprint(client.CodeOf(dialErr), " ", client.CodeOf(err)), "refused refused")
}

func privatePreview(r *rig) {
	b, other, visitor := r.empty().withProbe(), r.empty(), testenv.NewVisitor(r, nil)
	process := b.serve("web", "127.0.0.1", b.port(0))
	l := b.link(client.PreviewRequest{Port: b.port(0)})
	wrong := []string{"", b.link(client.PreviewRequest{Port: b.port(1)}).Token, other.link(client.PreviewRequest{Port: other.port(0)}).Token}
	var usedAt client.Sandbox
	testenv.Eventually(r, "no client waits on it", func() bool { usedAt = b.state(); return b.state().LastUsedAt.Equal(usedAt.LastUsedAt) })
	for _, token := range wrong {
		_, status := visitor.Dial(l.origin+"/socket", client.PreviewTokenHeader, token)
		equal(r, "an upgrade with no good token", status, http.StatusUnauthorized)
		equal(r, "a request with no good token", visitor.Get(l.origin+"/?paddock_token="+token).Refusal, "private")
	}
	equal(r, "the last use, after refusals", b.state().LastUsedAt, usedAt.LastUsedAt)

	for _, how := range [][]string{{l.at("/socket")}, {l.origin + "/socket", client.PreviewTokenHeader, l.Token}, {l.origin + "/socket", "Cookie", "paddock-preview=" + l.Token}} {
		socket, status := visitor.Dial(how[0], append(how[1:], "Origin", l.origin, "Accept", "text/html")...)
		equal(r, "an upgrade with a token", status, http.StatusSwitchingProtocols)
		socket.Echo("hello")
		used := b.state().LastUsedAt
		socket.Echo(`{"type":"ping"}`)
		equal(r, "the last use, after a heartbeat", b.state().LastUsedAt, used)
		socket.Echo("typing")
		equal(r, "a message is use", b.state().LastUsedAt.After(used), true)
	}

	logs, err := r.api.Follow(r.ctx, b.ID, process)
	r.must(err)
	defer logs.Close()
	ctx, hangUp := context.WithCancel(r.ctx)
	defer hangUp()
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, l.at("/hang"), nil)
	r.must(err)
	go visitor.Do(request) //nolint:errcheck // It is never answered.
	(&talk{Stream: logs, r: r}).expect("hanging\n")
	isHeld := func() bool { return b.state().LastUsedAt.Before(b.state().LastUsedAt) }
	equal(r, "a request with no reply yet holds the idle clock", isHeld(), true)
	hangUp()
	testenv.Eventually(r, "the idle clock runs again", func() bool { return !isHeld() })
}

func previewLife(r *rig) {
	b, visitor := r.empty().withProbe(), testenv.NewVisitor(r, nil)
	b.serve("web", "127.0.0.1", b.port(0))
	kept, taken := b.link(client.PreviewRequest{Port: b.port(0)}), b.link(client.PreviewRequest{Port: b.port(0)})
	public := b.link(client.PreviewRequest{Port: b.port(0), Public: true})
	for _, c := range []struct {
		link
		refusal string
	}{{public, "private"}, {taken, "revoked"}} {
		socket, _ := visitor.Dial(c.at("/socket"))
		socket.Echo("hello")
		r.must(r.api.RevokePreview(r.ctx, b.ID, c.ID))
		r.await("a revoked link's connection ends", socket.Ended())
		equal(r, "a revoked link", visitor.Get(c.URL).Refusal, c.refusal)
	}
	r.stopDaemon()
	r.startDaemon()
	equal(r, "a link after a restart", visitor.Get(kept.URL).Status, http.StatusOK)
	equal(r, "a revoked one", visitor.Get(taken.URL).Refusal, "revoked")

	socket, _ := visitor.Dial(kept.at("/socket"))
	socket.Echo("hello")
	_, err := r.api.Stop(r.ctx, b.ID)
	r.must(err)
	r.await("a stopped sandbox's connection ends", socket.Ended())
	equal(r, "a stopped sandbox", visitor.Get(kept.URL).Refusal, "stopped")
	_, err = r.api.Start(r.ctx, b.ID)
	r.must(err)
	b.serve("web", "127.0.0.1", b.port(0))
	equal(r, "a link after a start", visitor.Get(kept.URL).Status, http.StatusOK)
	_, err = r.api.Remove(r.ctx, b.ID)
	r.must(err)
	equal(r, "a removed sandbox", visitor.Get(kept.URL).Refusal, "private")
	left, err := os.ReadDir(r.home.Data() + "/ended/" + b.ID)
	r.must(err)
	equal(r, "links among its remains", strings.Contains(fmt.Sprint(left), "previews"), false)
}

func previewWakes(r *rig) {
	b, visitor := r.empty().withProbe(), testenv.NewVisitor(r, nil)
	b.serve("web", "127.0.0.1", b.port(0))
	l := b.link(client.PreviewRequest{Port: b.port(0)})
	socket, _ := visitor.Dial(l.at("/socket"))
	socket.Echo("hello")
	_, events := visitor.Open(http.MethodGet, l.at("/events"), nil)
	socketEnded, eventsEnded := socket.Ended(), make(chan struct{})
	go func() {
		defer close(eventsEnded)
		_, _ = io.Copy(io.Discard, events) // it is cut
	}()
	pause := func() {
		_, err := r.api.Pause(r.ctx, b.ID)
		r.must(err)
	}
	pause()
	socket.Say("ping")
	equal(r, "a stranger", visitor.Get(l.origin).Refusal, "private")
	equal(r, "a poll", visitor.Get(l.URL, "Sec-WebSocket-Protocol", "vite-ping").Status, http.StatusServiceUnavailable)
	b.link(client.PreviewRequest{Port: b.port(0)})
	equal(r, "its state, after all that is not use", b.state().State, client.StatePaused)
	select {
	case <-socketEnded:
		r.Error("the pause closed a WebSocket")
	case <-eventsEnded:
		r.Error("the pause ended an event stream")
	default:
	}

	page := visitor.Send(http.MethodPost, l.URL, "a body")
	equal(r, "its state, after a request", b.state().State, client.StateRunning)
	equal(r, "the server answers where memory is kept", strings.HasSuffix(page.Body, "a body"), r.traits.KeepsMemory)
	equal(r, "nothing listens where it is not", page.Refusal == "not_listening", !r.traits.KeepsMemory)
	r.await("the WebSocket is closed", socketEnded)
	r.await("the event stream is ended", eventsEnded)

	pause()
	conn, err := r.api.DialPort(r.ctx, b.ID, b.port(0))
	if equal(r, "a forwarded connection reaches it", err == nil, r.traits.KeepsMemory); err == nil {
		r.must(conn.Close())
	}
	equal(r, "its state, after that", b.state().State, client.StateRunning)
}

func forkedLinks(r *rig) {
	if !r.traits.KeepsMemory {
		r.Skip("a fork's servers do not run on")
	}
	b, visitor := r.empty().withProbe(), testenv.NewVisitor(r, nil)
	b.serve("web", "127.0.0.1", b.port(0))
	l := b.link(client.PreviewRequest{Port: b.port(0)})
	b.link(client.PreviewRequest{Port: b.port(0), Public: true})
	socket, _ := visitor.Dial(l.at("/socket"))
	socket.Echo("before")
	children, err := r.api.Fork(r.ctx, b.ID, client.ForkRequest{})
	r.must(err)
	child := box{children[0], r}
	r.ids = append(r.ids, child.ID)
	socket.Echo("the parent's connections run on")
	equal(r, "the child, by its parent's link", visitor.Get(strings.Replace(l.URL, b.ID, child.ID, 1)).Refusal, "private")
	equal(r, "the child, by its own", visitor.Get(child.link(client.PreviewRequest{Port: b.port(0)}).URL).Status, http.StatusOK)
}

func forwarding(r *rig) {
	b := r.empty().withProbe()
	listener, err := new(net.ListenConfig).Listen(r.ctx, "tcp", "127.0.0.1:0")
	r.must(err)
	ctx, stop := context.WithCancel(r.ctx)
	failures, stopped := make(chan error, 8), make(chan struct{})
	go func() {
		defer close(stopped)
		_ = r.api.Forward(ctx, listener, b.ID, b.port(0), func(err error) { failures <- err }) // that of ctx
	}()
	defer func() { stop(); <-stopped }()
	dial := func() *net.TCPConn {
		conn, err := net.DialTCP("tcp", nil, listener.Addr().(*net.TCPAddr))
		r.must(err)
		context.AfterFunc(ctx, func() { conn.Close() })
		return conn
	}
	dial()
	r.contains("a port on which nothing listens", (<-failures).Error(), "nothing listens")
	b.serve("echo", "127.0.0.1", b.port(0))

	conn, sent := dial(), make([]byte, 2<<20)
	_, _ = rand.Read(sent) // it never fails
	go func() {
		_, _ = conn.Write(sent) // reading shows a failure
		_ = conn.CloseWrite()
	}()
	got, err := io.ReadAll(conn)
	r.must(err)
	equal(r, "the bytes, and the answer to their end", bytes.Equal(got, fmt.Append(sent, " 2097152")), true)

	conn = dial()
	echo := func() {
		_, writeErr := conn.Write([]byte("?"))
		_, err := conn.Read(make([]byte, 1))
		r.must(writeErr, err)
	}
	echo()
	used := b.state().LastUsedAt
	equal(r, "the last use, beside a silent connection", b.state().LastUsedAt, used)
	echo()
	equal(r, "bytes are use", b.state().LastUsedAt.After(used), true)
	_, err = r.api.Stop(r.ctx, b.ID)
	r.must(err)
	_, err = io.ReadAll(conn)
	equal(r, "a connection that was cut ends in an error", err != nil, true)
	equal(r, "the record", b.awaitEntry("port.forward").Result, string(client.CodeNotFound))
}
