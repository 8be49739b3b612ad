package client

// EnvironmentSpec describes an application, as the block environment of paddock.yaml does. Paths start at the top of the code.
// In Values and Images, ${name}, ${namespace}, ${host}, ${url}, ${branch}, ${commit}, ${short_commit} and ${pull_request} are filled in.
type EnvironmentSpec struct {
	Chart       string            `json:"chart,omitempty" doc:"The directory of a Helm chart. Give one of chart, kustomize and manifests for a cluster."`
	ValuesFiles []string          `json:"values_files,omitempty" doc:"Files of the chart's values. A later one wins."`
	Values      map[string]any    `json:"values,omitempty" doc:"Values of the chart, over those of the files."`
	Kustomize   string            `json:"kustomize,omitempty" doc:"The directory of a kustomization."`
	Manifests   []string          `json:"manifests,omitempty" doc:"Files or directories of plain manifests."`
	Images      map[string]string `json:"images,omitempty" doc:"Images to use in place of others, by the others' names without a tag."`

	Run     string `json:"run,omitempty" doc:"Without a cluster, a shell command that serves the application. Give one of run and compose."`
	Compose string `json:"compose,omitempty" doc:"Without a cluster, a Compose file."`

	Routes   []EnvironmentRoute   `json:"routes,omitempty" doc:"Where requests go. The default is the only port of the only service."`
	Database *EnvironmentDatabase `json:"database,omitempty" doc:"Asks for a PostgreSQL database of its own."`
	Quota    EnvironmentQuota     `json:"quota,omitzero"`
	Allow    []string             `json:"allow,omitempty" doc:"On a cluster, the RANGE:PORT that trusted code may reach, within the operator's list."`
	Secrets  []string             `json:"secrets,omitempty" doc:"On a cluster, the operator's Secrets to copy in for trusted code."`

	TTLSeconds     float64 `json:"ttl_seconds,omitempty" doc:"How long after its last update it is removed, in use or not. Unlike a sandbox's ttl_seconds, it is no idle clock: that is idle_seconds."`
	IdleSeconds    float64 `json:"idle_seconds,omitempty" doc:"How long it may have no request before it is scaled to zero. -1 is never."`
	Awake          string  `json:"awake,omitempty" doc:"The hours outside which it sleeps, such as Mon-Fri 08:00-19:00 Europe/Berlin."`
	TimeoutSeconds float64 `json:"timeout_seconds,omitempty" doc:"How long a rollout may take."`
	WaitForImages  bool    `json:"wait_for_images,omitempty" doc:"Takes a missing image for one that is still being built, until the timeout."`

	Provider string              `json:"provider,omitempty" doc:"The operator's provider of an API server or a cluster for it alone."`
	Baseline string              `json:"baseline,omitempty" doc:"The branch whose environment runs the services that others have not changed."`
	Services map[string][]string `json:"services,omitempty" doc:"With a baseline, globs of the files that each service is built from."`
}

// EnvironmentRoute sends requests to a service.
type EnvironmentRoute struct {
	Service   string `json:"service,omitempty" doc:"A Service of the cluster, or a service of the Compose file."`
	Port      int    `json:"port,omitempty" doc:"The default is its only one."`
	Path      string `json:"path,omitempty" doc:"A prefix of whole segments. The default is /."`
	Subdomain string `json:"subdomain,omitempty" doc:"Serves it at SUBDOMAIN--NAME, and not at NAME."`
}

// EnvironmentDatabase says what a new database holds. With none of the first three it is empty.
type EnvironmentDatabase struct {
	Template  string `json:"template,omitempty" doc:"A database of the server to copy, which the operator has listed."`
	Dump      string `json:"dump,omitempty" doc:"A file of SQL, as pg_dump writes it."`
	Fixture   string `json:"fixture,omitempty" doc:"A shell command that runs once, in the environment. Beside a template or a dump, it is only for a fork, which gets neither."`
	FixtureIn string `json:"fixture_in,omitempty" doc:"The workload or Compose service whose image runs the fixture. The default is that of the first route."`
}

// EnvironmentQuota bounds all of an environment's pods together.
type EnvironmentQuota struct {
	CPUs        float64 `json:"cpus,omitempty"`
	MemoryBytes int64   `json:"memory_bytes,omitempty"`
	DiskBytes   int64   `json:"disk_bytes,omitempty"`
	Pods        int     `json:"pods,omitempty"`
}
