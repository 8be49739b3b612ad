package compose

import (
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/compose-spec/compose-go/v2/loader"
	"github.com/compose-spec/compose-go/v2/types"

	"github.com/paddock-sandbox/paddock/internal/services"
)

const mainFile = ".devcontainer/compose.yaml"

// tree is the code's files, and with a leading $ the host's variables.
type tree map[string]string

func (files tree) request(names ...string) services.Request {
	return services.Request{Files: append([]string{mainFile}, names...), LocalFolder: "/home/ann/shop",
		Read: func(name string, _ int64) ([]byte, error) {
			if text, ok := files[name]; ok {
				return []byte(text), nil
			}
			return nil, fs.ErrNotExist
		},
		LookupEnv: func(name string) (string, bool) {
			value, ok := files["$"+name]
			return value, ok
		}}
}

func (files tree) load(t *testing.T, names ...string) services.Project {
	t.Helper()
	p, err := Load(t.Context(), files.request(names...))
	if err != nil {
		t.Fatal(err)
	}
	return p
}

func summary(findings []services.Finding) (lines []string) {
	for _, f := range findings {
		line := strings.TrimSpace(fmt.Sprintf("%s %s %s", f.Kind, f.Property, f.Grant))
		if f.Fatal {
			line += " fatal"
		}
		lines = append(lines, line)
	}
	return lines
}

func wantFindings(t *testing.T, p services.Project, want ...string) {
	t.Helper()
	if got := summary(p.Findings); !slices.Equal(got, want) {
		t.Errorf("got the findings\n%s\nwant\n%s", strings.Join(got, "\n"), strings.Join(want, "\n"))
	}
}

func wantJSON[T any](t *testing.T, got T, text string) {
	t.Helper()
	var want T
	if err := json.Unmarshal([]byte(text), &want); err != nil {
		t.Fatal(err)
	}
	a, _ := json.Marshal(got)
	if b, _ := json.Marshal(want); string(a) != string(b) {
		t.Errorf("got  %s\nwant %s", a, b)
	}
}

var shop = tree{".devcontainer/.env": "# the database\nTAG=16\nPASSWORD='s3$cret'\n", ".devcontainer/db.env": "POSTGRES_USER=shop\nPOSTGRES_DB=${POSTGRES_USER}_dev\n",
	mainFile: `version: "3.8"
x-quiet: &quiet
  stop_signal: SIGINT
  user: nobody
services:
  app:
    build: {context: .., dockerfile: .devcontainer/Dockerfile, target: dev, args: [TAG, "A=b"]}
    command: sleep 'in finity'
    entrypoint: []
    network_mode: service:db
    volumes:
      - ../..:/workspaces:cached
      - ./rc:/etc/rc:ro
      - /cache
    depends_on:
      db: {condition: service_healthy}
  db:
    <<: *quiet
    user: postgres
    image: registry.example/postgres:${TAG}
    container_name: Shop-DB
    env_file: db.env
    environment:
      POSTGRES_PASSWORD: ${PASSWORD}
      PRICE: $$5
      SINCE: 2024-01-02
      DEBUG: true
    expose: ["6000-6001"]
    ports: [5432]
    mem_limit: 512m
    deploy: {resources: {limits: {cpus: "0.1"}}}
    healthcheck: {test: pg_isready, interval: 2s, retries: "3"}
    volumes: ["data:/var/lib/postgresql"]
volumes:
  data:
`}

func TestAnAppAndItsDatabase(t *testing.T) {
	wantJSON(t, shop.load(t), `{"name": "shop_devcontainer", "services": [
		{"name": "db", "hosts": ["db", "shop-db"], "networks": ["default"], "image": "registry.example/postgres:16", "user": "postgres", "stop_signal": "SIGINT",
		 "env": {"POSTGRES_USER": "shop", "POSTGRES_DB": "shop_dev", "POSTGRES_PASSWORD": "s3$cret", "PRICE": "$5", "SINCE": "2024-01-02", "DEBUG": "true"},
		 "ports": [5432, 6000, 6001], "published": [5432], "limits": {"cpus": 0.1, "memory_bytes": 536870912},
		 "health": {"test": ["CMD-SHELL", "pg_isready"], "interval": 2000000000, "retries": 3},
		 "volumes": [{"kind": "volume", "source": "data", "target": "/var/lib/postgresql"}]},
		{"name": "app", "hosts": ["app"], "networks": ["default"], "after": {"db": "service_healthy"}, "network_of": "db", "entrypoint": [], "command": ["sleep", "in finity"],
		 "build": {"context": ".", "dockerfile": ".devcontainer/Dockerfile", "target": "dev", "args": {"TAG": "16", "A": "b"}},
		 "volumes": [{"kind": "code", "source": ".", "target": "/workspaces/shop"}, {"kind": "code", "source": ".devcontainer/rc", "target": "/etc/rc", "read_only": true},
			{"kind": "volume", "target": "/cache"}]}]}`)
}

func TestFilesAsPeopleSaveThem(t *testing.T) {
	want := shop.load(t)
	for name, change := range map[string]func(string) string{
		"BOM":          func(s string) string { return "\ufeff" + s },
		"CRLF":         func(s string) string { return strings.ReplaceAll(s, "\n", "\r\n") },
		"no last line": strings.TrimSpace,
		"UTF-16":       func(s string) string { return "\xff\xfe" + strings.Join(strings.Split(s, ""), "\x00") + "\x00" },
	} {
		saved := make(tree)
		for file, text := range shop {
			saved[file] = change(text)
		}
		if got := saved.load(t); !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v", name, got)
		}
	}
}

// The library's loader is the reference for what this package does in its place.
func TestMergingAgreesWithTheLibrarysLoader(t *testing.T) {
	files := tree{
		mainFile: `include:
  - ../infra/compose.yaml
  - {path: [../mail/a.yaml, ../mail/b.yaml], project_directory: ../infra, env_file: ../mail/vars}
services:
  app:
    extends: {file: ../common/base.yaml, service: web}
    environment: [B=app]
    ports: !override ["81"]
    volumes: ["./own:/own"]
  worker:
    extends: app
    command: [work]
    user: !reset null
`,
		"over.yaml":             "services:\n  worker:\n    environment: {C: over}\n    volumes: [./other:/own]\n    ports: !reset []\n---\nservices: {app: {command: !override run}}\n",
		"common/base.yaml":      "services:\n  web:\n    extends: {file: deep/root.yaml, service: root}\n    build: ./web\n    user: web\n    ports: [80]\n    environment: {A: base, B: base}\n",
		"common/deep/root.yaml": "services:\n  root: {volumes: [./d:/d], env_file: root.env, command: idle}\n",
		"common/deep/root.env":  "ROOT=1\nA=file\n",
		"infra/compose.yaml":    "services:\n  db: {build: {args: {V: $V}}, volumes: [./init:/init], env_file: [{path: none, required: false}]}\n",
		"infra/.env":            "V=16\n",
		"mail/a.yaml":           "services: {mail: {image: 'mail:$V', volumes: [./spool:/spool]}}\n",
		"mail/b.yaml":           "services: {mail: {user: $V}}\n",
		"mail/vars":             "V=2\n",
	}
	top := t.TempDir()
	for name, text := range files {
		if err := os.MkdirAll(filepath.Join(top, filepath.Dir(name)), 0o755); err != nil {
			t.Fatal(err)
		} else if err := os.WriteFile(filepath.Join(top, name), []byte(text), 0o644); err != nil {
			t.Fatal(err)
		}
	}
	reference, err := loader.LoadWithContext(t.Context(), types.ConfigDetails{WorkingDir: top + "/.devcontainer", Environment: types.Mapping{},
		ConfigFiles: types.ToConfigFiles([]string{top + "/" + mainFile, top + "/over.yaml"})}, func(o *loader.Options) { o.SetProjectName("p", true) })
	if err != nil {
		t.Fatal(err)
	}
	p := files.load(t, "over.yaml")
	if wantFindings(t, p); len(p.Services) != 4 {
		t.Fatalf("got %+v", p)
	}
	for _, got := range p.Services {
		theirs := reference.Services[got.Name]
		want := got
		want.Image, want.User, want.Command, want.Env, want.Ports, want.Volumes = theirs.Image, theirs.User, argv(theirs.Command), theirs.Environment.ToMapping(), nil, nil
		for _, port := range theirs.Ports {
			want.Ports = append(want.Ports, int(port.Target))
		}
		for _, v := range theirs.Volumes {
			want.Volumes = append(want.Volumes, services.Volume{Kind: services.CodeVolume, Source: strings.TrimPrefix(v.Source, top+"/"), Target: v.Target})
		}
		if b := theirs.Build; b != nil {
			context := strings.TrimPrefix(b.Context, top+"/")
			want.Build = &services.Build{Context: context, Dockerfile: context + "/" + b.Dockerfile, Args: b.Args.ToMapping()}
		}
		text, _ := json.Marshal(want)
		wantJSON(t, got, string(text))
	}
}

func TestHostVariablesNeedApproval(t *testing.T) {
	t.Setenv("OURS", "the daemon's")
	p := tree{"$SET": "1", "$BARE": "2", "$OWN": "host", "$INDIRECT": "3", ".devcontainer/.env": "OWN=file\nVIA=${INDIRECT}\nLAST", mainFile: `name: ${OWN}
x-unused: ${NEVER}
services:
  a:
    image: i
    command: ["${SET:-d}", "${UNSET:-d}", "$OURS", "$OWN", "$VIA", "$PWD", "$COMPOSE_PROJECT_NAME"]
    environment: [BARE, ABSENT]
`}.load(t)
	wantJSON(t, p.Services[0].Command, `["1", "d", "", "file", "3", "/home/ann/shop", "file"]`)
	wantJSON(t, p.Services[0].Env, `{"BARE": "2"}`)
	wantJSON(t, p.HostEnv, `["ABSENT", "BARE", "INDIRECT", "LAST", "OURS", "SET", "UNSET"]`)
	wantFindings(t, p, "needs_approval .env env:INDIRECT", "needs_approval services.a.command[0] env:SET",
		"needs_approval services.a.command[2] env:OURS", "needs_approval services.a.environment.BARE env:BARE")

	wantFindings(t, tree{mainFile: "services: {a: {image: '${I:?name one}', user: $U}}"}.load(t),
		"needs_approval services.a.image env:I", "unsupported services.a.image fatal", "needs_approval services.a.user env:U")
}

func TestWhatReachesTheHostNeedsApproval(t *testing.T) {
	t.Setenv("HOME", "/daemon")
	p := tree{"$HOME": "/home/ann", mainFile: `services:
  a:
    image: i
    privileged: true
    cap_add: [SYS_PTRACE]
    security_opt: ["seccomp:unconfined", "no-new-privileges:true"]
    devices: ["/dev/kvm:/dev/kvm"]
    network_mode: host
    pid: host
    volumes:
      - ~/.ssh:/ssh:ro
      - ../../other:/other
      - /home:/homes
      - /var/run/docker.sock:/var/run/docker-host.sock
      - /dev/bus/usb:/usb
      - /home/ann/shop/lib:/lib2
`}.load(t)
	wantFindings(t, p, "needs_approval services.a.privileged privileged", "needs_approval services.a.cap_add[0] capAdd:SYS_PTRACE",
		"needs_approval services.a.security_opt[0] securityOpt:seccomp:unconfined", "unsupported services.a.security_opt[1]",
		"needs_approval services.a.devices[0] device:/dev/kvm", "needs_approval services.a.network_mode network:host", "needs_approval services.a.pid pid:host",
		"needs_approval services.a.volumes[0] env:HOME", "needs_approval services.a.volumes[0] mount:/home/ann/.ssh:/ssh:ro",
		"needs_approval services.a.volumes[1] mount:/home/ann/other:/other:rw", "needs_approval services.a.volumes[2] mount:/home:/homes:rw",
		"needs_approval services.a.volumes[3] engine-socket", "needs_approval services.a.volumes[4] device:/dev/bus/usb")
	wantJSON(t, p.Services[0].Volumes, `[{"kind": "host", "source": "/home/ann/.ssh", "target": "/ssh", "read_only": true},
		{"kind": "host", "source": "/home/ann/other", "target": "/other"}, {"kind": "host", "source": "/home", "target": "/homes"}, {"kind": "code", "source": "lib", "target": "/lib2"}]`)
	if f := p.Findings[9]; f.File != mainFile || f.Line != 12 || f.Column != 9 || f.Service != "a" {
		t.Errorf("got %+v", f)
	}
}

func TestWhatHasNoEffectIsAFinding(t *testing.T) {
	p := tree{mainFile: `services:
  a:
    build: {context: ., network: host}
    restart: always
    tty: false
    mem_limit: 6m
    ports: ["8080:80", "53/udp"]
    deploy: {replicas: 2}
    volumes: ["vol:/v"]
    networks: {back: {aliases: [API], ipv4_address: 10.0.0.2}}
  b: {image: i, restart: "no", scale: 1, volumes: ["vol:/v"], links: ["a:first"]}
volumes: {vol: {external: true}}
networks: {back: {driver: bridge, internal: true}}
`}.load(t)
	wantFindings(t, p, "unsupported services.a.build.network", "unsupported services.a.restart", "unsupported services.a.mem_limit", "unsupported services.a.ports",
		"unsupported services.a.ports", "unsupported services.a.deploy.replicas", "unsupported services.a.networks.back.ipv4_address",
		"unsupported services.b.volumes[0]", "unsupported volumes.vol.external", "unsupported networks.back.internal")
	wantJSON(t, p.Services[0].Service, `{"name": "a", "hosts": ["a", "api", "first"], "networks": ["back"]}`)
}

func TestSecretsAndConfigsAreFiles(t *testing.T) {
	p := tree{".devcontainer/key": "k", ".devcontainer/.env": "T=t", ".devcontainer/raw": "# c\nR=\"$x\"\n", mainFile: `services:
  a: {image: i, secrets: [key, {source: token, target: tok}], configs: [{source: c, target: /etc/c}], env_file: [{path: raw, format: raw}]}
secrets: {key: {file: key}, token: {environment: T}}
configs: {c: {content: "$T"}}
`}.load(t)
	wantFindings(t, p)
	wantJSON(t, p.Services[0].Env, `{"R": "\"$x\""}`)
	wantJSON(t, p.Services[0].Volumes, `[{"kind": "code", "source": ".devcontainer/key", "target": "/run/secrets/key", "read_only": true},
		{"kind": "data", "target": "/run/secrets/tok", "data": "dA==", "read_only": true}, {"kind": "data", "target": "/etc/c", "data": "dA==", "read_only": true}]`)
}

func TestOnlyTheCodesFilesAreRead(t *testing.T) {
	outside := filepath.Join(t.TempDir(), "outside")
	if err := os.WriteFile(outside, []byte("services: {a: {image: leaked}}"), 0o644); err != nil {
		t.Fatal(err)
	}
	for text, property := range map[string]string{
		"include: [%s]": "include[0]",
		"services: {a: {extends: {file: %s, service: a}}}": "services.a.extends",
		"services: {a: {image: i, env_file: [%s]}}":        "services.a.env_file[0]",
	} {
		for name, kind := range map[string]string{outside: "unsupported", "../../../../.." + outside: "unsupported", "~/x": "unsupported", "'oci://registry.example/x'": "unsupported", "absent": "missing_file"} {
			wantFindings(t, tree{mainFile: fmt.Sprintf(text, name)}.load(t), kind+" "+property+" fatal")
		}
	}
	wantFindings(t, tree{mainFile: "services: {a: {build: ../..}, b: {build: {dockerfile: /x}}}"}.load(t),
		"unsupported services.a.build.context fatal", "unsupported services.b.build.dockerfile fatal")
	wantFindings(t, tree{}.load(t, "b.yaml"), "missing_file dockerComposeFile[0] fatal", "missing_file dockerComposeFile[1] fatal")
}

func TestAnImageThatAnotherServiceBuilds(t *testing.T) {
	p := tree{mainFile: "services: {a: {build: {context: .., network: host}, image: 'web:latest'}, b: {image: web}, c: {image: 'web:1'}, d: {image: shop_devcontainer-e}, e: {build: .}}"}.load(t)
	var got []string
	for _, s := range p.Services {
		if got = append(got, s.Image); s.Build != nil {
			got[len(got)-1] += s.Build.Dockerfile
		}
	}
	wantJSON(t, got, `["Dockerfile", "Dockerfile", "web:1", ".devcontainer/Dockerfile", ".devcontainer/Dockerfile"]`)
	alone, _ := p.Select("b", []string{"b"})
	wantFindings(t, alone, "unsupported services.a.build.network")
	all, _ := p.Select("b", nil)
	wantFindings(t, all, "unsupported services.a.build.network")
}

func TestVolumesThatAreNotAsWritten(t *testing.T) {
	p := tree{mainFile: "services: {a: {image: i, tmpfs: /t, volumes: ['vol:/v:ro', {type: tmpfs, target: /u}, {type: bind, source: /a, target: '/b:/c'}]}}\nvolumes: {vol: }"}.load(t)
	wantFindings(t, p, "unsupported services.a.tmpfs[0]", "unsupported services.a.volumes[0]", "unsupported services.a.volumes[1]", "unsupported services.a.volumes[2] fatal")
}
