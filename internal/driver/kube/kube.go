// Package kube provides the kubernetes boundary. A sandbox is a restricted pod in its project's namespace,
// with its workspace and its home on a volume claim. Package pod is what runs inside.
//
// Each object is noted in a file before it is made, and names that file's directory in an annotation.
// So Destroy and Discard can always find it, and one whose note is gone is an orphan.
package kube

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"log/slog"
	"os"
	"path/filepath"
	"sync"
	"sync/atomic"

	"github.com/go-logr/logr"
	nodev1 "k8s.io/api/node/v1"
	apierrors "k8s.io/apimachinery/pkg/api/errors"

	"github.com/paddock-sandbox/paddock/internal/driver"
	"github.com/paddock-sandbox/paddock/internal/driver/kube/pod"
	"github.com/paddock-sandbox/paddock/internal/fstree"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// The labels and annotations of what the driver makes.
const (
	labelDaemon  = "paddock.dev/daemon"
	labelKey     = "paddock.dev/key"
	labelProject = "paddock.dev/project"
	labelSandbox = "paddock.dev/sandbox"
	labelRole    = "paddock.dev/role"

	annotationDir       = "paddock.dev/dir"
	annotationOrphaned  = "paddock.dev/orphaned"
	annotationEvictable = "cluster-autoscaler.kubernetes.io/safe-to-evict"
)

// Driver implements driver.Driver. The zero value has no cluster, and says how to give it one.
type Driver struct {
	config   Config
	api      *api
	identity pod.Identity
	state    string
	log      *slog.Logger

	// closing ends at Close, and background counts what that waits for.
	closing    context.Context
	close      context.CancelFunc
	background sync.WaitGroup

	examining turn
	cluster   atomic.Pointer[cluster]
	witness   witness
	pools     warmPools
	// bindsEarly is set while new claims are bound before they have a pod.
	bindsEarly atomic.Bool

	mu     sync.Mutex
	spaces map[string]*space // by namespace
}

// cluster is what Examine has found.
type cluster struct {
	version  string
	workload workload
	// keepsPools is set if the workload is Agent Sandbox, with its extensions.
	keepsPools bool
}

// Open does not wait for the cluster. state is the directory in which it keeps its key, and beneath which sandboxes lie.
func Open(config Config, state string, log *slog.Logger) (*Driver, error) {
	d := &Driver{config: config.withDefaults(), state: state, log: log, examining: newTurn(), spaces: make(map[string]*space)}
	d.witness.choosing = newTurn()
	err := d.config.check()
	if err == nil {
		d.api, err = newAPI(d.config, log)
	}
	if err == nil {
		d.identity, err = loadIdentity(filepath.Join(state, "kubernetes.key"))
	}
	if err != nil {
		return nil, err
	}
	d.closing, d.close = context.WithCancel(logr.NewContextWithSlogLogger(context.Background(), log))
	d.background.Go(d.keepSweeping)
	return d, nil
}

// Close leaves every pod running.
func (d *Driver) Close() {
	if d.api != nil {
		d.mu.Lock()
		d.close()
		d.mu.Unlock()
		d.background.Wait()
		d.api.http.CloseIdleConnections()
	}
}

// spawn runs work in the background, unless the driver is closing.
func (d *Driver) spawn(work func()) {
	d.mu.Lock()
	defer d.mu.Unlock()
	if d.closing.Err() == nil {
		d.background.Go(work)
	}
}

type storedKey struct {
	Version int    `json:"version"`
	Seed    []byte `json:"seed"`
}

func loadIdentity(file string) (pod.Identity, error) {
	key, err := fstree.ReadJSON[storedKey](file)
	if errors.Is(err, fs.ErrNotExist) {
		if err = makeKey(file); err == nil {
			key, err = fstree.ReadJSON[storedKey](file)
		}
	}
	if err == nil && key.Version != noteVersion {
		err = errNewer
	}
	var id pod.Identity
	if err == nil {
		id, err = pod.NewIdentity(key.Seed)
	}
	if err != nil {
		return id, fmt.Errorf("read %s, by which pods know this daemon: %w", file, err)
	}
	return id, nil
}

// makeKey links the file into place, so that of two daemons that start together one wins.
func makeKey(file string) error {
	if err := os.MkdirAll(filepath.Dir(file), 0o700); err != nil {
		return err
	}
	private, err := os.MkdirTemp(filepath.Dir(file), "spool-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(private) //nolint:errcheck // A later daemon clears it.
	draft := filepath.Join(private, "key")
	if err := errors.Join(fstree.WriteJSON(draft, storedKey{noteVersion, pod.NewSeed()}), os.Chmod(draft, 0o600)); err != nil {
		return err
	} else if err := os.Link(draft, file); err != nil && !errors.Is(err, fs.ErrExist) {
		return err
	}
	return fstree.Sync(filepath.Dir(file))
}

// mark is the start of the daemon's public key, which tells its objects from those of a daemon whose state was lost.
func (d *Driver) mark() string { return string(d.identity.Key[:16]) }

// Traits implements driver.Driver.
func (d *Driver) Traits() driver.Traits {
	return driver.Traits{Name: "kubernetes", Isolation: max(sandbox.SharedKernel, d.config.isolation()), OwnRoot: true, OwnNetwork: true, Remote: true, NamesOnly: true}
}

// Owner implements driver.Driver.
func (*Driver) Owner(string) fstree.Owner { return fstree.Self() }

// DefaultLimits implements driver.Defaulter.
func (d *Driver) DefaultLimits() sandbox.Limits { return d.config.defaultLimits() }

var errNoCluster = sandbox.Errorf(sandbox.Unsupported,
	"no cluster is set up; install the Helm chart, or describe a cluster in kubernetes.yaml in PADDOCK_HOME and restart the daemon, as docs/kubernetes.md says")

// IsSetUp implements driver.Elective.
func (d *Driver) IsSetUp() bool { return d.api != nil }

// Floor implements driver.Elective.
func (*Driver) Floor() string {
	return "install a RuntimeClass of gVisor or Kata, and declare it as runtime.class and runtime.isolation (own_kernel or hardware) in kubernetes.yaml or the chart's values"
}

// Probe implements driver.Driver.
func (d *Driver) Probe() (driver.Support, error) {
	if d.api == nil {
		return driver.Support{}, errNoCluster
	}
	s := driver.Support{
		Runtime:     "the cluster's default runtime",
		Enforcement: sandbox.Enforcement{CPUs: sandbox.ByCgroup, Memory: sandbox.ByCgroup, Disk: sandbox.ByVolume, Pids: sandbox.Unenforced},
		Fix:         "a pod cannot ask for a limit on processes, which is the kubelet's podPidsLimit",
	}
	if !d.config.Storage.EnforcesSize {
		s.Enforcement.Disk, s.Fix = sandbox.Unenforced, s.Fix+"; for the disk, use a StorageClass whose volumes have a fixed size, and set storage.enforces_size"
	}
	if class := d.config.Runtime.Class; class != "" {
		s.Runtime = "RuntimeClass " + class
	}
	if c := d.cluster.Load(); c != nil {
		s.Details = []string{
			fmt.Sprintf("Kubernetes %s, with a %s for each sandbox", c.version, c.workload.kind()),
			fmt.Sprintf("projects' namespaces are %s-PROJECT, and the reach to their pods is %s", d.config.Name, d.config.Network.Reach),
		}
	}
	return s, nil
}

// Examine implements driver.Examiner. It fails, and is worth repeating, while the cluster cannot be used.
func (d *Driver) Examine(ctx context.Context) error {
	_, err := d.examined(ctx)
	return err
}

func (d *Driver) examined(ctx context.Context) (*cluster, error) {
	if d.api == nil {
		return nil, errNoCluster
	} else if c := d.cluster.Load(); c != nil {
		return c, nil
	}
	ctx, cancel := context.WithTimeout(ctx, requestTimeout)
	defer cancel()
	if err := d.examining.take(ctx); err != nil {
		return nil, explain("reach the cluster", err)
	}
	defer d.examining.give()
	if c := d.cluster.Load(); c != nil {
		return c, nil
	}
	version, err := d.api.version(ctx)
	if err != nil {
		return nil, explain("reach the cluster", err)
	}
	if class := d.config.Runtime.Class; class != "" {
		if err := d.api.node.get(ctx, "", "runtimeclasses", class, new(nodev1.RuntimeClass)); apierrors.IsNotFound(err) {
			return nil, sandbox.Errorf(sandbox.Unsupported, "the cluster has no RuntimeClass %s; install it, or correct runtime.class", class)
		} else if err != nil {
			return nil, explain("read the RuntimeClass "+class, err)
		}
	}
	c := &cluster{version: version}
	if err := d.chooseWorkload(ctx, c); err != nil {
		return nil, err
	}
	d.cluster.Store(c)
	return c, nil
}

// turn is a lock that a waiter can give up on.
type turn chan struct{}

func newTurn() turn { return make(turn, 1) }

func (t turn) take(ctx context.Context) error {
	select {
	case t <- struct{}{}:
		return nil
	case <-ctx.Done():
		return context.Cause(ctx)
	}
}

func (t turn) give() { <-t }
