package kube

import (
	"context"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/cache"
)

func TestAPodWaitsForItsClaimOnlyIfTheLastWasBoundUnasked(t *testing.T) {
	const provisioner, node = "volume.kubernetes.io/storage-provisioner", "volume.kubernetes.io/selected-node"
	for name, c := range map[string]struct {
		last map[string]string
		// The next claim is bound after boundIn, and the one after it never is.
		boundIn, first, second time.Duration
	}{
		"bound at once":   {map[string]string{provisioner: "disks"}, time.Second, time.Second, bindWait},
		"no longer bound": {map[string]string{provisioner: "disks"}, time.Hour, bindWait, 0},
		"bound for a pod": {map[string]string{provisioner: "disks", node: "node1"}, time.Second, 0, 0},
		"made by hand":    {nil, time.Second, 0, 0},
	} {
		synctest.Test(t, func(t *testing.T) {
			d, s := new(Driver), &space{claims: &watched[*corev1.PersistentVolumeClaim]{
				namespace: "n", store: cache.NewStore(cache.MetaNamespaceKeyFunc), followers: make(map[string]map[*follower[*corev1.PersistentVolumeClaim]]bool),
			}}
			bound := func(name string) *corev1.PersistentVolumeClaim {
				return &corev1.PersistentVolumeClaim{
					ObjectMeta: metav1.ObjectMeta{Namespace: "n", Name: name, Annotations: c.last}, Status: corev1.PersistentVolumeClaimStatus{Phase: corev1.ClaimBound},
				}
			}
			if err := s.claims.store.Add(bound("last")); err != nil {
				t.Fatal(err)
			}
			d.noteBinding(s, "last")
			defer time.AfterFunc(c.boundIn, func() { s.claims.tell(bound("next"), false) }).Stop()
			waitFor := func(claim string) time.Duration {
				began := time.Now()
				d.awaitBinding(context.Background(), s, claim)
				return time.Since(began)
			}
			if first, second := waitFor("next"), waitFor("never"); first != c.first || second != c.second {
				t.Errorf("%s: it waited %s and %s, want %s and %s", name, first, second, c.first, c.second)
			}
		})
	}
}
