package pod

import (
	"errors"
	"io"
	"net"
	"net/netip"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/paddock-sandbox/paddock/internal/link"
)

func identity(t *testing.T) Identity {
	id, err := NewIdentity(NewSeed())
	if err != nil {
		t.Fatal(err)
	}
	return id
}

func listening(t *testing.T) (net.Listener, netip.AddrPort) {
	l, err := new(net.ListenConfig).Listen(t.Context(), "tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(func() { l.Close() })
	return l, netip.MustParseAddrPort(l.Addr().String())
}

func TestEachEndTakesOnlyTheKeyThatItPinned(t *testing.T) {
	daemon, agent, stranger := identity(t), identity(t), identity(t)
	l, at := listening(t)
	go agent.Accept(l, daemon.Key, func(line link.Line, c net.Conn) { //nolint:errcheck // It ends with the listener.
		defer c.Close()
		_, _ = c.Write([]byte{'0' + byte(line)})
	})
	ring := func(as Identity, peer Key) (string, error) {
		raw, err := new(net.Dialer).DialContext(t.Context(), "tcp", at.String())
		if err != nil {
			t.Fatal(err)
		}
		c, err := as.Ring(t.Context(), raw, peer, link.ForWire)
		if err != nil {
			return "", err
		}
		defer c.Close()
		said, _ := io.ReadAll(c)
		return string(said), nil
	}
	if said, err := ring(daemon, agent.Key); said != "1" || err != nil {
		t.Errorf("the daemon: got %q, %v", said, err)
	}
	if _, err := ring(daemon, stranger.Key); !errors.Is(err, ErrStranger) {
		t.Errorf("another pod at the address: got %v", err)
	}
	if _, err := ring(stranger, agent.Key); err == nil {
		t.Error("a stranger was let in")
	}
	stranger.certificate.Certificate = daemon.certificate.Certificate
	if _, err := ring(stranger, agent.Key); err == nil {
		t.Error("a stranger with the daemon's certificate was let in")
	}
}

func FuzzReadKey(f *testing.F) {
	key := strings.Repeat("ab", 32)
	for _, log := range []string{announcement + key + "\n", "forged\n" + announcement + key + "\n", announcement + "ab\n", ""} {
		f.Add(log)
	}
	f.Fuzz(func(t *testing.T, log string) {
		got, err := ReadKey(strings.NewReader(log))
		first, _, _ := strings.Cut(log, "\n")
		if first == announcement+key && got != Key(key) || err == nil && (len(got) != len(key) || !strings.Contains(strings.ToLower(first), string(got))) {
			t.Fatalf("got %q, %v", got, err)
		}
	})
}

func TestTryTellsWhatListens(t *testing.T) {
	_, open := listening(t)
	l, closed := listening(t)
	l.Close()
	if reached, err := tryAll([]netip.AddrPort{closed, open}); err != nil || !slices.Equal(reached, []netip.AddrPort{open}) {
		t.Errorf("got %v, %v; want only %v", reached, err, open)
	}
}

func TestMeasureReadsEitherVersionOfCgroups(t *testing.T) {
	for version, files := range map[int]map[string]string{
		2: {"memory.current": "900\n", "memory.stat": "anon 1\ninactive_file 200\n", "cpu.stat": "usage_usec 3000000\n"},
		1: {"memory/memory.usage_in_bytes": "900\n", "memory/memory.stat": "inactive_file 1\ntotal_inactive_file 200\n", "cpuacct/cpuacct.usage": "3000000000\n"},
	} {
		root := t.TempDir()
		for name, text := range files {
			name = filepath.Join(root, name)
			if err := errors.Join(os.MkdirAll(filepath.Dir(name), 0o755), os.WriteFile(name, []byte(text), 0o644)); err != nil {
				t.Fatal(err)
			}
		}
		if cpu, memory, err := measure(root); cpu != 3*time.Second || memory != 700 || err != nil {
			t.Errorf("version %d: got %v, %d, %v", version, cpu, memory, err)
		}
	}
	if _, _, err := measure(t.TempDir()); err == nil {
		t.Error("with no cgroup, something was measured")
	}
}

func TestNoLinkIsLeftOnTheWayToAMountPoint(t *testing.T) {
	volume := t.TempDir()
	at := func(name string) string { return filepath.Join(volume, name) }
	if err := errors.Join(os.Mkdir(at("shut"), 0o755), os.WriteFile(at("file"), nil, 0o644), os.Symlink("..", at("shut/last")),
		os.Symlink("shut", at("first")), os.Symlink("shut", at("aside")), os.Chmod(at("shut"), 0)); err != nil {
		t.Fatal(err)
	}
	for _, name := range []string{"shut/last", "first/more", "file/more", "absent/more"} {
		if err := clearWay(volume, name); err != nil {
			t.Error(err)
		}
	}
	for name, stays := range map[string]bool{"shut/last": false, "first": false, "shut": true, "file": true, "aside": true} {
		if _, err := os.Lstat(at(name)); (err == nil) != stays {
			t.Errorf("%s: got %v", name, err)
		}
	}
}
