package provider

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"path/filepath"
	"slices"
	"strings"

	"github.com/paddock-sandbox/paddock/internal/environment/program"
	"github.com/paddock-sandbox/paddock/internal/fstree"
)

// terraform applies a module that has the variable name and the output kubeconfig, with a state for each environment.
type terraform struct{}

func (terraform) data(c call) string { return filepath.Join(c.dir, "terraform") }

func (t terraform) command(c call, verb string, flags ...string) (program.Program, []string) {
	p := c.program("TF_DATA_DIR="+t.data(c), "TF_IN_AUTOMATION=1", "CHECKPOINT_DISABLE=1")
	return p, append([]string{c.Program, "-chdir=" + c.Config, verb, "-no-color"}, flags...)
}

func (terraform) pairs(c call, flag string, values map[string]string) (flags []string) {
	for _, key := range slices.Sorted(maps.Keys(values)) {
		flags = append(flags, flag+"="+key+"="+strings.ReplaceAll(values[key], "${name}", c.name))
	}
	return flags
}

func (t terraform) init(ctx context.Context, c call) error {
	backend, local := c.Backend, len(c.Backend) == 0
	if local {
		backend = map[string]string{"path": filepath.Join(c.dir, "terraform.tfstate")}
	}
	p, argv := t.command(c, "init", "-input=false", "-reconfigure")
	if err := p.Run(ctx, append(argv, t.pairs(c, "-backend-config", backend)...)...); err != nil {
		return err
	}
	// Without a backend block it only warns, and would keep one state for all in the module's directory.
	chosen, err := fstree.ReadJSON[struct{ Backend struct{ Type string } }](filepath.Join(t.data(c), "terraform.tfstate"))
	switch kind := chosen.Backend.Type; {
	case err != nil && !errors.Is(err, fs.ErrNotExist):
		return err
	case kind == "":
		return fmt.Errorf(`%s has no backend block; add terraform { backend "local" {} } to it, or another kind`, c.Config)
	case local && kind != "local":
		return fmt.Errorf("the module's backend is %s; give its settings under backend, with ${name} in the state's key", kind)
	case c.away && kind == "local": // it would destroy nothing, and succeed
		return errors.New("its state is in the daemon's home, so the daemon will delete it; for the CronJob to do so, give it a remote backend")
	}
	return nil
}

func (t terraform) change(ctx context.Context, c call, verb string) error {
	if err := t.init(ctx, c); err != nil {
		return err
	}
	p, argv := t.command(c, verb, "-input=false", "-auto-approve", "-lock-timeout=1m", "-var=name="+c.name)
	return p.Run(ctx, append(argv, t.pairs(c, "-var", c.Variables)...)...)
}

func (t terraform) create(ctx context.Context, c call) error { return t.change(ctx, c, "apply") }
func (t terraform) delete(ctx context.Context, c call) error { return t.change(ctx, c, "destroy") }

func (t terraform) kubeconfig(ctx context.Context, c call) ([]byte, error) {
	p, argv := t.command(c, "output", "-raw", "kubeconfig")
	return p.Ask(ctx, argv...)
}
