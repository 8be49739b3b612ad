package router

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"strconv"
	"time"

	"golang.org/x/sync/errgroup"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"

	"github.com/paddock-sandbox/paddock/internal/environment"
	"github.com/paddock-sandbox/paddock/internal/kubeapi"
)

// One annotation of the namespace says whether an environment sleeps, and anyone may make its workloads agree with that.
// Each write names the version that it was based on, and a workload's size is remembered in the write that takes it away.
// So any number may be at work at once, and any may die at any step.

// AnnotationSize is on a workload that was put to sleep. It has the replicas to restore, or 1 for a CronJob.
const AnnotationSize = "paddock.dev/awake-size"

const (
	fieldManager = "paddock-router"
	// maxPasses bounds the attempts at a change while others keep writing.
	maxPasses = 10
)

var errContended = errors.New("its objects keep changing")

// Wake counts as use of the environment in a namespace, and returns once its workloads have their sizes back, ready or not.
// To keep it awake, set environment.AnnotationBusy first.
func Wake(ctx context.Context, kube *kubeapi.Client, namespace string) error {
	err := errContended
	for pass := 0; pass < maxPasses && (errors.Is(err, errContended) || apierrors.IsConflict(err)); pass++ {
		var ns metav1.PartialObjectMetadata
		if ns, err = getNamespace(ctx, kube, namespace); err == nil {
			_, asleep := ns.Annotations[environment.AnnotationAsleep]
			err = mark(ctx, kube, namespace, ns.ResourceVersion, awakeMarks(time.Now(), asleep))
		}
	}
	if err == nil {
		err = converge(ctx, kube, namespace)
	}
	if err != nil {
		return fmt.Errorf("wake %s: %w", namespace, err)
	}
	return nil
}

// marks are changes to annotations. A nil one is removed.
type marks map[string]*string

func stamp(t time.Time) *string { return new(t.UTC().Format(time.RFC3339Nano)) }

func awakeMarks(now time.Time, asleep bool) marks {
	m := marks{environment.AnnotationUsed: stamp(now)}
	if asleep {
		m[environment.AnnotationAsleep], m[environment.AnnotationWoken] = nil, stamp(now)
	}
	return m
}

// change is a merge patch, which fails with a conflict unless the object still has that version.
type change struct {
	Metadata struct {
		Version     string `json:"resourceVersion"`
		Annotations marks  `json:"annotations"`
	} `json:"metadata"`
	Spec size `json:"spec,omitzero"`
}

type size struct {
	Replicas *int32 `json:"replicas,omitempty"`
	Suspend  *bool  `json:"suspend,omitempty"`
}

func patch(ctx context.Context, kube *kubeapi.Client, at kubeapi.At, name, version string, m marks, spec size) error {
	c := change{Spec: spec}
	c.Metadata.Version, c.Metadata.Annotations = version, m
	data, err := json.Marshal(c)
	if err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(ctx, kubeapi.Timeout)
	defer cancel()
	_, err = kube.Of(at).Patch(ctx, name, types.MergePatchType, data, metav1.PatchOptions{FieldManager: fieldManager})
	return err
}

func mark(ctx context.Context, kube *kubeapi.Client, namespace, version string, m marks) error {
	return patch(ctx, kube, kubeapi.At{Resource: kubeapi.Namespaces}, namespace, version, m, size{})
}

func getNamespace(ctx context.Context, kube *kubeapi.Client, name string) (metav1.PartialObjectMetadata, error) {
	return kubeapi.Get[metav1.PartialObjectMetadata](ctx, kube, kubeapi.At{Resource: kubeapi.Namespaces}, name)
}

// workload is what matters here of a Deployment, a StatefulSet or a CronJob.
type workload struct {
	Kind string            `json:"kind"`
	Meta metav1.ObjectMeta `json:"metadata"`
	Spec struct {
		Replicas int32 `json:"replicas"`
		Suspend  bool  `json:"suspend"`
		Claims   struct {
			WhenScaled string `json:"whenScaled"`
		} `json:"persistentVolumeClaimRetentionPolicy"`
	} `json:"spec"`
	Status struct {
		Generation int64 `json:"observedGeneration"`
		Ready      int32 `json:"readyReplicas"`
	} `json:"status"`
}

var scalable = map[string]schema.GroupVersionResource{"Deployment": kubeapi.Deployments, "StatefulSet": kubeapi.StatefulSets, "CronJob": kubeapi.CronJobs}

func listWorkloads(ctx context.Context, kube *kubeapi.Client, namespace string, resources ...schema.GroupVersionResource) (all []workload, _ error) {
	var group errgroup.Group
	lists := make([][]workload, len(resources))
	for i, resource := range resources {
		group.Go(func() (err error) {
			lists[i], err = kubeapi.List[workload](ctx, kube, kubeapi.At{Resource: resource, Namespace: namespace}, "")
			return err
		})
	}
	err := group.Wait()
	for _, list := range lists {
		all = append(all, list...)
	}
	return all, err
}

func (w workload) size() int32 {
	if w.Kind == "CronJob" && !w.Spec.Suspend {
		return 1
	}
	return w.Spec.Replicas
}

func (w workload) sized(n int32) size {
	if w.Kind == "CronJob" {
		return size{Suspend: new(n == 0)}
	}
	return size{Replicas: &n}
}

// step returns the change that a workload needs, or no marks. A HorizontalPodAutoscaler needs none: it rests while its target is at zero.
func (w workload) step(asleep bool) (marks, size) {
	remembered, slept := w.Meta.Annotations[AnnotationSize]
	switch {
	case asleep && (metav1.GetControllerOfNoCopy(&w.Meta) != nil || w.Spec.Claims.WhenScaled == "Delete"):
		// Its operator would scale it back, or its volumes would be deleted.
	case asleep && w.size() > 0:
		return marks{AnnotationSize: new(fmt.Sprint(w.size()))}, w.sized(0)
	case !asleep && slept && w.size() > 0: // somebody has given it another since
		return marks{AnnotationSize: nil}, size{}
	case !asleep && slept:
		n, err := strconv.ParseInt(remembered, 10, 32)
		if err != nil || n < 1 {
			n = 1
		}
		return marks{AnnotationSize: nil}, w.sized(int32(n))
	}
	return nil, size{}
}

// converge makes the workloads agree with their namespace. It ends with a pass that finds nothing to do,
// so what it did on word that had gone out of date, it also undoes.
func converge(ctx context.Context, kube *kubeapi.Client, namespace string) error {
	for range maxPasses {
		workloads, err := listWorkloads(ctx, kube, namespace, kubeapi.Deployments, kubeapi.StatefulSets, kubeapi.CronJobs)
		if err != nil {
			return err
		}
		ns, err := getNamespace(ctx, kube, namespace)
		if err != nil {
			return err
		}
		_, asleep := ns.Annotations[environment.AnnotationAsleep]
		var refusals error // one workload that cannot be changed must not hold back the others
		again := false
		for _, w := range workloads {
			m, spec := w.step(asleep)
			if m == nil {
				continue
			}
			err := patch(ctx, kube, kubeapi.At{Resource: scalable[w.Kind], Namespace: namespace}, w.Meta.Name, w.Meta.ResourceVersion, m, spec)
			if err == nil || apierrors.IsConflict(err) || apierrors.IsNotFound(err) {
				again = true
			} else {
				refusals = errors.Join(refusals, fmt.Errorf("scale %s %s: %w", w.Kind, w.Meta.Name, err))
			}
		}
		if !again {
			return refusals
		}
	}
	return errContended
}
