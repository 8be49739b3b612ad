package gitguard

import (
	"bytes"
	"compress/gzip"
	"io"
	"regexp"
	"strconv"
	"strings"
	"testing"
)

func TestClassify(t *testing.T) {
	object := strings.Repeat("a", 64)
	for line, want := range map[string]Call{
		"GET /acme/app/info/refs?service=git-upload-pack":           Fetch,
		"GET /acme/app.git/info/refs?service=git-receive-pack":      Fetch,
		"POST /acme/app.git/git-upload-pack":                        Fetch,
		"POST /acme/app/git-receive-pack":                           Push,
		"POST /acme/app.git/info/lfs/objects/batch":                 LFS,
		"POST /acme/app.git/info/lfs/locks/verify":                  LFS,
		"PUT /acme/app.git/info/lfs/objects/" + object + "/12":      LFS,
		"DELETE /acme/app.git/info/lfs/objects/" + object:           None,
		"GET /acme/app.git/info/lfs/objects/" + object + "/../../x": None,
		"POST /acme/app.git/info/lfs/locks/1/unlock":                None,
		"POST /acme/app.git/git-upload-pack?service=x":              None,
		"POST /acme/app.git/git-upload-pack/../git-receive-pack":    None,
		"POST /acme/app.git/git-receive%2dpack":                     None,
		"POST /acme/app2.git/git-upload-pack":                       None,
		"POST /acme/app.wiki.git/git-upload-pack":                   None,
		"PUT /acme/app.git/refs/heads/main":                         None,
		"GET /acme/app":                                             None,
	} {
		if method, target, _ := strings.Cut(line, " "); Classify("acme/app", method, target) != want {
			t.Errorf("%s is not %d", line, want)
		}
	}
}

const (
	branch = "refs/heads/paddock/mine"
	zero   = "0000000000000000000000000000000000000000"
	id     = "1234567890abcdef1234567890abcdef12345678"
	mine   = zero + " " + id + " " + branch
	other  = zero + " " + id + " refs/heads/main"
	long   = id + "123456789012345678901234"
)

func section(packets ...string) string {
	var b []byte
	for _, packet := range packets {
		b = appendPacket(b, packet)
	}
	return string(b) + "0000"
}

func certificate(commands ...string) string {
	lines := append([]string{"push-cert\x00report-status", "certificate version 0.1\n", "pusher me\n", "nonce 1\n", "\n"}, commands...)
	return section(append(lines, "-----BEGIN PGP SIGNATURE-----\n", "\n", "abc\n", "-----END PGP SIGNATURE-----\n", "push-cert-end\n")...)
}

// pushes map a body to a part of what is wrong with it.
var pushes = map[string]string{
	"0000": "",
	section(mine+"\x00 report-status side-band-64k") + "PACK":              "",
	section("shallow "+id+"\n", mine+"\n"):                                 "",
	section(long + " " + long + " " + branch + "\x00object-format=sha256"): "",
	section(mine+"\x00push-options") + section("ci.skip") + "PACK":         "",
	certificate(mine + "\n"):                                               "",
	section(other):                                                         "only to",
	section(mine+"\x00report-status", other):                               "only to",
	section(mine + "/x"):                                                   "only to",
	certificate(mine+"\n", other+"\n"):                                     "only to",
	section(id + " " + zero + " " + branch):                                "delete",
	section(long + " " + strings.Repeat("0", 64) + " " + branch):           "delete",
	section(mine+"\x00push-options") + section("merge_request.auto_merge"): "push option",
	"0000" + section(other):                                                "malformed",
	"0001" + section(other):                                                "malformed",
	"0004" + section(other):                                                "malformed",
	strings.TrimSuffix(section(mine), "0000"):                              "malformed",
	section(mine + "\n" + other):                                           "malformed",
	section(mine + "\x00\n" + other):                                       "malformed",
	section(mine, "push-cert", "\n", other+"\n"):                           "malformed",
	certificate(mine+"\n", "-----BEGIN PGP SIGNATURE-----\n", other+"\n"):  "malformed",
	certificate(mine, "x\n"):                                               "malformed",
	strings.TrimSuffix(certificate(mine+"\n"), "0000") + section(other):    "malformed",
}

func judge(t *testing.T, body, encoding string) string {
	c, whole, err := ReadPush(strings.NewReader(body), encoding)
	if again, _ := io.ReadAll(whole); string(again) != body {
		t.Errorf("%.200q was changed", body)
	}
	if err != nil {
		return err.Error()
	}
	return c.Objection(branch)
}

func zip(text string) string {
	var b bytes.Buffer
	z := gzip.NewWriter(&b)
	_, _ = io.WriteString(z, text)
	_ = z.Close()
	return b.String()
}

func TestPushes(t *testing.T) {
	endless := strings.Repeat(string(appendPacket(nil, mine)), maxCommandBytes/len(mine)) + "0000"
	for _, table := range []map[string]string{pushes, {endless: "too many"}} {
		for body, want := range table {
			for encoding, sent := range map[string]string{"": body, "gzip": zip(body)} {
				if got := judge(t, sent, encoding); !strings.Contains(got, want) || (got == "") != (want == "") {
					t.Errorf("%.300q in %q: %q; want %q", body, encoding, got, want)
				}
			}
		}
	}
	if judge(t, section(mine), "br") == "" || judge(t, section(mine), "gzip") == "" {
		t.Error("a body in another encoding passed")
	}
	if (Commands{Updates: []Update{{zero, id, branch}}}).Objection("") == "" {
		t.Error("a sandbox without a branch may push")
	}
}

func TestReport(t *testing.T) {
	plain := section("unpack ok\n", "ng refs/heads/main no\n")
	for capabilities, want := range map[string]string{"": "", "report-status": plain, "report-status-v2 side-band-64k": section("\x01" + plain)} {
		if c, _, _ := ReadPush(strings.NewReader(section(other+"\x00"+capabilities)), ""); string(c.Report("no")) != want {
			t.Errorf("with %q: %q", capabilities, c.Report("no"))
		}
	}
}

// FuzzReadPush looks in a push that passes for a command that a careless server would act on.
func FuzzReadPush(f *testing.F) {
	for body := range pushes {
		f.Add(body)
	}
	command := regexp.MustCompile(`(?m)^[[:xdigit:]]{40,64} ([[:xdigit:]]{40,64}) ([^\x00\n]*)`)
	f.Fuzz(func(t *testing.T, body string) {
		if judge(t, body, "") != "" {
			return
		}
		for !strings.HasPrefix(body, "0000") {
			size, _ := strconv.ParseUint(body[:4], 16, 16)
			for _, found := range command.FindAllStringSubmatch(body[4:size], -1) {
				if found[2] != branch || strings.Trim(found[1], "0") == "" {
					t.Errorf("%q passed", found[0])
				}
			}
			body = body[size:]
		}
	})
}
