package helm

import (
	"fmt"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/environment/envtest"
	"github.com/paddock-sandbox/paddock/internal/testenv"
	"github.com/paddock-sandbox/paddock/internal/testenv/cluster"
)

func TestClusterKeepsPodsFromTheRouter(t *testing.T) {
	in := envtest.Install(t, envtest.Options{NoDatabase: true})
	router := in.Settings.Cluster.Router
	at := "--namespace=" + in.Cluster.Namespace(t)
	in.Cluster.Kubectl(t, "", at, "run", "other", "--image="+cluster.Busybox, `--overrides={"spec": {"terminationGracePeriodSeconds": 0}}`, "--", "sleep", "600")
	in.Kubectl(t, "create", "ingress", "tried", "--class="+cluster.IngressName, fmt.Sprintf("--rule=%s.%s/*=%s:80", in.Name, cluster.Domain, router))
	testenv.Eventually(t, "the router answers the ingress controller", func() bool { return in.Get(t, "https://"+in.Name+"."+cluster.Domain).Refusal != "" })

	in.Cluster.Kubectl(t, "", at, "wait", "--for=condition=Ready", "pod/other", "--timeout=2m")
	visit := func() string {
		_, err := in.Cluster.Try(t.Context(), "", at, "exec", "other", "--", "timeout", "5", "wget", "-qO-", "http://"+router+"."+in.Name)
		return fmt.Sprint(err)
	}
	testenv.Eventually(t, "another pod is refused", func() bool { return strings.Contains(visit(), "Connection refused") })
	in.Kubectl(t, "delete", "networkpolicy", router)
	testenv.Eventually(t, "it gets an answer once the policy is gone", func() bool { return strings.Contains(visit(), "HTTP/1.1 4") })
}
