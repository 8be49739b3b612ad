package kube

import (
	"reflect"
	"strings"
	"testing"
	"time"

	"golang.org/x/text/encoding/unicode"
	corev1 "k8s.io/api/core/v1"

	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

const leastFile = "images:\n  agent: registry.example/agent:1\n  base: registry.example/base:1\n"

const fullFile = leastFile + `name: team
kubeconfig: kube/config
workload: pod
runtime:
  class: gvisor
  isolation: own_kernel
  node_selector: {pool: "010"}
  tolerations:
    - {key: sandbox, operator: Exists, effect: NoExecute, tolerationSeconds: 30}
network:
  reach: direct
  daemon_addresses: [192.0.2.7]
storage: {enforces_size: true}
defaults: {cpus: 1.5, memory: 2G}
quota: {pods: 10, limits.memory: 64Gi}
deadline_slack: 2h
`

func TestAFileIsRead(t *testing.T) {
	c, err := parse("/etc/paddock/kubernetes.yaml", []byte(fullFile))
	if err != nil {
		t.Fatal(err)
	}
	for what, pair := range map[string][2]any{
		"the namespace":  {c.Namespace, "team"},
		"the kubeconfig": {c.Kubeconfig, "/etc/paddock/kube/config"},
		"the isolation":  {c.isolation(), sandbox.OwnKernel},
		"the selector":   {c.Runtime.NodeSelector, map[string]string{"pool": "010"}},
		"tolerations":    {c.Runtime.Tolerations, []corev1.Toleration{{Key: "sandbox", Operator: "Exists", Effect: "NoExecute", TolerationSeconds: new(int64(30))}}},
		"the defaults":   {c.defaultLimits(), sandbox.Limits{CPUs: 1.5, Memory: 2 * sandbox.GiB, Disk: 20 * sandbox.GiB}},
		"the quota":      {[]int64{c.Quota.Pods().Value(), c.Quota.Name("limits.memory", "").Value(), c.Quota.Name(claims, "").Value()}, []int64{10, 64 << 30, 1024}},
		"the slack":      {c.DeadlineSlack, Span(2 * time.Hour)},
		"the storage":    {c.Storage.EnforcesSize, true},
	} {
		if !reflect.DeepEqual(pair[0], pair[1]) {
			t.Errorf("%s: got %v, want %v", what, pair[0], pair[1])
		}
	}
}

func TestAFileReadsTheSameHoweverItWasSaved(t *testing.T) {
	want, err := parse("/k.yaml", []byte(fullFile))
	if err != nil {
		t.Fatal(err)
	}
	wide, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(fullFile)
	for how, text := range map[string]string{
		"with a BOM": "\ufeff" + fullFile, "in UTF-16": wide, "with CRLF": strings.ReplaceAll(fullFile, "\n", "  # a note\r\n"),
		"with trailing commas": strings.NewReplacer("}", ",}", "]", ",]").Replace(fullFile),
		"in odd case":          strings.NewReplacer("node_selector", "nodeSelector", "own_kernel", "Own-Kernel", "direct", "Direct", "true", "Yes", "2G", "2 gib", "Exists", "exists").Replace(fullFile),
		"with a lone value":    strings.Replace(fullFile, "[192.0.2.7]", "192.0.2.7", 1),
	} {
		if got, err := parse("/k.yaml", []byte(text)); err != nil || !reflect.DeepEqual(got, want) {
			t.Errorf("%s: got %+v, %v", how, got, err)
		}
	}
}

func TestABadFileIsRefusedWithItsPlaceAndTheFix(t *testing.T) {
	for more, want := range map[string]string{
		"runtme: {}":                           `k.yaml:4:1: there is no key "runtme" here; the nearest is runtime`,
		"version: 2":                           "k.yaml:4:10: the version is 2",
		"runtime: {isolation: own_kernel}":     "name the RuntimeClass as runtime.class",
		"runtime: {isolation: none}":           "write own_kernel for gVisor",
		"runtime: gvisor":                      "keys with values belong here",
		"runtime: {tolerations: {effect: No}}": "NoSchedule",
		"network: {reach: direct}":             "pods must know whom to let in",
		"network: {daemon_addresses: a}":       "write reach: direct",
		"name: My Team":                        "use lower-case letters",
		"name: a\nName: b":                     "is given on line 4 too",
		"name: [a]":                            "name takes one value",
		"defaults: {memory: 512}":              "k.yaml:4:20: in defaults, memory is 512 bytes",
		"defaults: {cpus: 0}":                  "k.yaml:4:18: defaults.cpus is 0",
		"requests: {cpus: NaN}":                "write a number",
		"quota: {pods: many}":                  `quota.pods is "many"`,
		"quota: {pods: -1}":                    "quota.pods is below zero",
		"storage: {enforces_size: maybe}":      "write true or false",
		"deadline_slack: 0":                    "a second or more",
		"access: {cluster_role: a}":            "needs both",
	} {
		if _, err := parse("k.yaml", []byte(leastFile+more)); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%s: got %v, want %q", more, err, want)
		}
	}
	if _, err := parse("k.yaml", nil); err == nil || !strings.Contains(err.Error(), "make images") {
		t.Errorf("an empty file: got %v", err)
	}
}

// FuzzParse checks that no file that is taken can open a namespace to more than the daemon.
func FuzzParse(f *testing.F) {
	f.Add([]byte(fullFile))
	f.Add([]byte(leastFile + "network: {reach: direct, daemon_labels: {app: paddock}}"))
	f.Add([]byte(leastFile))
	f.Fuzz(func(t *testing.T, data []byte) {
		c, err := parse("k.yaml", data)
		if err != nil {
			return
		}
		policy := (&Driver{config: c}).policy(new(space)).Spec
		if len(policy.Egress) > 0 || len(policy.PolicyTypes) != 2 {
			t.Fatalf("the policy lets something out: %+v", policy)
		}
		for _, rule := range policy.Ingress {
			if len(rule.From) == 0 || len(rule.Ports) != 1 {
				t.Fatalf("the policy lets everybody in: %+v", rule)
			}
		}
	})
}
