package router

import (
	"context"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"net/netip"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/environment"
	"github.com/paddock-sandbox/paddock/internal/environment/overlay"
	"github.com/paddock-sandbox/paddock/internal/testenv"
)

func TestTheSwitch(t *testing.T) {
	t.Parallel()
	door := func(baseline, name string) string {
		return overlay.Door(baseline, "api") + ".p-env-" + name + ".svc.cluster.local."
	}
	port, known := 0, map[string]netip.Addr{door("main", "broken"): {}}
	for i, pair := range [][2]string{{"main", "main"}, {"main", "changed"}, {"other", "stranger"}} {
		address := netip.AddrFrom4([4]byte{127, 0, 0, byte(i + 1)})
		known[door(pair[0], pair[1])] = address
		port = serveOn(t, listen(t, fmt.Sprint(address, ":", port)), func(w http.ResponseWriter, r *http.Request) {
			if r.URL.Path == "/socket" {
				echoSocket(w, r)
				return
			}
			w.Header().Set("Trailer", "Grpc-Status")
			_, _ = fmt.Fprint(w, pair[1], " ", r.Proto)
			w.Header().Set("Grpc-Status", "0")
		})
	}
	s := &Switch{Installation: "p", Baseline: "main", ClusterDomain: "cluster.local", Resolver: newUpstream(t, known).Resolver, Log: slog.New(slog.DiscardHandler)}
	web, raw, health := listen(t, "127.0.0.1:0"), listen(t, "127.0.0.1:0"), listen(t, "127.0.0.1:0")
	ctx, stop := context.WithCancel(t.Context())
	ended := make(chan error)
	go func() { ended <- s.Run(ctx, health, []Passage{{web, "api", port, false}, {raw, "api", port, true}}) }()
	v := testenv.NewVisitor(t, nil)
	url := func(l net.Listener) string { return "http://" + l.Addr().String() }

	for _, name := range []string{"", "main", "unchanged", "stranger", "p-env-changed", "changed.svc.cluster.local.", "changed:80", "a, changed", "*"} {
		equal(t, name, v.Get(url(web), environment.Header, name).Body, "main HTTP/1.1")
	}
	equal(t, "the header", v.Get(url(web), environment.Header, "changed").Body, "changed HTTP/1.1")
	equal(t, "baggage", v.Get(url(web), "Baggage", "a=b", "Baggage", "paddock-environment=changed").Body, "changed HTTP/1.1")
	equal(t, "when the name server fails", v.Get(url(web), environment.Header, "broken").Refusal, "unavailable")
	equal(t, "a port that is not read", v.Get(url(raw), environment.Header, "changed").Body, "main HTTP/1.1")
	socket, _ := v.Dial(url(web)+"/socket", environment.Header, "changed")
	socket.Echo("hello")

	transport := &http.Transport{Protocols: new(http.Protocols)}
	transport.Protocols.SetUnencryptedHTTP2(true)
	request, err := http.NewRequestWithContext(t.Context(), http.MethodPost, url(web), nil)
	must(t, err)
	request.Header.Set(environment.Header, "changed")
	reply, err := transport.RoundTrip(request)
	must(t, err)
	body, err := io.ReadAll(reply.Body)
	equal(t, "a call as gRPC makes it", fmt.Sprint(string(body), " ", reply.Trailer, err, reply.Body.Close()), "changed HTTP/2.0 map[Grpc-Status:[0]] <nil> <nil>")
	transport.CloseIdleConnections()

	stop()
	must(t, <-ended)
	<-socket.Ended()
}

func TestPassages(t *testing.T) {
	listen, p, err := ParsePassage("10000=api:80")
	equal(t, "a good one", fmt.Sprint(listen, p, err), fmt.Sprint(10000, Passage{Service: "api", Port: 80}, nil))
	for _, text := range []string{"", "api:80", "1=api", "0=api:80", "1=api.other:80", "1=api:65536"} {
		if _, _, err := ParsePassage(text); err == nil {
			t.Errorf("%q was taken", text)
		}
	}
}
