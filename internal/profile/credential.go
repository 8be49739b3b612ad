package profile

import (
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/paddock-sandbox/paddock/internal/egress"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

const (
	// soon is how near the end of a login is worth a notice.
	soon = 2 * time.Hour
	// maxJSONBytes bounds a login file or a package.json.
	maxJSONBytes = 32 * sandbox.MiB
)

// credential is a key or an access token, and never a refresh token.
type credential struct {
	// name is the variable that holds its placeholder. Without a value it is the project's stored secret.
	name, value string
	// source says where it came from, for a message.
	source  string
	expires time.Time
	// services, if set, are where it is used, in place of the API.
	services []service
	// env and login are what the CLI must know of the account. They hold nothing secret.
	env   map[string]string
	login string
}

func (p Profile) credential(u User, api endpoint) (credential, error) {
	for _, name := range p.keys {
		if value := u.Getenv(name); strings.TrimSpace(value) != "" {
			return credential{name: name, value: value, source: "your " + name}, nil
		}
	}
	stored, err := u.Stored()
	if err != nil {
		return credential{}, err
	}
	covers := func(host string) bool {
		place, err := egress.ParsePlace(host)
		return err == nil && place.Covers(api.place)
	}
	for _, name := range p.keys {
		for _, s := range stored {
			if s.Name == name && slices.ContainsFunc(s.Hosts, covers) {
				return credential{name: name, source: "the stored secret " + name}, nil
			}
		}
	}
	useKey := fmt.Sprintf("set %s, or store it with paddock secret set %s@%s", strings.Join(p.keys, " or "), p.keys[0], api.place)
	switch c, err := p.login(u); {
	case err != nil:
		return credential{}, fmt.Errorf("%w; outside Paddock %s, or %s", err, p.logIn, useKey)
	case c == nil:
		return credential{}, fmt.Errorf("%s has no key and no login file here; %s, or outside Paddock %s", p.Title, useKey, p.logIn)
	case c.services != nil && api.moved:
		return credential{}, fmt.Errorf("%s is set, and %s is not for that host; unset it, or %s", p.BaseVariable, c.source, useKey)
	case !c.expires.IsZero() && !c.expires.After(u.Now):
		return credential{}, fmt.Errorf("%s has expired, and Paddock does not renew it; run %s once outside Paddock, or %s", c.source, p.Name, useKey)
	default:
		return *c, nil
	}
}

// readJSON returns the zero value for a file that is missing. No error quotes the file.
func readJSON[T any](name string) (value T, err error) {
	info, err := os.Stat(name)
	if errors.Is(err, fs.ErrNotExist) {
		return value, nil
	} else if err != nil {
		return value, err
	}
	if !info.Mode().IsRegular() || info.Size() > maxJSONBytes {
		return value, fmt.Errorf("%s is not a regular file of up to %s", name, sandbox.FormatSize(maxJSONBytes))
	}
	data, err := os.ReadFile(name)
	if err == nil && json.Unmarshal(data, &value) != nil {
		err = fmt.Errorf("%s is not in a format that Paddock knows", name)
	}
	return value, err
}

// fromMillis takes 0 for no time.
func fromMillis(ms float64) time.Time {
	if ms == 0 {
		return time.Time{}
	}
	return time.UnixMilli(int64(ms))
}

// literal returns a string as JSON and TOML write it.
func literal(text string) string {
	data, _ := json.Marshal(text) // a string cannot fail
	return string(data)
}
