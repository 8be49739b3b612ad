package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"path/filepath"
	"strconv"
	"strings"

	"k8s.io/client-go/tools/clientcmd"
	clientcmdapi "k8s.io/client-go/tools/clientcmd/api"
)

// The API server's metrics have no label for a caller, but they have one for a FlowSchema.
// This one takes the daemon's requests alone, to the level that they would have gone to anyway.
const identity = `---
{apiVersion: v1, kind: Namespace, metadata: {name: paddock}}
---
{apiVersion: v1, kind: ServiceAccount, metadata: {name: paddockd, namespace: paddock}}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: paddockd}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: cluster-admin}
subjects: [{kind: ServiceAccount, name: paddockd, namespace: paddock}]
---
apiVersion: flowcontrol.apiserver.k8s.io/v1
kind: FlowSchema
metadata: {name: paddockd}
spec:
  matchingPrecedence: 5
  priorityLevelConfiguration: {name: workload-low}
  rules:
    - subjects: [{kind: ServiceAccount, serviceAccount: {name: paddockd, namespace: paddock}}]
      resourceRules: [{verbs: ["*"], apiGroups: ["*"], resources: ["*"], clusterScope: true, namespaces: ["*"]}]
      nonResourceRules: [{verbs: ["*"], nonResourceURLs: ["*"]}]
`

// newIdentity returns a kubeconfig whose requests are counted.
func (s site) newIdentity(ctx context.Context) (file string, _ error) {
	if err := s.apply(ctx, identity); err != nil {
		return "", err
	}
	token, err := s.Try(ctx, "", "create", "token", "paddockd", "--namespace=paddock", "--duration="+longest.String())
	config, loadErr := clientcmd.LoadFromFile(s.Kubeconfig)
	if err := errors.Join(err, loadErr); err != nil {
		return "", err
	}
	for user := range config.AuthInfos {
		config.AuthInfos[user] = &clientcmdapi.AuthInfo{Token: token}
	}
	file = filepath.Join(s.dir, "paddockd.conf")
	return file, clientcmd.WriteToFile(*config, file)
}

// requests is how many the API server has had from the daemon, the start of each watch included.
// Those for a log or an exec pass no FlowSchema, and nobody else makes any.
func (s site) requests(ctx context.Context) (int, error) {
	text, err := s.core.Get().AbsPath("/metrics").SetHeader("Accept", "text/plain").DoRaw(ctx)
	m := metrics(text)
	return int(m.sum("apiserver_flowcontrol_dispatched_requests_total", `flow_schema="paddockd"`) +
		m.sum("apiserver_request_total", `subresource="log"`) + m.sum("apiserver_request_total", `subresource="exec"`)), err
}

// metrics are in Prometheus's text format.
type metrics string

// sum adds up the series of a name whose labels have some text.
func (m metrics) sum(name, label string) (total float64) {
	for line := range strings.Lines(string(m)) {
		if rest, found := strings.CutPrefix(line, name); found && strings.IndexAny(rest, "{ ") == 0 && strings.Contains(rest, label) {
			value, _ := strconv.ParseFloat(strings.TrimSpace(rest[strings.LastIndexByte(rest, ' '):]), 64) // the format has a number there
			total += value
		}
	}
	return total
}

func scrape(ctx context.Context, url, key string) (metrics, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, url, nil)
	if err != nil {
		return "", err
	}
	request.Header.Set("Authorization", "Bearer "+key)
	response, err := http.DefaultClient.Do(request)
	if err != nil {
		return "", err
	}
	defer response.Body.Close()
	text, err := io.ReadAll(response.Body)
	if err == nil && response.StatusCode != http.StatusOK {
		err = fmt.Errorf("read the daemon's metrics: %s: %s", response.Status, text)
	}
	return metrics(text), err
}
