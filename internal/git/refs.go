package git

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"path"
	"slices"
	"strings"
)

// Refs maps full names to object ids.
type Refs map[string]string

const refFormat = "--format=%(objectname) %(refname)"

// String is the listing that ParseRefs reads, which is also that of packed-refs.
func (r Refs) String() string {
	var listing strings.Builder
	for _, name := range slices.Sorted(maps.Keys(r)) {
		fmt.Fprintf(&listing, "%s %s\n", r[name], name)
	}
	return listing.String()
}

// MarshalJSON keeps names that are not UTF-8.
func (r Refs) MarshalJSON() ([]byte, error) { return json.Marshal([]byte(r.String())) }

// UnmarshalJSON refuses what is not a ref.
func (r *Refs) UnmarshalJSON(data []byte) (err error) {
	var listing []byte
	if err = json.Unmarshal(data, &listing); err == nil {
		*r, err = ParseRefs(string(listing))
	}
	return err
}

// IDs returns the objects that the refs name, each once.
func (r Refs) IDs() []string { return slices.Compact(slices.Sorted(maps.Values(r))) }

// ParseRefs reads lines of an id and a name.
func ParseRefs(listing string) (Refs, error) {
	r := make(Refs)
	for _, line := range Split(listing, "\n") {
		id, name, _ := strings.Cut(line, " ")
		if !IsObjectID(id) || !IsRefName(name) {
			return nil, fmt.Errorf("%.80q is not a ref", line)
		}
		r[name] = id
	}
	return r, nil
}

// IsRefName follows git check-ref-format.
func IsRefName(name string) bool {
	for part := range strings.SplitSeq(name, "/") {
		if part == "" || part[0] == '.' || strings.HasSuffix(part, ".lock") {
			return false
		}
	}
	return strings.HasPrefix(name, "refs/") && !strings.HasSuffix(name, ".") && !strings.Contains(name, "..") && !strings.Contains(name, "@{") &&
		!strings.ContainsFunc(name, func(r rune) bool { return r <= ' ' || strings.ContainsRune("\x7f~^:?*[\\", r) })
}

// Refs lists those that match the patterns, or all.
func (g Git) Refs(ctx context.Context, patterns ...string) (Refs, error) {
	listing, err := g.Output(ctx, append([]string{"for-each-ref", refFormat}, patterns...)...)
	if err != nil {
		return nil, err
	}
	return ParseRefs(listing)
}

// BranchName returns the nth choice, from 1, of a sandbox's branch.
func (r Refs) BranchName(name string, n int) string {
	prefix := "refs/heads/paddock/"
	if r["refs/heads/paddock"] != "" { // git cannot have both a branch and a directory of that name
		prefix = "refs/heads/paddock-"
	}
	if n == 1 {
		return prefix + name
	}
	return fmt.Sprintf("%s%s-%d", prefix, name, n)
}

// Add files an object under a name of our own, which a user's ref may have taken.
func (r Refs) Add(name, id string) {
	for !r.IsFree(name) {
		name += "_"
	}
	r[name] = id
}

// CheckStorable fails unless all the refs can exist together as files.
func (r Refs) CheckStorable() error {
	for name := range r {
		for rest := name; rest != "."; rest = path.Dir(rest) {
			if len(name) > 1024 || len(path.Base(rest)+".lock") > 255 {
				return fmt.Errorf("the name of the ref %.80q is too long", name)
			} else if rest != name && r[rest] != "" {
				return fmt.Errorf("the ref %.80q lies within another", name)
			}
		}
	}
	return nil
}

// IsFree reports whether a ref could be created.
func (r Refs) IsFree(name string) bool {
	if r[name] != "" {
		return false
	}
	for existing := range r {
		if strings.HasPrefix(existing, name+"/") {
			return false
		}
	}
	return true
}

// Blocks reports whether a ref of that name could not exist beside these.
func (r Refs) Blocks(name string) bool {
	for rest := path.Dir(name); rest != "."; rest = path.Dir(rest) {
		if r[rest] != "" {
			return true
		}
	}
	return !r.IsFree(name)
}
