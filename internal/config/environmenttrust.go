package config

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/environment"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// EnvironmentLoosenings returns the settings of the block that need approval in a place, less those that flags replace or repeat.
func (f File) EnvironmentLoosenings(flags environment.Spec, place environment.Place) (found []Loosening) {
	s := f.block.spec
	add := func(loosens bool, key, flag, value, effect string) {
		if loosens {
			found = append(found, Loosening{Grant{Flag: "--" + flag + " " + Quote(value)}, effect, f.block.position(key)})
		}
	}
	const above = "is above the default"
	add(s.TTLSeconds > environment.DefaultTTL.Seconds() && flags.TTLSeconds == 0, "ttl", "ttl", sandbox.FormatSpan(environment.Seconds(s.TTLSeconds)), above)
	if seed := s.Database; seed != nil {
		add(seed.Template != "" && flags.Database == nil, "database.template", "database-template", seed.Template, "gives it a copy of that database")
	}
	if place != environment.Cluster {
		return found
	}
	q, usual, given := s.Quota, environment.DefaultQuota(), flags.Quota
	add(q.CPUs > usual.CPUs && given.CPUs == 0, "quota.cpus", "quota", fmt.Sprint("cpus=", q.CPUs), above)
	add(q.MemoryBytes > usual.MemoryBytes && given.MemoryBytes == 0, "quota.memory", "quota", "memory="+exactSize(q.MemoryBytes), above)
	add(q.DiskBytes > usual.DiskBytes && given.DiskBytes == 0, "quota.disk", "quota", "disk="+exactSize(q.DiskBytes), above)
	add(q.Pods > usual.Pods && given.Pods == 0, "quota.pods", "quota", fmt.Sprint("pods=", q.Pods), above)
	add(s.Provider != "" && flags.Provider == "", "provider", "provider", s.Provider, "makes it the administrator of an API server")
	add(s.Baseline != "" && flags.Baseline == "", "baseline", "baseline", s.Baseline, "lets it reach that branch's services, and take their requests")
	for _, reach := range s.Allow {
		add(!slices.Contains(flags.Allow, reach), "allow", "cluster-allow", reach, "lets its pods connect there")
	}
	for _, name := range s.Secrets {
		add(!slices.Contains(flags.Secrets, name), "secrets", "cluster-secret", name, "gives it that Secret of the operator's")
	}
	return found
}

// Hidden returns the patterns of hide that need no approval. They are all that a cluster takes from the top level.
func (all Settings) Hidden() (patterns []string) {
	for _, s := range all.Of(Hide) {
		if effect, _ := s.effect(); effect == "" {
			patterns = append(patterns, s.Value)
		}
	}
	return patterns
}

// exactSize never rounds, since an approval is of one amount.
func exactSize(n int64) string {
	if back, _ := sandbox.ParseSize(sandbox.FormatSize(n)); back == n {
		return sandbox.FormatSize(n)
	}
	return strconv.FormatInt(n, 10)
}

// MergeEnvironment lays over a Spec the flags that EnvironmentLoosenings names.
func MergeEnvironment(s, flags environment.Spec) environment.Spec {
	join := func(own, more []string) []string {
		return slices.Concat(own, slices.DeleteFunc(slices.Clone(more), func(item string) bool { return slices.Contains(own, item) }))
	}
	s.TTLSeconds, s.Provider, s.Baseline = cmp.Or(flags.TTLSeconds, s.TTLSeconds), cmp.Or(flags.Provider, s.Provider), cmp.Or(flags.Baseline, s.Baseline)
	s.Allow, s.Secrets = join(s.Allow, flags.Allow), join(s.Secrets, flags.Secrets)
	q, over := &s.Quota, flags.Quota
	q.CPUs, q.MemoryBytes, q.DiskBytes, q.Pods = cmp.Or(over.CPUs, q.CPUs), cmp.Or(over.MemoryBytes, q.MemoryBytes), cmp.Or(over.DiskBytes, q.DiskBytes), cmp.Or(over.Pods, q.Pods)
	if flags.Database != nil {
		seed := *cmp.Or(s.Database, new(environment.Seed))
		seed.Template, seed.Dump, s.Database = flags.Database.Template, "", &seed
	}
	return s
}

// SetQuota reads KEY=VALUE, or several with commas between them, as the key quota would.
func SetQuota(q *environment.Quota, text string) error {
	for pair := range strings.SplitSeq(text, ",") {
		name, value, _ := strings.Cut(pair, "=")
		fields := quotaFields(q)
		i := slices.IndexFunc(fields, func(f field) bool { return f.name == fold(name) })
		if i < 0 || fields[i].read(node{shape: scalar, text: value}, name) != nil {
			return fmt.Errorf("%.80q is not valid; write such as cpus=4, memory=8G, disk=20G or pods=20", pair)
		}
	}
	return nil
}
