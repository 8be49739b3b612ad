package manager

import (
	"fmt"
	"log/slog"
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/access"
	"github.com/paddock-sandbox/paddock/internal/driver"
	"github.com/paddock-sandbox/paddock/internal/driver/host"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
	"github.com/paddock-sandbox/paddock/internal/testenv"
)

// boastful claims a limit on processes, and holds none.
type boastful struct{ host.Driver }

func (d boastful) Probe() (driver.Support, error) {
	support, err := d.Driver.Probe()
	support.Enforcement.Pids = sandbox.ByRlimit
	return support, err
}

func TestDoctorTriesALimitBeforeItBelievesIt(t *testing.T) {
	ctx := access.With(t.Context(), access.HostUser("test"))
	d := boastful{host.Driver{Agent: testenv.Program(t, "paddock-agent")}}
	m, err := Open(ctx, Config{Dir: testenv.Dir(t), Drivers: []driver.Driver{d}, Log: slog.New(slog.DiscardHandler)})
	must(t, err)
	defer func() { must(t, m.Close()) }()
	for quick, want := range map[bool]string{true: "rlimit []", false: "none [--pids, held by rlimit, failed when tried: a command went past it;"} {
		report, err := m.Doctor(ctx, Checkup{Quick: quick})
		b := report.Boundaries[0]
		must(t, err, b.Problem)
		if got := fmt.Sprintf("%s %v", b.Enforcement.Pids, b.LimitProblems); !strings.HasPrefix(got, want) || len(m.all()) > 0 {
			t.Errorf("quick %v: got %s, and %d sandboxes are left", quick, got, len(m.all()))
		}
	}
}

func TestTheNextDaemonDiscardsATrial(t *testing.T) {
	ctx := access.With(t.Context(), access.HostUser("test"))
	config := Config{Dir: testenv.Dir(t), Drivers: []driver.Driver{host.Driver{Agent: testenv.Program(t, "paddock-agent")}}, Log: slog.New(slog.DiscardHandler)}
	m, err := Open(ctx, config)
	must(t, err)
	repo := testenv.NewRepo(t, map[string]string{"file": "text"})
	err = m.withTrial(ctx, sandbox.Request{Boundary: "host", Trusted: true, Repo: repo.Dir}, func(trial trial) error {
		_, err := trial.run(ctx, sandbox.Command{Script: "touch made"}, nil)
		must(t, err, m.Close(), os.RemoveAll(filepath.Join(repo.Dir, ".git")))
		return nil
	})
	if sandbox.CodeOf(err) != sandbox.Unavailable {
		t.Errorf("its removal was not cut short: %v", err)
	}
	m, err = Open(ctx, config)
	must(t, err)
	defer func() { must(t, m.Close()) }()
	if left, _ := filepath.Glob(config.Dir + "/[^ti]*/*"); len(left)+len(m.all())+len(m.allRemains()) > 0 { // all but the CA and the store of images
		t.Errorf("left behind: %q, or a record", left)
	}
}
