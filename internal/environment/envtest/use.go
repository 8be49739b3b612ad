package envtest

import (
	"context"
	"crypto/rand"
	"io"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/paddock-sandbox/paddock/internal/testenv"
)

// Get asks for a URL through the ingress controller. header is names and values in turn.
func (in *Installation) Get(t testing.TB, url string, header ...string) testenv.Page {
	t.Helper()
	ctx, cancel := context.WithTimeout(t.Context(), 3*time.Minute)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	must(t, err)
	for i := 0; i < len(header); i += 2 {
		req.Header.Add(header[i], header[i+1])
	}
	resp, err := in.HTTP.Do(req)
	must(t, err)
	defer resp.Body.Close()
	body, err := io.ReadAll(resp.Body)
	must(t, err)
	return testenv.Page{Status: resp.StatusCode, Header: resp.Header, Body: string(body), Refusal: resp.Header.Get("Paddock-Error")}
}

// Reap runs the CronJob's pod once, and returns what it printed and whether it succeeded.
func (in *Installation) Reap(t testing.TB) (log string, succeeded bool) {
	t.Helper()
	job := "reap-" + strings.ToLower(rand.Text()[:8])
	in.Kubectl(t, "create", "job", job, "--from=cronjob/"+in.Name+"-reaper")
	in.Kubectl(t, "wait", "job/"+job, "--for=jsonpath={.status.conditions[0].type}", "--timeout=5m")
	return in.Kubectl(t, "logs", "job/"+job), in.Kubectl(t, "get", "job/"+job, "--output=jsonpath={.status.conditions[0].reason}") == "CompletionsReached"
}
