package e2b_test

import (
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/testenv"
)

func TestInterpreter(t *testing.T) {
	t.Parallel()
	for _, name := range []string{"contexts", "python", "javascript", "bash", "plots"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			testenv.Tool(t, "/usr/bin/node")
			if name == "plots" {
				needPlots(t)
			}
			newWorld(t).suite(usualSDK, "interpreter-"+name)
		})
	}
}

func TestInterpreterExample(t *testing.T) {
	t.Parallel()
	needPlots(t)
	const script, output = "examples/e2b/interpreter.mjs", "read 3 rows\nbar chart of north=12, south=7, in a PNG\nKeyError: 'profit'\n"
	w := newWorld(t)
	if got := w.node(usualSDK, script); got != output {
		t.Errorf("it printed %q", got)
	}
	source, err := os.ReadFile(filepath.Join(testenv.ModuleDir(t), script))
	page, pageErr := os.ReadFile(filepath.Join(testenv.ModuleDir(t), "docs/code-interpreter.md"))
	if w.must(err, pageErr); !strings.Contains(string(page), string(source)) || !strings.Contains(string(page), output) {
		t.Errorf("docs/code-interpreter.md does not show %s and its output as they are", script)
	}
}

// needPlots asks for the libraries where base shows them.
func needPlots(t *testing.T) {
	t.Helper()
	const find = "from importlib.util import find_spec; exit(not (find_spec('matplotlib') and find_spec('pandas')))"
	if err := exec.CommandContext(t.Context(), "/usr/bin/python3", "-I", "-c", find).Run(); err != nil {
		testenv.Need(t, fmt.Errorf("install python3-matplotlib and python3-pandas: %w", err))
	}
}
