package dockerfile

import (
	"bytes"
	"context"
	"encoding/json"
	"errors"
	"reflect"
	"runtime"
	"strings"
	"sync"
	"testing"

	"golang.org/x/text/encoding/unicode"

	"github.com/paddock-sandbox/paddock/internal/sandbox"
	"github.com/paddock-sandbox/paddock/internal/testenv/registry"
)

const configured = `# syntax=docker.io/docker/dockerfile:1.7
FROM --platform=$BUILDPLATFORM scratch AS base
ENV A=1 B="two words"
ENV A=${A}1 C=$A
LABEL k=$B
CMD ["base"]

from base
maintainer me
ARG P="80 53/UDP"
EXPOSE $P 8000-8001 \
  # a comment
  127.0.0.1:1:2
VOLUME /v
STOPSIGNAL SIGRTMIN+3
SHELL ["bash", "-ec"]
ENTRYPOINT run it
HEALTHCHECK --interval=1s CMD ["ok"]
USER 5:6
WORKDIR /w
COPY <<E f
line
E
ONBUILD ENV T=1
`

func TestConfiguration(t *testing.T) {
	r := newRig(t, nil)
	img := r.build(configured)
	got, _ := json.Marshal(img.Config.Config)
	want := `{"User":"5:6","ExposedPorts":{"2/tcp":{},"53/udp":{},"80/tcp":{},"8000/tcp":{},"8001/tcp":{}},` +
		`"Env":["PATH=` + defaultPath + `","A=11","B=two words","C=1"],"Entrypoint":["bash","-ec","run it"],"Volumes":{"/v":{}},"WorkingDir":"/w",` +
		`"Labels":{"k":"two words"},"StopSignal":"SIGRTMIN+3","Healthcheck":{"Test":["CMD","ok"],"Interval":1000000000},"OnBuild":["ENV T=1"],"Shell":["bash","-ec"]}`
	if string(got) != want {
		t.Errorf("got  %s\nwant %s", got, want)
	}
	crlf := strings.ReplaceAll(configured, "\n", "\r\n")
	wide, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(crlf)
	for _, text := range []string{"\ufeff" + crlf, wide, strings.ReplaceAll(configured, "\n", "\r"), strings.TrimSpace(configured)} {
		if other := r.build(text); other.ID != img.ID {
			t.Errorf("%.20q gave another image", text)
		}
	}
}

func TestArgumentsAndStages(t *testing.T) {
	r := newRig(t, nil)
	const text = `ARG BASE=one G=global
FROM scratch AS One
ARG KEPT=k
FROM absent.invalid/image AS unneeded
RUN never
FROM $BASE AS two
RUN first $G
ARG G TARGETARCH GIVEN=${NONE:?} UNSET
ENV GIVEN=env
RUN --network=none ["second"]
FROM unneeded`
	img, err := r.tryBuild(Build{Inline: []byte(text), Target: "TWO", Args: variablesOf([]string{"GIVEN=x", "http_proxy=p", "TYPO=1"})})
	must(t, err)
	want := map[string]string{"PATH": defaultPath, "KEPT": "k", "http_proxy": "p", "HTTP_PROXY": "p"}
	if len(r.jobs) != 2 || !reflect.DeepEqual(r.jobs[0].Env, want) || !reflect.DeepEqual(r.jobs[0].Argv, []string{"/bin/sh", "-c", "first $G"}) || r.jobs[0].NoNetwork {
		t.Fatalf("the jobs were %+v", r.jobs)
	}
	want["G"], want["TARGETARCH"], want["GIVEN"] = "global", runtime.GOARCH, "env"
	if second := r.jobs[1]; !reflect.DeepEqual(second.Env, want) || !second.NoNetwork || len(second.Argv) != 1 {
		t.Errorf("the second job was %+v", second)
	}
	if len(img.Config.Config.Env) != 2 || len(r.notices) != 1 || !strings.Contains(r.notices[0], "TYPO") {
		t.Errorf("the image has %q, and the notices are %q", img.Config.Config.Env, r.notices)
	}
}

func TestOnbuildAndImages(t *testing.T) {
	r := newRig(t, map[string]string{"a": "a"})
	r.name("local/tools", "FROM scratch\nCOPY a /tool")
	r.name("local/base", "FROM scratch\nONBUILD COPY a /got\nONBUILD COPY <<E /doc\nd\nE")
	img := r.build("FROM local/base\nCOPY --from=local/tools /tool /")
	if r.expect(img, "doc=d| got=a tool=a"); len(img.Config.Config.OnBuild) > 0 {
		t.Errorf("the triggers were passed on: %q", img.Config.Config.OnBuild)
	}
	r.name("local/bad", "FROM scratch\nONBUILD RUN --network=host x")
	_, err := r.try("\nFROM local/bad")
	expectError(t, err, sandbox.Refused, "Dockerfile:2:1: ONBUILD RUN", "--network=host")
}

func TestMistakesSayWhere(t *testing.T) {
	r := newRig(t, map[string]string{"a": "a", "d/a/x": "x", "odd/.wh.x": ""})
	const from = "FROM scratch\n"
	for _, c := range []struct {
		text  string
		code  sandbox.Code
		parts []string
	}{
		{"", sandbox.Invalid, []string{"Dockerfile", "no instructions"}},
		{"ARG A", sandbox.Invalid, []string{"no FROM"}},
		{from + "  RUM x", sandbox.Invalid, []string{"Dockerfile:2:3: unknown instruction: RUM"}},
		{from + "RUN <<E\nx", sandbox.Invalid, []string{"Dockerfile:2:1", "alone on a line"}},
		{from + "COPY --what a /", sandbox.Invalid, []string{"Dockerfile:2:1", "what"}},
		{from + "\nCOPY b /", sandbox.Invalid, []string{"Dockerfile:3:1: COPY b /: ", `"b" is not in the build context`}},
		{from + "COPY --parents d/b /", sandbox.Invalid, []string{"not in the build context"}},
		{from + "COPY a /a\nCOPY d /", sandbox.Invalid, []string{"Dockerfile:3:1", `"/a" is a file`}},
		{from + "COPY d /\nCOPY . /", sandbox.Invalid, []string{`"/a" is a directory`}},
		{from + "COPY odd /", sandbox.Invalid, []string{".wh."}},
		{from + "COPY --chown=nobody a /", sandbox.Invalid, []string{"nobody"}},
		{from + "COPY --chmod=999 a /", sandbox.Invalid, []string{"not a mode"}},
		{from + "COPY --from=later a /\nFROM scratch AS later\nCOPY --from=0 a /", sandbox.Invalid, []string{"Dockerfile:2:1", "not an earlier stage"}},
		{from + from + "COPY --from=0 a /", sandbox.Invalid, []string{"not in that stage"}},
		{from + "COPY --from=$X a /", sandbox.Invalid, []string{"takes no variables"}},
		{from + "ADD --checksum=sha256:0 a /", sandbox.Invalid, []string{"one URL"}},
		{from + "ENV A=${B:?needed}", sandbox.Invalid, []string{"B: needed"}},
		{from + "EXPOSE 70000", sandbox.Invalid, []string{"not a port"}},
		{from + "STOPSIGNAL SIGWHAT", sandbox.Invalid, []string{"not a signal"}},
		{from + "RUN []", sandbox.Invalid, []string{"no command"}},
		{from + "RUN --mount=type=cache,target=/proc/x x", sandbox.Invalid, []string{"nothing can be mounted"}},
		{from + "RUN --mount=type=cache x", sandbox.Invalid, []string{"no target"}},
		{"FROM $NONE", sandbox.Invalid, []string{"Dockerfile:1:1", "comes to nothing"}},
		{"FROM --platform=linux/mips scratch", sandbox.Unsupported, []string{"linux/mips", platform}},
		{"# syntax=example.invalid/front\n" + from, sandbox.Unsupported, []string{"Dockerfile:1:1", "example.invalid/front"}},
		{from + "RUN slow\nADD git@example.invalid:a/b.git /", sandbox.Unsupported, []string{"git clone"}},
		{from + "RUN --mount=type=secret,id=a,required x", sandbox.Unsupported, []string{"secret"}},
		{from + "RUN --mount=type=ssh,required=true x", sandbox.Unsupported, []string{"ssh"}},
		{from + "RUN slow\nRUN --security=insecure x", sandbox.Refused, []string{"--security=insecure"}},
		{from + "RUN --device=a/b=c x", sandbox.Refused, []string{"--device"}},
		{from + strings.Repeat("USER a\n", maxInstructions), sandbox.Invalid, []string{"instructions"}},
		{from + "ENV A=aaaaaaaa\n" + strings.Repeat("ENV A=$A$A\n", 40), sandbox.Invalid, []string{"more than 131072 bytes"}},
		{from + "ENV A=" + strings.Repeat("a", 60000) + "\nLABEL a=" + strings.Repeat("$A", 30000), sandbox.Invalid, []string{"16 MiB"}},
		{from + "ENV A=" + strings.Repeat("a", 60000) + "\nLABEL a=${A##" + strings.Repeat("*a", 9000) + "b}", sandbox.Invalid, []string{"too long to match"}},
		{from + "ENV A=" + strings.Repeat("a", 60000) + strings.Repeat("\nLABEL a=${A:+}", 300), sandbox.Invalid, []string{"16 MiB"}},
		{"FROM scratch AS a\nLABEL a=" + strings.Repeat("a", 60000) + strings.Repeat("\nFROM a AS a", 300), sandbox.Invalid, []string{"inherit"}},
		{from + "ENV A=" + strings.Repeat("a", 999) + "\nLABEL a=${A//?/${A//?/${A//?/$A}}}", sandbox.Invalid, []string{"16 MiB"}},
	} {
		_, err := r.try(c.text)
		if expectError(t, err, c.code, c.parts...); len(r.jobs) > 0 {
			t.Errorf("%.80q ran a command first", c.text)
		}
	}
	_, err := r.tryBuild(Build{Inline: []byte("FROM scratch AS one"), Target: "two"})
	expectError(t, err, sandbox.Invalid, `no stage "two"`, "(one)")
	_, err = r.tryBuild(Build{Dockerfile: "none"})
	expectError(t, err, sandbox.Invalid, `"none" does not exist`)
}

func TestAnErrorKeepsItsRegistry(t *testing.T) {
	err := at("outer", at("here", &sandbox.Error{Code: sandbox.Refused, Message: "no", Registry: "r"}))
	if told, _ := errors.AsType[*sandbox.Error](err); told == nil || *told != (sandbox.Error{Code: sandbox.Refused, Message: "here: no", Registry: "r"}) {
		t.Errorf("got %#v", told)
	}
}

func TestStepCache(t *testing.T) {
	r := newRig(t, map[string]string{"a": "1", "b": "1", "unused": "1"})
	const text = "FROM scratch\nCOPY a /\nRUN one\nARG V\nRUN two\nCOPY b /\nRUN three\n"
	expect := func(why, want, text string, args ...string) string {
		t.Helper()
		img := r.build(text, args...)
		var ran []string
		for _, job := range r.jobs {
			ran = append(ran, job.Argv[2])
		}
		if got := strings.Join(ran, " "); got != want || r.ran != (want != "") {
			t.Errorf("%s: ran %q (%v), want %q", why, got, r.ran, want)
		}
		return img.ID
	}
	first := expect("at first", "one two three", text)
	r.write("unused", "2")
	r.write("a", "1")
	if expect("the same", "", text, "HTTPS_PROXY=p") != first {
		t.Error("the image changed")
	}
	expect("a label", "", strings.Replace(text, "ARG", "LABEL a=b\nARG", 1))
	expect("an argument", "two three", text, "V=1")
	expect("a command that leaves no file", "other two three", strings.Replace(text, "one", "other", 1))
	r.write("b", "2")
	expect("a file", "three", text)
	r.adjust = func(b *Builder) { b.Salt = "other rules" }
	expect("the salt", "one two three", text)
	r.adjust = func(b *Builder) { b.Fresh = true }
	expect("fresh", "one two three", text)
	r.adjust = func(b *Builder) { b.Lease = r.store.Lease("another") }
	expect("another project", "one two three", text)

	r.adjust, r.inside = nil, func(Job) ([]member, error) { return nil, sandbox.Errorf(sandbox.Invalid, "status 3") }
	_, err := r.try(text + "RUN four")
	expectError(t, err, sandbox.Invalid, "Dockerfile:8:1: RUN four: status 3")
	r.inside = nil
	expect("after a failure", "four", text+"RUN four")

	b := r.builder()
	if _, err := b.Dockerfile(t.Context(), Build{Files: r.files(), Inline: []byte(text + "RUN four")}); err != nil || b.trees != nil || b.disk != nil {
		t.Errorf("a cached build read layers: %v", err)
	}
}

func TestConcurrentBuildsTakeEachStepOnce(t *testing.T) {
	r := newRig(t, map[string]string{"a": "a"})
	r.inside = func(job Job) ([]member, error) { return []member{regular(job.Argv[2], "")}, nil }
	var ids [8]string
	var group sync.WaitGroup
	files, shared := r.files(), r.builder()
	for i := range ids {
		b := shared
		if i%2 == 0 {
			b = r.builder()
		}
		group.Go(func() {
			img, err := b.Dockerfile(t.Context(), Build{Files: files, Inline: []byte("FROM scratch\nWORKDIR /w\nRUN one\nCOPY a .\nRUN two")})
			if ids[i] = img.ID; err != nil {
				t.Error(err)
			}
		})
	}
	if group.Wait(); len(r.jobs) != 2 || strings.Count(strings.Join(ids[:], " "), ids[0]) != len(ids) {
		t.Errorf("%d commands made %q", len(r.jobs), ids)
	}
}

func TestRealmsThatRaceForAStepEndWithOneLayer(t *testing.T) {
	r := newRig(t, nil)
	build := func(b *Builder) string {
		img, err := b.Dockerfile(t.Context(), Build{Files: r.files(), Inline: []byte("FROM scratch\nRUN one")})
		if err != nil {
			t.Fatal(err)
		}
		return img.ID
	}
	slow, quick := r.builder(), r.builder()
	var first string
	r.inside = func(Job) ([]member, error) { return []member{regular("quick", "")}, nil }
	slow.Realm, slow.Sandbox = "another", func(_ context.Context, job Job) error {
		first = build(quick)
		return job.Changes(bytes.NewReader(registry.Tar(t, registry.File{Name: "slow"})))
	}
	if second, later := build(slow), build(r.builder()); second != first || later != first {
		t.Errorf("the builds made %s, %s and %s", first, second, later)
	}
}
