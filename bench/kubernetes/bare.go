package main

import (
	"bufio"
	"cmp"
	"context"
	"crypto/rand"
	"fmt"
	"net"
	"strings"
	"sync/atomic"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/resource"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/paddock-sandbox/paddock/internal/testenv/cluster"
)

// The namespaces of bare pods. The second denies all traffic.
const open, closed = "bare", "bare-closed"

const bareNamespaces = `
{apiVersion: v1, kind: Namespace, metadata: {name: ` + open + `}}
---
{apiVersion: v1, kind: Namespace, metadata: {name: ` + closed + `}}
---
{apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: deny, namespace: ` + closed + `}, spec: {podSelector: {}, policyTypes: [Ingress, Egress]}}
`

// bare makes pods with no help from Paddock.
type bare struct {
	site
	timeline *timeline
	image    string
	// listener is on the node. reached is when it last took a connection.
	listener net.Listener
	reached  atomic.Pointer[time.Time]
}

func (s site) newBare(ctx context.Context, t *timeline, image string) (b *bare, err error) {
	b = &bare{site: s, timeline: t, image: image}
	if err := s.apply(ctx, "---"+bareNamespaces); err != nil {
		return nil, err
	}
	for _, namespace := range []string{open, closed} {
		if _, err := s.Try(ctx, "", "wait", "--namespace="+namespace, "--for=create", "serviceaccount/default", "--timeout=1m"); err != nil {
			return nil, err
		}
	}
	if b.listener, err = new(net.ListenConfig).Listen(ctx, "tcp", cluster.NodeIP+":0"); err != nil {
		return nil, err
	}
	context.AfterFunc(ctx, func() { b.listener.Close() })
	go func() {
		for c, err := b.listener.Accept(); err == nil; c, err = b.listener.Accept() {
			b.reached.Store(new(time.Now()))
			c.Close()
		}
	}()
	return b, nil
}

// pod has one container, and no volume, not even a token's. It runs script and then waits.
func (b *bare) pod(script string) *corev1.Pod {
	return &corev1.Pod{ObjectMeta: metav1.ObjectMeta{Name: "bare-" + strings.ToLower(rand.Text()[:8])}, Spec: corev1.PodSpec{
		RestartPolicy: corev1.RestartPolicyNever, AutomountServiceAccountToken: new(false),
		Containers: []corev1.Container{{Name: "bare", Image: b.image, Command: []string{"bash", "-c", "trap exit TERM\n" + script + "\nsleep 3600 & wait"}}},
	}}
}

// playPlain ends when the pod is Ready.
func (b *bare) playPlain(ctx context.Context) (played, error) {
	p := b.pod("")
	if err := b.create(ctx, open, "pods", p); err != nil {
		return played{}, err
	}
	ready, err := b.timeline.await(ctx, podReady)
	return played{usable: ready, ran: ready, remove: func() error { return b.remove(ctx, open, "pods", p.Name, podGone) }}, err
}

// playHeld is the least that a sandbox needs. Its pod has a new claim, and keeps connecting to the node until it is cut off.
// The turn ends at the last connection, since the word that it was the last can take a second.
func (b *bare) playHeld(ctx context.Context) (played, error) {
	p := b.pod(fmt.Sprintf("while true 3<>/dev/tcp/%s; do sleep 0.01; done 2>/dev/null; echo held", strings.Replace(b.listener.Addr().String(), ":", "/", 1)))
	p.Spec.Volumes = []corev1.Volume{{Name: "files", VolumeSource: corev1.VolumeSource{PersistentVolumeClaim: &corev1.PersistentVolumeClaimVolumeSource{ClaimName: p.Name}}}}
	p.Spec.Containers[0].VolumeMounts = []corev1.VolumeMount{{Name: "files", MountPath: "/files"}}
	claim := &corev1.PersistentVolumeClaim{ObjectMeta: p.ObjectMeta, Spec: corev1.PersistentVolumeClaimSpec{
		AccessModes: []corev1.PersistentVolumeAccessMode{corev1.ReadWriteOnce},
		Resources:   corev1.VolumeResourceRequirements{Requests: corev1.ResourceList{corev1.ResourceStorage: resource.MustParse("1Gi")}},
	}}
	if err := cmp.Or(b.create(ctx, closed, claims, claim), b.create(ctx, closed, "pods", p)); err != nil {
		return played{}, err
	}
	held, err := b.timeline.await(ctx, podReady)
	if err != nil {
		return played{}, err
	}
	log, err := b.core.Get().Namespace(closed).Resource("pods").Name(p.Name).SubResource("log").Param("follow", "true").Stream(ctx)
	if err != nil {
		return played{}, err
	}
	defer log.Close()
	if line, err := bufio.NewReader(log).ReadString('\n'); line != "held\n" {
		return played{}, fmt.Errorf("a bare pod said %q: %w", line, err)
	} else if last := b.reached.Load(); last != nil && last.After(held) {
		held = *last
	}
	return played{usable: held, ran: held, remove: func() error {
		return cmp.Or(b.remove(ctx, closed, "pods", p.Name, podGone), b.remove(ctx, closed, claims, p.Name, claimGone))
	}}, nil
}

func (b *bare) remove(ctx context.Context, namespace, resource, name string, gone event) error {
	err := b.deletion(namespace, resource, name).Do(ctx).Error()
	if err == nil {
		_, err = b.timeline.await(ctx, gone)
	}
	return err
}
