package router

import (
	"context"
	"fmt"
	"net"
	"net/netip"
	"strings"
	"testing"

	"golang.org/x/net/dns/dnsmessage"
	"pgregory.net/rapid"
)

const inFork = ".p-env-fork.svc.cluster.local."

// mayBeAsked is every name that may go upstream.
var mayBeAsked = map[string]netip.Addr{
	"web" + inFork: netip.MustParseAddr("10.96.0.5"), "_http._tcp.web" + inFork: netip.MustParseAddr("10.96.0.5"),
	"web-0.web" + inFork: netip.MustParseAddr("fd00::5"), "db.example.test.": netip.MustParseAddr("10.2.0.5"),
}

func newNameServer(t testing.TB) (replica, *upstream) {
	a, u := newAPI(t), newUpstream(t, mayBeAsked)
	a.environment("fork", "", routes(a.service("fork", "web", 80)))
	a.put("services/p-env-fork/out", "spec: {type: ExternalName, externalName: outside.test, selector: {app: a}}")
	a.put("endpointslices/p-env-fork/web-1", `{metadata: {labels: {kubernetes.io/service-name: web}}, endpoints: [{hostname: web-0, addresses: ["fd00::5"]}]}`)
	return a.start(Config{Resolver: u.Resolver, DatabaseHost: "DB.example.test"}), u
}

func TestPodsFindServicesAndTheDatabase(t *testing.T) {
	t.Parallel()
	r, _ := newNameServer(t)
	for _, address := range []net.Addr{r.DNSPackets.LocalAddr(), r.DNS.Addr()} {
		resolver := resolverAt(address)
		for name, want := range mayBeAsked {
			got, err := resolver.LookupHost(t.Context(), strings.ToUpper(name))
			equal(t, name, fmt.Sprint(got, err), fmt.Sprint([]netip.Addr{want}, nil))
		}
		_, records, err := resolver.LookupSRV(t.Context(), "http", "tcp", "web"+inFork)
		must(t, err)
		equal(t, "the port", *records[0], net.SRV{Target: "target.test.", Port: 80})
		_, err = resolver.LookupHost(t.Context(), "outside.test.")
		equal(t, "an outside name is not found", isNotFound(err), true)
	}
}

func question(name string, kind dnsmessage.Type) []byte {
	m := dnsmessage.Message{
		Questions: []dnsmessage.Question{{Name: dnsmessage.MustNewName(name), Type: kind, Class: dnsmessage.ClassINET}},
		Additionals: []dnsmessage.Resource{{
			Header: dnsmessage.ResourceHeader{Name: dnsmessage.MustNewName("."), Class: 1232},
			Body:   &dnsmessage.OPTResource{Options: []dnsmessage.Option{{Code: 65001, Data: []byte("data")}}},
		}},
	}
	packed, _ := m.Pack()
	return packed
}

// ask fails if anything of the question went upstream, and returns how many questions did.
func ask(t interface{ Fatalf(string, ...any) }, r replica, u *upstream, query []byte) (reply dnsmessage.Message, upstream int) {
	if packed := r.answer(context.Background(), query, maxPacket); packed != nil && (len(packed) > maxPacket || reply.Unpack(packed) != nil) {
		t.Fatalf("the reply is %q", packed)
	}
	heard := u.take()
	for _, m := range heard {
		q := m.Questions[0]
		if _, may := mayBeAsked[q.Name.String()]; !may || q.Type != dnsmessage.TypeA && q.Type != dnsmessage.TypeAAAA && q.Type != dnsmessage.TypeSRV {
			t.Fatalf("upstream was asked %v", q)
		}
		for _, extra := range m.Additionals {
			if options, ok := extra.Body.(*dnsmessage.OPTResource); !ok || len(options.Options) > 0 {
				t.Fatalf("upstream was sent %v", extra)
			}
		}
	}
	return reply, len(heard)
}

func TestNoOtherNameGoesUpstream(t *testing.T) {
	t.Parallel()
	r, u := newNameServer(t)
	if reply, asked := ask(t, r, u, question("wEb"+inFork, dnsmessage.TypeA)); asked == 0 || len(reply.Answers) != 1 || reply.Answers[0].Header.Name.String() != "wEb"+inFork {
		t.Fatalf("the control asked %d times, and got %v", asked, reply)
	}
	kinds := []dnsmessage.Type{dnsmessage.TypeA, dnsmessage.TypeAAAA, dnsmessage.TypeSRV, dnsmessage.TypePTR, dnsmessage.TypeTXT, dnsmessage.TypeCNAME, dnsmessage.TypeALL, dnsmessage.TypeAXFR}
	for _, name := range []string{
		"outside.test.", "outside.test" + inFork, "outside.test.svc.cluster.local.", "out" + inFork, "data" + inFork, "data.web" + inFork, "_data._tcp.web" + inFork, "web" + inFork + "outside.test.",
		"data.db.example.test.", "db.example.test" + inFork, "example.test.", "kubernetes.default.svc.cluster.local.", "web.p-env-gone.svc.cluster.local.", "5.0.96.10.in-addr.arpa.", ".",
		"web.p-env-for\u212a.svc.cluster.local.",
	} {
		for _, kind := range kinds {
			reply, asked := ask(t, r, u, question(name, kind))
			equal(t, fmt.Sprint(name, " ", kind), fmt.Sprint(reply.RCode, asked), fmt.Sprint(dnsmessage.RCodeNameError, 0))
		}
	}
	reply, asked := ask(t, r, u, question("db.example.test.", dnsmessage.TypeTXT))
	equal(t, "another type of a name that exists", fmt.Sprint(reply.RCode, len(reply.Answers), asked), fmt.Sprint(dnsmessage.RCodeSuccess, 0, 0))
	rapid.Check(t, func(t *rapid.T) {
		labels := rapid.SliceOfN(rapid.SampledFrom([]string{"web", "WEB", "web-0", "out", "data", "_http", "_tcp", "db", "*"}), 1, 3).Draw(t, "labels")
		end := rapid.SampledFrom([]string{inFork, ".web" + inFork, ".example.test.", ".svc.cluster.local."}).Draw(t, "end")
		ask(t, r, u, question(strings.Join(labels, ".")+end, rapid.SampledFrom(kinds).Draw(t, "type")))
	})
}

func TestADatabaseInTheClusterIsFoundByItsShortName(t *testing.T) {
	for host, want := range map[string]bool{"pg.data": true, "pg.data.svc": true, "pg.data.svc.cluster.local.": true, "pg": false, "": false} {
		equal(t, host, New(Config{DatabaseHost: host, ClusterDomain: "cluster.local"}).isDatabaseName("pg.data.svc.cluster.local"), want)
	}
}

func FuzzQuestion(f *testing.F) {
	f.Add(question("web"+inFork, dnsmessage.TypeA))
	f.Add(question("_http._tcp.web"+inFork, dnsmessage.TypeSRV)[:30])
	r, u := newNameServer(f)
	f.Fuzz(func(t *testing.T, query []byte) { ask(t, r, u, query) })
}
