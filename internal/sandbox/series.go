package sandbox

import (
	"cmp"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"
)

// A series is a name under which a project keeps several snapshots, its editions. Each is named SERIES:ID, is
// also found as SERIES:TAG by each of its tags, and is deleted when it has none left.

// DefaultTag is the one that is meant where none is written.
const DefaultTag = "default"

// MaxTags bounds those of one snapshot.
const MaxTags = 64

// Tag leads to one snapshot of a series. Its JSON is part of a stored format.
type Tag struct {
	Name       string    `json:"name"`
	AssignedAt time.Time `json:"assigned_at"`
}

// Label is the place that a snapshot is to take in a series.
type Label struct {
	Series string
	Tags   []string
}

// These are compiled at their first use, since the agent would pay for them at every start.
var (
	seriesPattern = sync.OnceValue(func() *regexp.Regexp {
		return regexp.MustCompile(`^([a-z0-9_][a-z0-9_.-]{0,62}/)?[a-z0-9_][a-z0-9_.-]{0,127}$`)
	})
	tagPattern = sync.OnceValue(func() *regexp.Regexp { return regexp.MustCompile(`^[a-z0-9_][a-z0-9_.-]{0,127}$`) })
)

// SplitTag reads [PROJECT/]SERIES[:TAG], in which case does not count. Any other prefix is part of the series' name.
func SplitTag(project, ref string) (series, tag string) {
	series, tag, _ = strings.Cut(strings.ToLower(ref), ":")
	return strings.TrimPrefix(series, project+"/"), tag
}

// ParseLabel returns the label of a name, which may end in a tag, and of further tags.
func ParseLabel(project, name string, more []string) (Label, error) {
	series, tag := SplitTag(project, name)
	if strings.Contains(name, ":") {
		more = append([]string{tag}, more...)
	}
	tags, err := ParseTags(more)
	switch {
	case !seriesPattern().MatchString(series) || strings.HasPrefix(series, project+"/"): // which SplitTag would shorten again
		err = Invalid.At("name", "the name %.200q is not valid; write [TEAM/]NAME[:TAG], with up to 128 letters, digits, underscores, dots and hyphens in NAME", name)
	case series == BaseTemplate || strings.HasPrefix(series, string(KindPrepared)+"-"):
		err = errOwnName
	case len(tags) == 0:
		tags = []string{DefaultTag}
	}
	return Label{series, tags}, err
}

// ParseTags returns each once, in lower case.
func ParseTags(written []string) (tags []string, _ error) {
	if len(written) > MaxTags {
		return nil, Invalid.At("tags", "there are %d tags; the limit is %d", len(written), MaxTags)
	}
	for _, tag := range written {
		if tag = strings.ToLower(tag); !tagPattern().MatchString(tag) {
			return nil, Invalid.At("tags", "the tag %.200q is not valid; use up to 128 letters, digits, underscores, dots and hyphens, such as v1.2", tag)
		} else if !slices.Contains(tags, tag) {
			tags = append(tags, tag)
		}
	}
	return tags, nil
}

// Edition is what follows the series in the name of one of its snapshots.
func (t Template) Edition() string { return strings.TrimPrefix(t.Name, t.Series+":") }

// Answers reports whether it is the snapshot of a series that a tag, or an edition's id, leads to.
func (t Template) Answers(series, tag string) bool {
	tag = cmp.Or(tag, DefaultTag)
	return t.Series != "" && t.Series == series && (tag == t.Edition() || slices.ContainsFunc(t.Tags, func(own Tag) bool { return own.Name == tag }))
}

// Startup is what a built template has settled for the sandboxes that come from it. Its JSON is part of a stored format.
type Startup struct {
	// User runs the commands that name none, and Dir, if set, is where they start.
	User string `json:"user,omitempty"`
	Dir  string `json:"dir,omitempty"`
	// Command runs in the background from each start on, unless the processes are restored. Ready is tried until it succeeds.
	Command string `json:"command,omitempty"`
	Ready   string `json:"ready,omitempty"`
	// Env is for those two and for the steps of a build, and for no other command.
	Env map[string]string `json:"env,omitempty"`
}
