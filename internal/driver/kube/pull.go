package kube

import (
	"context"
	"encoding/json"
	"maps"
	"runtime"
	"slices"
	"strings"

	corev1 "k8s.io/api/core/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/paddock-sandbox/paddock/internal/driver/kube/pod"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
	"github.com/paddock-sandbox/paddock/internal/template"
)

const secrets = "secrets"

// copyPullSecrets gives a project's namespace the operator's, as they are now: a registry's token may last only hours.
func (d *Driver) copyPullSecrets(ctx context.Context, s *space) error {
	for _, name := range d.config.Images.PullSecrets {
		var own corev1.Secret
		if err := d.api.core.get(ctx, d.config.Namespace, secrets, name, &own); apierrors.IsNotFound(err) {
			return sandbox.Errorf(sandbox.Unsupported, "the namespace %s has no Secret %s; have the operator make it, or correct images.pull_secrets", d.config.Namespace, name)
		} else if err != nil {
			return explain("read the pull secret "+name, err)
		} else if own.Type != corev1.SecretTypeDockerConfigJson && own.Type != corev1.SecretTypeDockercfg {
			return sandbox.Errorf(sandbox.Unsupported, "the Secret %s in images.pull_secrets is not a registry's login; have the operator make it with kubectl create secret docker-registry", name)
		}
		copied := &corev1.Secret{TypeMeta: typeOf("v1", "Secret"), ObjectMeta: d.fixture(s), Type: own.Type, Data: own.Data}
		copied.Name = name
		if err := d.make(ctx, s, func() error { return d.api.core.apply(ctx, secrets, copied) }); err != nil {
			return explain("copy the pull secret "+name, err)
		}
	}
	return nil
}

func loginOf(root template.Root) *template.Login {
	if root.Image == nil {
		return nil
	}
	return root.Image.Login
}

// lendLogin makes a Secret with the pod's name, which only the kubelet reads and which Destroy deletes. It must be there before
// the pod, or the first pull would fail. So its owner is the claim, with which it goes should the daemon's notes be lost.
func (d *Driver) lendLogin(ctx context.Context, s *space, n podNote, claim claimNote, login *template.Login) error {
	if login == nil {
		return nil
	}
	var owner corev1.PersistentVolumeClaim
	if err := d.api.core.get(ctx, s.name, claims, claim.Name, &owner); err != nil {
		return explain("find the sandbox's volume claim", err)
	}
	type entry struct {
		Auth []byte `json:"auth"`
	}
	config, _ := json.Marshal(map[string]map[string]entry{"auths": {login.Registry: {[]byte(login.Username + ":" + login.Password)}}}) // it is plain data
	secret := &corev1.Secret{ObjectMeta: d.fixture(s), Immutable: new(true), Type: corev1.SecretTypeDockerConfigJson, Data: map[string][]byte{corev1.DockerConfigJsonKey: config}}
	secret.Name, secret.OwnerReferences = n.Name, []metav1.OwnerReference{{APIVersion: "v1", Kind: "PersistentVolumeClaim", Name: owner.Name, UID: owner.UID}}
	return explain("hand its node the registry's login", d.make(ctx, s, func() error { return d.api.core.create(ctx, s.name, secrets, secret) }))
}

func (d *Driver) withdrawLogin(ctx context.Context, n podNote) error {
	if !n.HasLogin {
		return nil
	} else if err := d.api.core.delete(ctx, n.Namespace, secrets, n.Name); err != nil && !d.api.isGone(ctx, n.Namespace, err) {
		return explain("delete the sandbox's pull secret", err)
	}
	return nil
}

// keptAt returns the part of the claim that shows at dir, if one does.
func keptAt(root template.Root, dir string) (subPath string, kept bool) {
	for _, part := range [][2]string{{pod.WorkspaceDir, root.Workspace}, {pod.HomeDir, root.Home}} {
		if part[1] != "" && sandbox.Within(dir, part[1]) {
			return part[0] + strings.TrimPrefix(dir, part[1]), true
		}
	}
	return "", false
}

// scratchOf returns those of an image's volumes that lie outside the claim.
func scratchOf(root template.Root) []string {
	if root.Image == nil {
		return nil
	}
	return slices.DeleteFunc(slices.Clone(root.Image.Volumes), func(dir string) bool {
		_, kept := keptAt(root, dir)
		return kept
	})
}

// fitImage completes the pod of a sandbox that has an image of its own.
func fitImage(p *corev1.Pod, root template.Root) {
	if root.Image == nil {
		return
	}
	// The reference names the manifest for the daemon's architecture.
	selector := map[string]string{corev1.LabelArchStable: runtime.GOARCH}
	maps.Copy(selector, p.Spec.NodeSelector)
	p.Spec.NodeSelector = selector
	if root.Image.Login != nil {
		p.Spec.ImagePullSecrets = slices.Insert(p.Spec.ImagePullSecrets, 0, corev1.LocalObjectReference{Name: p.Name})
	}
	main := &p.Spec.Containers[slices.IndexFunc(p.Spec.Containers, func(c corev1.Container) bool { return c.Name == sandboxContainer })]
	main.WorkingDir = "/" // the user may not be able to enter the image's
	for _, dir := range root.Image.Volumes {
		// Where nothing is mounted, a runtime mounts a directory of the node's, which would take files away from the claim.
		if subPath, kept := keptAt(root, dir); kept && dir != root.Workspace && dir != root.Home {
			main.VolumeMounts = append(main.VolumeMounts, corev1.VolumeMount{Name: claimVolume, SubPath: subPath, MountPath: dir})
		}
	}
}
