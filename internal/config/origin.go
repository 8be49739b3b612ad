package config

import (
	"fmt"
	"slices"
)

// originKeys each say what a sandbox starts from.
var originKeys = []string{Template, Image, Dockerfile, Devcontainer}

// replacesOrigin reports whether over names another kind of thing to start from than the one that under is about.
func replacesOrigin(over, under Setting) bool {
	about := under.Key
	if about == BuildContext || about == BuildTarget || about == BuildArgs {
		about = Dockerfile
	}
	return over.Key != about && slices.Contains(originKeys, over.Key) && slices.Contains(originKeys, about)
}

func (all Settings) checkOrigin() error {
	switch given := all.Of(originKeys...); {
	case len(given) < 2:
		return nil
	case given[1].At.InFile():
		return given[1].At.errorf("both %s and %s say what the sandbox starts from; remove one of them", given[0].Key, given[1].Key)
	default:
		return fmt.Errorf("both --%s and --%s say what the sandbox starts from; give one of them", given[0].Key, given[1].Key)
	}
}
