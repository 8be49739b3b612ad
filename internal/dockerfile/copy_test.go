package dockerfile

import (
	"archive/tar"
	"bytes"
	"crypto/sha256"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"sync/atomic"
	"testing"

	"github.com/klauspost/compress/zstd"

	"github.com/paddock-sandbox/paddock/internal/buildfiles"
	"github.com/paddock-sandbox/paddock/internal/checkout"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
	"github.com/paddock-sandbox/paddock/internal/testenv"
)

func TestCopy(t *testing.T) {
	r := newRig(t, map[string]string{
		"a.txt": "a", "b.md": "b", "src/x/m.go": "m", "src/x/n.txt": "n", "src/y.go": "y", "src/to": "-> y.go",
		"alias": "-> /a.txt", "up": "-> ../../../b.md", "root/bin/tool": "t", "links/bin": "-> usr/bin", "links/usr/bin/sh": "s",
	})
	const accounts = "COPY <<E /etc/passwd\napp:x:7:8::/:\nE\n"
	for text, want := range map[string]string{
		"COPY a.txt /b":                                                    "b=a",
		"COPY a.txt b.md /d/":                                              "d/ d/a.txt=a d/b.md=b",
		"WORKDIR /w\nWORKDIR v\nCOPY a.txt .":                              "w/ w/v/ w/v/a.txt=a",
		"WORKDIR /w\nCOPY a.txt /w":                                        "w/ w/a.txt=a",
		"COPY src /s":                                                      "s/ s/to->y.go s/x/ s/x/m.go=m s/x/n.txt=n s/y.go=y",
		"COPY *.txt src/*/*.go none* /":                                    "a.txt=a m.go=m",
		"COPY alias up ../a.txt /":                                         "a.txt=a alias=a up=b",
		`COPY ["a.txt", "/with space"]`:                                    "with space=a",
		"ARG N=a\nCOPY --link ${N}.txt /$N":                                "a=a",
		"COPY --chown=5 --chmod=4750 a.txt /d/":                            "d/@5:5 d/a.txt=a@5:5#4750",
		"COPY --chmod=go=,u+X src/x /d":                                    "d/#700 d/m.go=m#600 d/n.txt=n#600",
		accounts + "COPY --chown=app a.txt /":                              "a.txt=a@7:8 etc/ etc/passwd=app:x:7:8::/:|",
		accounts + "USER app\nWORKDIR /etc/w":                              "etc/ etc/passwd=app:x:7:8::/:| etc/w/@7:8",
		"COPY --exclude=**/*.go --exclude=to src /":                        "x/ x/n.txt=n",
		"COPY --exclude=*.md *.* /":                                        "a.txt=a",
		"COPY --parents src/x/m.go a.txt /d":                               "d/ d/a.txt=a d/src/ d/src/x/ d/src/x/m.go=m",
		"COPY --parents src/./**/*.go /d/":                                 "d/ d/x/ d/x/m.go=m d/y.go=y",
		"COPY --parents --exclude=**/*.txt s*/x /":                         "src/ src/x/ src/x/m.go=m",
		"COPY --parents src/./** /":                                        "to->y.go x/ x/m.go=m x/n.txt=n y.go=y",
		"COPY links /\nCOPY root /\nCOPY b.md /bin":                        "bin->usr/bin usr/ usr/bin/ usr/bin/b.md=b usr/bin/sh=s usr/bin/tool=t",
		"ARG V=1\nCOPY <<A <<'B' <<-C /\n\"$V\"\nA\n$V\nB\n\tc\nC":         `A="1"| B=$V| C=c|`,
		"COPY --chown=3:4 src/x /x\nFROM scratch\nCOPY --from=0 /x/m.go /": "m.go=m@3:4",
		"COPY --chown=3:4 links /\nFROM scratch\nCOPY --from=0 --chown=0 bin/s? /shell/x": "shell/ shell/x=s",
	} {
		if img, err := r.try("FROM scratch\n" + text); err != nil {
			t.Errorf("%s: %v", text, err)
		} else if got := r.listing(img); got != want {
			t.Errorf("%s\ngave %s\nwant %s", text, got, want)
		}
	}
}

func TestLinksCannotReachTheHost(t *testing.T) {
	outside := t.TempDir()
	must(t, os.WriteFile(filepath.Join(outside, "secret"), []byte("s"), 0o644))
	r := newRig(t, map[string]string{"abs": "-> " + outside, "rel": "-> ../../../../../.." + outside, "loop": "-> loop", "a": "a"})
	for _, text := range []string{"COPY abs/secret /", "COPY rel/secret /", "COPY ../../../.." + outside + " /", "RUN --mount=source=abs,target=/m x"} {
		_, err := r.try("FROM scratch\n" + text)
		expectError(t, err, sandbox.Invalid, "is not in the build context")
	}
	_, err := r.try("FROM scratch\nCOPY loop /")
	expectError(t, err, sandbox.Invalid, "links")
	_, err = r.tryBuild(Build{Inline: []byte("FROM scratch\nCOPY . /"), Context: "abs"})
	expectError(t, err, sandbox.Invalid, "outside the code")
	img := r.build("FROM scratch\nCOPY . /\nCOPY a /abs/secret")
	if data, _ := os.ReadFile(filepath.Join(outside, "secret")); string(data) != "s" || !strings.Contains(r.listing(img), outside[1:]+"/secret=a") {
		t.Errorf("the host has %q, and the image %s", data, r.listing(img))
	}
}

func TestDockerignore(t *testing.T) {
	r := newRig(t, map[string]string{
		"app/.dockerignore": "\ufeff# comment\r\n.dockerignore\r\n /deps/ \r\n!deps/*/keep\r\n**/*.log\r\nempty\r\n!empty/none\r\n",
		"app/a":             "a", "app/sub/x.log": "x", "app/deps/p/keep": "k", "app/deps/p/drop": "d", "app/deps/q/drop": "d", "app/empty/e": "e",
		"Dockerfile": "FROM scratch\nCOPY . /", "Other": "FROM scratch\nCOPY . /", "Other.dockerignore": "*\n!sub",
	})
	for name, want := range map[string]string{"Dockerfile": "a=a deps/ deps/p/ deps/p/keep=k sub/", "Other": "sub/ sub/x.log=x"} {
		img, err := r.tryBuild(Build{Dockerfile: name, Context: "app"})
		must(t, err)
		r.expect(img, want)
	}
	_, err := r.tryBuild(Build{Inline: []byte("FROM scratch\nCOPY deps/q/drop /"), Context: "app"})
	expectError(t, err, sandbox.Invalid, `"deps/q/drop" is left out by .dockerignore`)
	r.write("app/.dockerignore", "# [\n\na\n[")
	_, err = r.tryBuild(Build{Dockerfile: "Dockerfile", Context: "app"})
	expectError(t, err, sandbox.Invalid, "app/.dockerignore:4:1", "not a valid pattern")
}

func TestCopyFromASnapshot(t *testing.T) {
	repo := testenv.NewRepo(t, map[string]string{"Dockerfile": "FROM scratch\nCOPY src /", "src/a": "a", ".gitignore": "*.log"})
	repo.Write("src/new", "n")
	repo.Write("src/x.log", "x")
	source, err := checkout.Find(t.Context(), repo.Dir)
	must(t, err)
	r := newRig(t, nil)
	for _, fresh := range []bool{true, false} {
		snapshot, err := source.Snapshot(t.Context(), checkout.Options{Scratch: t.TempDir()})
		must(t, err)
		files, err := buildfiles.FromSnapshot(t.Context(), snapshot)
		must(t, err)
		img, err := r.tryBuild(Build{Files: files})
		must(t, err)
		must(t, files.Close())
		if r.expect(img, "a=a new=n"); r.ran != fresh {
			t.Errorf("ran is %v, want %v", r.ran, fresh)
		}
	}
}

func TestAddUnpacksArchives(t *testing.T) {
	owned := regular("d/f", "f")
	owned.Uid, owned.PAXRecords = 9, map[string]string{"SCHILY.xattr.user.k": "v"}
	plain := archiveOf(directory("."), owned, link(tar.TypeLink, "h", "d/f"), link(tar.TypeSymlink, "s", "/o/d"), regular("s/g", "g"), regular("../../up", "u"), link(tar.TypeChar, "null", ""))
	encoder, err := zstd.NewWriter(nil)
	must(t, err)
	r := newRig(t, map[string]string{"plain": string(plain), "zstd": string(encoder.EncodeAll(plain, nil)), "fake.tar.gz": "\x1f\x8b\x08no", "cut": string(plain[:2600])})
	const want = "o/ o/d/ o/d/f=f@9:0+user.k o/d/g=g o/h=f@9:0+user.k o/s->/o/d o/up=u"
	for _, format := range []string{"plain", "zstd", "gzip", "bzip2", "xz"} {
		t.Run(format, func(t *testing.T) {
			if _, err := os.Stat(filepath.Join(r.dir, format)); err != nil {
				cmd := exec.CommandContext(t.Context(), testenv.Tool(t, format))
				cmd.Stdin = bytes.NewReader(plain)
				data, err := cmd.Output()
				must(t, err)
				r.write(format, string(data))
			}
			r.expect(r.build("FROM scratch\nADD "+format+" /o"), want)
		})
	}
	r.expect(r.build("FROM scratch\nADD fake.tar.gz /"), "fake.tar.gz=\x1f\x8b\x08no")
	for _, text := range []string{"COPY plain /p", "ADD --unpack=false plain /p"} {
		if got := r.listing(r.build("FROM scratch\n" + text)); !strings.HasPrefix(got, "p=") {
			t.Errorf("%s unpacked it", text)
		}
	}
	_, err = r.try("FROM scratch\nADD cut /")
	expectError(t, err, sandbox.Invalid, `the archive "cut" is damaged`)

	// A hard link stays one on its way out of a stage.
	img := r.build("FROM scratch AS a\nADD plain /o\nFROM scratch\nCOPY --from=a /o /")
	files, err := r.builder().Lease.Tree(t.Context(), img)
	if must(t, err); files.Lookup("/h") == nil || files.Lookup("/h") != files.Lookup("/d/f") {
		t.Errorf("the link is lost in %s", r.listing(img))
	}
}

func TestAddFetches(t *testing.T) {
	var gets atomic.Int32
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch gets.Add(1); r.URL.Path {
		case "/f":
			_, _ = io.WriteString(w, "web")
		case "/t.tar":
			_, _ = w.Write(archiveOf(regular("in", "i")))
		case "/vast":
			w.Header().Set("Content-Length", fmt.Sprint(int64(maxDownload)+1))
		default:
			http.NotFound(w, r)
		}
	}))
	defer server.Close()
	r := newRig(t, nil)
	add := func(text string) (string, string) { return "FROM scratch\nARG U\nADD " + text, "U=" + server.URL }
	_, err := r.try(add("$U/f /"))
	expectError(t, err, sandbox.Refused, "no network")

	r.adjust = func(b *Builder) { b.Web = server.Client() }
	for range 2 {
		r.expect(r.build(add(fmt.Sprintf("--checksum=sha256:%x $U/f?q /d/", sha256.Sum256([]byte("web"))))), "d/ d/f=web#600")
	}
	if gets.Load() != 1 {
		t.Errorf("two builds fetched it %d times", gets.Load())
	}
	r.expect(r.build(add("--unpack=true $U/t.tar /")), "in=i")
	_, err = r.try(add("--checksum=sha256:" + strings.Repeat("0", 64) + " $U/f /"))
	expectError(t, err, sandbox.Invalid, "has the digest")
	_, err = r.try(add("$U/none /"))
	expectError(t, err, sandbox.Invalid, "404")
	_, err = r.try(add("$U/vast /"))
	expectError(t, err, sandbox.Exhausted, "8 GiB")
}
