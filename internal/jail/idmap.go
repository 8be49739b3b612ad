package jail

import (
	"fmt"
	"os"
	"strings"
)

// MapTools are the programs that runsc, when not root, calls to map ids. The
// real ones are setuid and often not installed. Mapping one's own id needs no
// privilege, so the helper stands in for them.
var MapTools = map[string]string{"newuidmap": "uid_map", "newgidmap": "gid_map"}

// MapIDs does the job of one of MapTools. args are a pid and one range.
func MapIDs(tool string, args []string) error {
	if len(args) != 4 {
		return fmt.Errorf("%s takes a pid and one range, not %q", tool, args)
	}
	proc := "/proc/" + args[0] + "/"
	if MapTools[tool] == "gid_map" {
		if err := os.WriteFile(proc+"setgroups", []byte("deny"), 0); err != nil {
			return err
		}
	}
	return os.WriteFile(proc+MapTools[tool], []byte(strings.Join(args[1:], " ")), 0)
}
