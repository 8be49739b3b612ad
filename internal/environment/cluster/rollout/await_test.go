package rollout

import (
	"context"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	batchv1 "k8s.io/api/batch/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/rest"

	"github.com/paddock-sandbox/paddock/internal/environment/cluster/plan"
)

func TestAWaitEndsThoughItsWatchIsSilent(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		switch w.Header().Set("Content-Type", "application/json"); {
		case r.URL.Query().Has("watch"):
			<-r.Context().Done()
		case strings.HasSuffix(r.URL.Path, "/finished"):
			_, _ = io.WriteString(w, `{"apiVersion": "batch/v1", "kind": "Job", "metadata": {"name": "finished", "uid": "u"}, "status": {"conditions": [{"type": "Complete", "status": "True"}]}}`)
		default:
			w.WriteHeader(http.StatusNotFound)
		}
	}))
	t.Cleanup(server.Close)
	actor, err := NewActor(&rest.Config{Host: server.URL}, "", "")
	if err != nil {
		t.Fatal(err)
	}
	job := func(name string) Object {
		return plan.Make("Job", &batchv1.Job{ObjectMeta: metav1.ObjectMeta{Name: name, Namespace: "shop", UID: "u"}})
	}
	ctx, cancel := context.WithTimeoutCause(t.Context(), time.Minute, ErrTimeout)
	defer cancel()
	if err := actor.Await(ctx, Wait{}, job("finished")); err != nil {
		t.Error(err)
	}
	if err := actor.Await(ctx, Wait{}, job("gone")); err == nil || !strings.Contains(err.Error(), "Job/gone was deleted") {
		t.Errorf("got %v", err)
	}
}
