package kube

import (
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/paddock-sandbox/paddock/internal/driver"
)

// A pool is three objects of one name: a SandboxTemplate, a SandboxWarmPool, and a lease that owns both.
// A warm pool has no end of its own, and replaces each pod that reaches its deadline. So the lease is a suspended Sandbox,
// which has no pod, and whose shutdownTime the daemon keeps moving. Without a daemon it goes, and the pool with it.
const (
	roleLease             = "pool-lease"
	leaseLife, leaseRenew = time.Hour, 10 * time.Minute
	// warmLife is the deadline of a warm pod, which a claim can only lower.
	warmLife = 30 * 24 * time.Hour
)

// warmPools are those that the manager has asked for.
type warmPools struct {
	// setting is held by SetPools. It guards opened, which is set once the namespaces of earlier daemons are known.
	setting sync.Mutex
	opened  bool

	mu   sync.Mutex
	kept map[poolKey]warmPool
	// claiming counts the claims on each that have yet to get a pod.
	claiming map[poolKey]int
}

type poolKey struct{ project, name string }

type warmPool struct {
	// space is nil if the namespace could not be set up.
	space *space
	// name is a digest of its template, so that one which would differ is another pool.
	name    string
	size    int
	renewed time.Time
	failure error
}

func (p *warmPools) get(key poolKey) warmPool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.kept[key]
}

// KeepsPools implements driver.Pooler.
func (d *Driver) KeepsPools() bool {
	c := d.cluster.Load()
	return c != nil && c.keepsPools
}

// templateFor leaves out all that tells one sandbox from another. spec's Root has been placed.
func (d *Driver) templateFor(spec driver.Spec) (name string, _ templateSpec) {
	spec.Name = ""
	p := d.podSpec(spec, ownersOf(spec))
	p.ActiveDeadlineSeconds = new(seconds(warmLife))
	p.Volumes = slices.DeleteFunc(p.Volumes, func(v corev1.Volume) bool { return v.Name == claimVolume })
	labels := map[string]string{labelDaemon: d.config.Name, labelKey: d.mark()}
	t := templateSpec{
		PodTemplate:          podTemplate{looseMeta{Labels: labels}, p},
		VolumeClaimTemplates: []claimTemplate{{looseMeta{Name: claimVolume, Labels: labels}, d.claimSpec(spec.Limits)}},
		// Policies add up, and the controller's own would let its pods reach the internet.
		NetworkPolicyManagement: "Unmanaged",
	}
	text, _ := json.Marshal(t) // it holds nothing that could fail
	sum := sha256.Sum256(append(text, spec.Pool...))
	return fmt.Sprintf("warm-%x", sum[:8]), t
}

// SetPools implements driver.Pooler.
func (d *Driver) SetPools(ctx context.Context, pools []driver.Pool) error {
	d.pools.setting.Lock()
	defer d.pools.setting.Unlock()
	kept := make(map[poolKey]warmPool)
	for _, pool := range pools {
		key := poolKey{pool.Spec.Project, pool.Spec.Pool}
		kept[key] = d.keepPool(ctx, pool, d.pools.get(key))
	}
	d.pools.mu.Lock()
	d.pools.kept = kept
	d.pools.mu.Unlock()

	var errs []error
	if !d.pools.opened {
		errs = append(errs, d.openSpaces(ctx))
		d.pools.opened = errs[0] == nil
	}
	d.mu.Lock()
	spaces := slices.Collect(maps.Values(d.spaces))
	d.mu.Unlock()
	for _, s := range spaces {
		if s.open.Load() {
			errs = append(errs, d.dropPools(ctx, s, slices.Collect(maps.Values(kept))))
		}
	}
	return explain("delete a warm pool", errors.Join(errs...))
}

// keepPool asks nothing of the cluster if the pool is as it was.
func (d *Driver) keepPool(ctx context.Context, pool driver.Pool, was warmPool) warmPool {
	pool.Spec.Root = placed(pool.Spec.Root)
	name, template := d.templateFor(pool.Spec)
	p := warmPool{name: name, size: pool.Size, renewed: time.Now()}
	s, err := d.space(ctx, d.namespaceOf(pool.Spec.Project), pool.Spec.Project)
	if p.failure = err; err != nil {
		return p
	}
	p.space = s
	if _, exists := d.watchCustom(s, kindWarmPool).get(name); exists && was.name == name && was.size == p.size && was.failure == nil && time.Since(was.renewed) < leaseRenew {
		return was
	}
	d.spawn(func() { _, _ = d.findWitness(d.closing) }) // so that the first claim does not wait for it
	d.watchCustom(s, kindClaim)
	if p.failure = d.copyPullSecrets(ctx, s); p.failure == nil {
		p.failure = explain("keep a warm pool", d.make(ctx, s, func() error { return d.applyPool(ctx, p, template) }))
	}
	return p
}

func (d *Driver) applyPool(ctx context.Context, p warmPool, template templateSpec) error {
	agents, extensions := d.api.custom[agentsVersion], d.api.custom[extensionsVersion]
	about := metav1.ObjectMeta{Name: p.name, Namespace: p.space.name, Labels: map[string]string{labelDaemon: d.config.Name}}
	lease := &written[sandboxSpec]{kindSandbox.typeMeta(), *about.DeepCopy(), sandboxSpec{shutdownAt(time.Now().Add(leaseLife)), template.PodTemplate, "Suspended"}}
	lease.Labels[labelRole] = roleLease
	var made custom
	if err := cmp.Or(d.copyPullSecrets(ctx, p.space), agents.applyInto(ctx, kindSandbox.resource, lease, &made)); err != nil {
		return err
	}
	about.OwnerReferences = []metav1.OwnerReference{{APIVersion: lease.APIVersion, Kind: lease.Kind, Name: p.name, UID: made.UID}}
	if err := extensions.apply(ctx, kindTemplate.resource, &written[templateSpec]{kindTemplate.typeMeta(), about, template}); err != nil {
		return err
	}
	return extensions.apply(ctx, kindWarmPool.resource, &written[warmPoolSpec]{kindWarmPool.typeMeta(), about, warmPoolSpec{p.size, named{p.name}}})
}

// dropPools deletes the pools of a namespace that are not to be kept, whichever key made them. Their pods and volumes go with them.
func (d *Driver) dropPools(ctx context.Context, s *space, kept []warmPool) error {
	sandboxes := d.watchCustom(s, kindSandbox)
	errs := []error{sandboxes.ready(ctx)}
	for _, o := range sandboxes.all() {
		if o.Labels[labelRole] == roleLease && o.Labels[labelDaemon] == d.config.Name &&
			!slices.ContainsFunc(kept, func(p warmPool) bool { return p.name == o.Name && (p.space == s || p.space == nil) }) {
			errs = append(errs, d.api.deleteCustom(ctx, s.name, o.Name, kindWarmPool, kindTemplate, kindSandbox))
		}
	}
	return errors.Join(errs...)
}

// PoolState implements driver.Pooler. A warm pool's own status has no word on why it is short, so this reads its members'.
func (d *Driver) PoolState(project, name string) (state driver.PoolState) {
	p := d.pools.get(poolKey{project, name})
	failure := p.failure
	for _, member := range d.membersOf(p) {
		if isReady(member) {
			state.Ready++
		} else if failure == nil {
			failure = d.whyCold(p.space, member)
		}
	}
	if failure != nil {
		state.Failure = failure.Error()
	}
	return state
}

func (d *Driver) membersOf(p warmPool) []*custom {
	if p.space == nil {
		return nil
	}
	return slices.DeleteFunc(d.watchCustom(p.space, kindSandbox).all(), func(o *custom) bool {
		return o.DeletionTimestamp != nil || !kindWarmPool.controls(p.name, o)
	})
}

func isReady(o *custom) bool { return meta.IsStatusConditionTrue(o.Status.Conditions, "Ready") }

// whyCold is nil for a member that is only starting. Such a one has no place until its volume is bound.
func (d *Driver) whyCold(s *space, member *custom) error {
	if trouble := troubleOf(member); isFinal(trouble) {
		return explain("make a pod", trouble)
	}
	p, found := s.pods.get(member.Name)
	if !found {
		return nil
	} else if why := whyUnplaced(p); why != "" && time.Since(p.CreationTimestamp.Time) > time.Duration(d.config.ScheduleTimeout) {
		return errors.New("the cluster has no place for one of its pods: " + why)
	}
	return whyNever(p, false)
}
