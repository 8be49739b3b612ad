package kube_test

import (
	"encoding/base64"
	"fmt"
	"strings"
	"testing"

	v1 "github.com/google/go-containerregistry/pkg/v1"
	corev1 "k8s.io/api/core/v1"

	"github.com/paddock-sandbox/paddock/client"
	"github.com/paddock-sandbox/paddock/internal/driver/kube"
	"github.com/paddock-sandbox/paddock/internal/testenv/registry"
)

// privateRegistry is on the node's loopback, and wants a login.
func (s *stand) privateRegistry(t *testing.T) (*registry.Registry, func(ref string) client.CreateRequest) {
	reg := registry.Start(t)
	s.internet.Route(reg.Host, reg.Host)
	return reg, func(ref string) client.CreateRequest {
		return client.CreateRequest{Trusted: true, Recipe: client.Recipe{Image: ref, Logins: map[string]client.Login{reg.Host: {Username: reg.User, Password: reg.Password}}}}
	}
}

func (s *stand) secrets(t *testing.T) int {
	t.Helper()
	all, err := listOf[corev1.Secret](s.node, "api/v1/secrets", "")
	check(t, err)
	return len(all)
}

func TestClusterPrivateImage(t *testing.T) {
	t.Parallel()
	s := newStand(t, asItIs)
	reg, from := s.privateRegistry(t)
	source := registry.With(t, registry.Busybox(t), func(c *v1.Config) {
		c.User, c.WorkingDir, c.Env = "app", "/absent", []string{"PATH=/bin", "SAYS=" + s.config.Name} // so that no node has it yet
		c.Volumes = map[string]struct{}{"/data": {}, "/home/user/.cache": {}, "/workspace/a/b": {}}
	}, registry.File{Name: "etc/passwd", Text: "app:x:1234:4321::/home/app:/bin/sh\n"}, registry.File{Name: "home/own", Link: "/.paddock"})
	ref := reg.Push(t, "team/app", source)
	b := s.create(t, from(ref))
	want(t, "inside", s.sh(t, b.ID, `echo 1 >/data/a; echo 2 >~/.cache/b; echo 3 >c; echo $(id -u):$(id -g) $PWD $HOME $SAYS`), "1234:4321 /absent /home/user "+s.config.Name)
	digest, err := source.Digest()
	check(t, err)
	want(t, "its pod's image", sandboxContainer(s.podOf(t, b.ID)).Image, reg.Host+"/team/app@"+digest.String())
	want(t, "the Secrets while it runs", s.secrets(t), 1)
	seen := s.sh(t, b.ID, "env; cat /proc/1/cmdline /proc/mounts; ls -R /.paddock") + fmt.Sprint(s.podOf(t, b.ID).Spec)
	if strings.Contains(seen, reg.Password) || strings.Contains(seen, base64.StdEncoding.EncodeToString([]byte(reg.User+":"+reg.Password))) {
		t.Errorf("the login shows in: %s", seen)
	}

	// By now both the daemon and the node have the image.
	wrong := from(ref)
	wrong.Logins[reg.Host] = client.Login{Username: reg.User, Password: "wrong"}
	_ = s.refuses(t, wrong, client.CodeRefused, "refused the login")
	wrong.Logins = nil
	want(t, "the registry that asks", s.refuses(t, wrong, client.CodeRefused, "asks for a login").Registry, reg.Host)
	_ = s.refuses(t, from(reg.Host+"/team/absent"), client.CodeNotFound, "does not have it")
	_, err = s.api.ImportImage(s.ctx, registry.Save(t, "own", source), client.ImportOptions{})
	check(t, err)
	_ = s.refuses(t, from("own"), client.CodeUnsupported, "push the image to a registry")
	s.holdsOnly(t, 1)

	// For the kubelet this link leads to ~/own, and for the runtime to the agent's directory.
	s.sh(t, b.ID, `mkdir ~/own; printf '#!/bin/sh\necho not the agent\n' >~/own/agent; chmod +x ~/own/agent
		cd /workspace; mv a was; mkdir a; ln -s ../../home/own a/b`)
	_, err = s.api.Stop(s.ctx, b.ID)
	check(t, err)
	want(t, "the Secrets while it is stopped", s.secrets(t), 0)
	reg.Push(t, "team/app", registry.Busybox(t))
	s.stop()
	s.start(t)
	_, err = s.api.Start(s.ctx, b.ID)
	check(t, err)
	want(t, "after a start", s.sh(t, b.ID, `echo $(cat /data/a ~/.cache/b c) $(id -un)`), "1 2 3 app")
	want(t, "the Secrets after a start", s.secrets(t), 1)
	s.discard(t, b.ID)
	want(t, "the Secrets at the end", s.secrets(t), 0)
}

func TestClusterBareImageAndTheOperatorsLogin(t *testing.T) {
	t.Parallel()
	s := newStand(t, func(c *kube.Config) { c.Workload, c.Images.PullSecrets = "auto", []string{"operator"} })
	reg, from := s.privateRegistry(t)
	ref := reg.Push(t, "bare", registry.With(t, registry.Scratch(t), func(c *v1.Config) { c.WorkingDir = "/root" },
		registry.File{Name: "root/", Mode: 0o700}, registry.File{Name: "says", Text: "bare"}))
	_ = s.refuses(t, from(ref), client.CodeUnsupported, "no Secret operator")
	s.Kubectl(t, "", "create", "secret", "docker-registry", "operator", "--namespace="+s.config.Namespace,
		"--docker-server="+reg.Host, "--docker-username="+reg.User, "--docker-password="+reg.Password)

	b := s.create(t, from(ref))
	wantWords(t, "its notices", strings.Join(b.Notices, "\n"), "runs as user 1000", "cannot enter /root")
	result, err := s.api.Exec(s.ctx, b.ID, client.ExecRequest{Command: client.Command{Argv: []string{"/proc/self/exe", "probe"}},
		Stdin: `[{"kind": "read", "targets": ["/says"], "token": "bare"}, {"kind": "create", "targets": ["new"], "token": "x"}]`})
	check(t, err)
	want(t, "its probes", strings.TrimSpace(result.Stdout), `[{"reached":true},{"reached":true}]`)
	want(t, "the Secrets", s.secrets(t), 2)

	// The operator's login is for Paddock's own images.
	anonymous := from(ref)
	anonymous.Logins = nil
	_ = s.refuses(t, anonymous, client.CodeRefused, "asks for a login")
	s.discard(t, b.ID)
}

func TestClusterFrontEnds(t *testing.T) {
	t.Parallel()
	s := newStand(t, asItIs)
	_ = s.refuses(t, client.CreateRequest{}, client.CodeRefused, "runtime.class", "--trusted")
	report, err := s.api.Doctor(s.ctx)
	check(t, err)
	if b := report.Boundaries[0]; !b.Available || !b.Remote || b.GuardedMount || b.Enforcement.Memory != "cgroup" || len(b.LimitProblems) > 0 || b.IsolationFix == "" {
		t.Errorf("doctor says %+v", b)
	}
	v, err := s.api.Verify(s.ctx, client.VerifyRequest{Trusted: true})
	check(t, err)
	wantWords(t, "verify's notices", strings.Join(v.Notices, "\n"), "say nothing of a node's")
	for _, c := range v.Checks {
		if c.Name != "gate" { // the stand's gate has no route to that one's control
			want(t, c.Name+" ("+c.Detail+")", c.Verdict, client.VerdictOK)
		}
	}
	s.holdsOnly(t, 0)
}
