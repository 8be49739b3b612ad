package gate

import (
	"errors"
	"fmt"
	"net"
	"net/http"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"testing/synctest"
	"time"

	"github.com/paddock-sandbox/paddock/internal/egress"
	"github.com/paddock-sandbox/paddock/internal/testenv"
)

func (w *world) wantDenied(address string) {
	w.t.Helper()
	if _, err := w.Dial(w.t.Context(), target(address)); !errors.Is(err, ErrDenied) {
		w.t.Errorf("Dial(%s) = %v; want a denial", address, err)
	}
}

func (w *world) wantDials(want ...string) {
	w.t.Helper()
	if _, dials := w.seen(); !slices.Equal(dials, want) {
		w.t.Errorf("dialled %q; want %q", dials, want)
	}
}

func TestWhatIsNotAllowedIsNeverLookedUp(t *testing.T) {
	w := newWorld(t, "a.test", "short:22")
	w.NoteLookup("b.test")
	w.wantDenied("b.test:443")
	w.wantDenied("b.test:443")
	w.wantDenied("a.test:22")
	w.wantDenied(publicIP + ":443")
	w.wantDials()
	w.pair("a.test:443")
	w.pair("short:22")
	if lookups, _ := w.seen(); !slices.Equal(lookups, []string{"a.test.", "short"}) {
		t.Errorf("looked up %q", lookups)
	}
	if b := w.Blocked(); len(b) != 3 || b[0].Host != "b.test" || b[0].Port != 443 || b[0].Count != 2 || b[1].Fix != "a.test:22" {
		t.Errorf("blocked %+v", b)
	}
}

func TestOnlyPublicAddressesAreReachedWithoutTheirOwnRule(t *testing.T) {
	for _, text := range strings.Fields(`127.0.0.1 127.9.9.9 ::1 ::ffff:127.0.0.1 0.0.0.0 :: 10.0.0.1 172.16.0.1 192.168.1.1 100.64.0.1 fd00::1 169.254.1.1 fe80::1%eth0
		169.254.169.254 ::ffff:169.254.169.254 64:ff9b::a9fe:a9fe 2002:7f00:1:: fd00:ec2::254 168.63.129.16 224.0.0.1 ::ffff:` + ownIP + " " + ownIP) {
		w := newWorld(t, "*")
		w.answer("a.test", text)
		w.wantDenied("a.test:443")
		w.wantDenied(net.JoinHostPort(text, "443"))
		w.wantDials()
	}
	w := newWorld(t, "*", "10.0.0.1:443", "169.254.0.0/16:443")
	w.answer("a.test", "10.0.0.1")
	w.answer("b.test", "169.254.169.254")
	w.listen("10.0.0.1:443")
	w.open("a.test:443")
	w.pair("c.test:443")
	w.wantDenied("b.test:443")
	w.wantDials("10.0.0.1:443", publicIP+":443")
}

func TestRebinding(t *testing.T) {
	w := newWorld(t, "a.test")
	w.pair("a.test:443")
	w.answer("a.test", "10.0.0.1")
	w.wantDenied("a.test:443")
	w.logged(`"rule":"address"`, "10.0.0.1")
	w.answer("a.test", "127.0.0.1 169.254.169.254 93.184.216.1 "+publicIP+" 10.0.0.1")
	w.open("a.test:443")
	w.wantDials(publicIP+":443", "93.184.216.1:443", publicIP+":443")
}

func TestARedirectIsDecidedAnew(t *testing.T) {
	w := newWorld(t, "*")
	w.answer("inner.test", "192.168.0.1")
	w.serve(":80", nil, func(rw http.ResponseWriter, r *http.Request) {
		if to := r.URL.Query().Get("to"); to != "" {
			rw.Header().Set("Connection", "close")
			http.Redirect(rw, r, "http://"+to, http.StatusFound)
		}
	})
	c := w.client(1, publicCA)
	for _, to := range []string{"169.254.169.254", "metadata.google.internal", "inner.test", "[::1]", egress.HostName} {
		if r := w.fetch(c, "GET http://a.test/?to="+to); !errors.Is(r.err, ErrDenied) {
			t.Errorf("a redirect to %s gave %+v", to, r)
		}
	}
	w.fetch(c, "GET http://a.test/?to=b.test").want(t, 200)
	w.wantDials(slices.Repeat([]string{publicIP + ":80"}, 7)...)
}

func TestFallingBack(t *testing.T) {
	w := newWorld(t, "a.test", egress.HostName+":81")
	w.answer("a.test", "2606:2800::1 2606:2800::2 "+publicIP)
	w.route("[2606:2800::1]:443", blackHole)
	w.pair("a.test:443")
	w.logged(`"address":"` + publicIP)

	w = newWorld(t, egress.HostName+":81")
	w.listen("[::1]:81")
	w.open(egress.HostName + ":81")
	w.wantDials("127.0.0.1:81", "[::1]:81")
}

func TestAFailureIsNoDenial(t *testing.T) {
	w := newWorld(t, "*")
	if _, err := w.Dial(t.Context(), target("a.test:443")); !errors.Is(err, syscall.ECONNREFUSED) || errors.Is(err, ErrDenied) {
		t.Error(err)
	}
	w.answer("b.test", "")
	if _, err := w.Dial(t.Context(), target("b.test:443")); err == nil || errors.Is(err, ErrDenied) {
		t.Error(err)
	}
	w.logged(`"allowed":true`, "refused")
	if w.logged(`"allowed":true`, "no such host"); len(w.Blocked()) > 0 {
		t.Error(w.Blocked())
	}
}

func TestTheLimitOnConnections(t *testing.T) {
	w := newWorld(t, "a.test")
	w.route(publicIP+":80", blackHole)
	w.listen(":443")
	waiting := must(w.Dial(t.Context(), target("a.test:443")))
	for range MaxConnections - 1 {
		w.serving.Go(func() { _, _ = w.Dial(t.Context(), target("a.test:80")) }) // it fails when the test ends
	}
	testenv.Eventually(t, "all are dialling", func() bool { _, dials := w.seen(); return len(dials) == MaxConnections })
	w.wantDenied("a.test:443")
	w.logged(`"rule":"limit"`)
	waiting.Abandon()
	w.open("a.test:443")
}

func TestSetEndsWhatIsNoLongerAllowed(t *testing.T) {
	before := []string{"a.test:7", "b.test:7"}
	pinned := allow(before...)
	pinned.Policy.Hosts = map[string]netip.Addr{"a.test": netip.MustParseAddr("10.0.0.1")}
	for name, c := range map[string]struct {
		first string
		after Rules
	}{
		"revoked":        {"\x00", allow("b.test:7")},
		"pinned":         {"\x00", pinned},
		"inspected":      {"\x00", allow("GET a.test:7/*", "b.test:7")},
		"undecided":      {"G", allow("GET a.test:7/*", "b.test:7")},
		"given a secret": {string(helloFor("a.test")), allow(before...).withSecret("a.test")},
		"plain HTTP":     {"GET / HTTP/1.1\r\nHost: a.test\r\n\r\n", allow("GET a.test:7/*", "b.test:7")},
	} {
		t.Run(name, func(t *testing.T) {
			w := newWorld(t, before...)
			client, server := w.pair("a.test:7")
			other, otherServer := w.pair("b.test:7")
			say(t, client, c.first)
			hear(t, server, c.first)
			if w.Set(c.after); w.Log().Decisions[0].Open {
				t.Error("it is open after Set")
			}
			hearReset(t, client)
			hearReset(t, server)
			w.logged("a.test", "the rules changed")
			say(t, other, "\x00")
			hear(t, otherServer, "\x00")
		})
	}
}

func TestSetChecksAddressesAndDials(t *testing.T) {
	w := newWorld(t, "a.test", "10.0.0.1:443", "b.test")
	w.answer("a.test", "10.0.0.1")
	w.listen("10.0.0.1:443")
	client := w.open("a.test:443")
	unserved := must(w.Dial(t.Context(), target("a.test:443")))
	w.route(publicIP+":443", blackHole)
	w.serving.Go(func() { w.wantDenied("b.test:443") })
	testenv.Eventually(t, "it dials", func() bool { _, dials := w.seen(); return len(dials) == 3 })
	w.Set(allow("a.test"))
	hearReset(t, client)
	w.serving.Wait()

	l := listen(t)
	late := patient(t, must(net.DialTCP("tcp", nil, l.Addr().(*net.TCPAddr))))
	unserved.Serve(socket{must(l.Accept()).(*net.TCPConn)})
	hearReset(t, late)
}

func TestSSHOutlastsASecretForItsHost(t *testing.T) {
	w := newWorld(t)
	rules := allow("a.test:22").withSecret("a.test")
	w.Set(rules)
	client, server := w.pair("a.test:22")
	say(t, server, "SSH-2.0-server\r\n")
	hear(t, client, "SSH-2.0-server\r\n")
	say(t, client, "SSH-2.0-client\r\n")
	hear(t, server, "SSH-2.0-client\r\n")
	w.Set(rules)
	say(t, client, "more")
	hear(t, server, "more")
}

func TestEndAllAndClose(t *testing.T) {
	w := newWorld(t, "a.test")
	client, server := w.pair("a.test:443")
	w.EndAll("it was paused")
	hearReset(t, client)
	hearReset(t, server)
	w.logged("it was paused")
	w.pair("a.test:443")
	w.Close()
	w.wantDenied("a.test:443")

	dir := filepath.Join(t.TempDir(), "egress")
	g := New(&Outside{}, dir)
	g.NoteDropped("udp", target("a.test:443"))
	g.NoteLookup("b.test")
	g.Close()
	if b := New(&Outside{}, dir).Blocked(); len(b) != 2 || !strings.Contains(b[0].Reason, "only TCP") || b[1].Fix != "b.test" {
		t.Errorf("a later gate has %+v", b)
	}
	if err := os.RemoveAll(dir); err != nil {
		t.Fatal(err)
	}
	g.NoteDropped("icmp", target("a.test:0"))
	g.EndAll("")
	if _, err := os.Stat(dir); err == nil || len(g.Log().Decisions) != 3 {
		t.Errorf("after Close: %v, %+v", err, g.Log())
	}
}

func TestLookupsThatLeadNowhereAreLogged(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		w := newWorld(t, "known.test:22")
		for _, name := range []string{"known.test", "first.test", "first.test", "followed.test"} {
			w.NoteLookup(name)
		}
		time.Sleep(lookupWait / 2) // on the bubble's clock
		w.wantDenied("followed.test:443")
		w.NoteLookup("second.test")
		for _, want := range []string{"followed.test:443 first.test:0 ", "followed.test:443 first.test:0 second.test:0 "} {
			time.Sleep(lookupWait / 2)
			synctest.Wait()
			var got string
			for _, d := range w.journal.Log().Decisions {
				got += fmt.Sprintf("%s:%d ", d.Host, d.Port)
			}
			if got != want {
				t.Errorf("logged %q; want %q", got, want)
			}
		}
		for i := range 3 * maxLookups {
			w.NoteLookup(fmt.Sprint(i, ".test"))
		}
		if lookups, _ := w.seen(); len(w.Gate.lookups) != maxLookups || len(w.Log().Decisions) != 3+3*maxLookups || len(lookups) > 0 {
			t.Errorf("%d are logged, and %q were resolved", len(w.Log().Decisions), lookups)
		}
	})
}

func TestOwnAddressesFailSafe(t *testing.T) {
	if own := OwnAddresses()(); !slices.Contains(own, netip.MustParseAddr("127.0.0.1")) {
		t.Errorf("the host has %v", own)
	}
	w := newWorld(t, "*")
	failure := errors.New("no netlink")
	w.outside.Own = cachedAddresses(func() ([]net.Addr, error) { return nil, failure })
	w.wantDenied("a.test:443")
	failure = nil
	w.pair("a.test:443")
}
