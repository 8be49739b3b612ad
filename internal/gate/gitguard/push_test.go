package gitguard

import (
	"bytes"
	"compress/gzip"
	"io"
	"strings"
	"testing"
)

const own = "refs/heads/paddock/mine"

var some, none = strings.Repeat("a", 40), strings.Repeat("0", 40)

func section(packets ...string) string {
	var b []byte
	for _, packet := range packets {
		b = appendPacket(b, packet)
	}
	return string(b) + "0000"
}

func update(ref string) string { return none + " " + some + " " + ref }

func certificate(ref string) string {
	return section("push-cert\x00report-status", "certificate version 0.1\n", "\n", update(ref)+"\n", "-----BEGIN PGP SIGNATURE-----\n", "push-cert-end\n")
}

// pushes say whether each may pass.
var pushes = map[string]bool{
	"0000": true, section(update(own)+"\x00report-status") + "PACK": true, section("shallow "+some, update(own)): true, certificate(own): true,
	section(update(own)+"\x00push-options") + section("ci.skip"): true,

	section(update("refs/heads/main")): false, section(update(own), update("refs/tags/v1")): false, section(update(own + "2")): false,
	section(some + " " + none + " " + own): false, "0000" + section(update("refs/heads/main")): false, certificate("refs/heads/main"): false,
	section(update(own)+"\x00push-options") + section("merge_request.auto_merge"): false, section(update(own) + "\n" + update("refs/heads/main")): false,
	"0001": false, "": false,
}

func TestOnlyTheOwnBranchIsPushed(t *testing.T) {
	for body, passes := range pushes {
		var packed bytes.Buffer
		w := gzip.NewWriter(&packed)
		_, _ = io.WriteString(w, body)
		_ = w.Close()
		for coding, sent := range map[string]string{"": body, "gzip": packed.String()} {
			if c, _, err := ReadPush(strings.NewReader(sent), coding); (err == nil && c.Objection(own) == "") != passes {
				t.Errorf("%q in %q: %+v, %v", body, coding, c, err)
			}
		}
	}
}

func FuzzReadPush(f *testing.F) {
	for body := range pushes {
		f.Add([]byte(body))
	}
	f.Fuzz(func(t *testing.T, body []byte) {
		c, whole, err := ReadPush(bytes.NewReader(body), "")
		if again, _ := io.ReadAll(whole); !bytes.Equal(again, body) {
			t.Fatal("it would pass on another body than it read")
		} else if err != nil || c.Objection(own) != "" {
			return
		}
		packets, _ := readSection(bytes.NewReader(body))
		for _, packet := range packets {
			command, _, _ := strings.Cut(packet, "\x00")
			if u, ok := parseUpdate(command); ok && u.Ref != own {
				t.Errorf("%+v passes", u)
			}
		}
	})
}
