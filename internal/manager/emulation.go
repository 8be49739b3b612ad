package manager

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/paddock-sandbox/paddock/internal/choose"
	"github.com/paddock-sandbox/paddock/internal/driver"
	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// An emulated VM runs only code that is trusted, unless the operator allows more. That is settled anew before each
// instance, since a host can lose or gain KVM, and the record then says what the driver must run.

// examine has a driver make its costly trial, if it has one. The caller holds no lock but the op of the sandbox that needs the answer.
func examine(ctx context.Context, d driver.Driver) error {
	examiner, ok := d.(driver.Examiner)
	if !ok {
		return nil
	} else if _, err := d.Probe(); err != nil {
		return nil // no trial could mend that, and whoever needs the boundary hears of it from Probe
	}
	defer time.AfterFunc(time.Second, func() {
		tell(ctx, "trying what the %s boundary can use on this host, which is done once", d.Traits().Name)
	}).Stop()
	return examiner.Examine(ctx)
}

// supportOf is Probe for one who will rely on the answer.
func supportOf(ctx context.Context, d driver.Driver) (driver.Support, error) {
	if err := examine(ctx, d); err != nil {
		return driver.Support{}, err
	}
	return d.Probe()
}

func (m *Manager) emulationOf(d driver.Driver, support driver.Support) choose.Emulation {
	return choose.Emulation{Boundary: d.Traits().Name, Why: support.EmulatedWhy, Allowed: m.AllowEmulation}
}

// candidates are probed only as far as a choice needs. last is left with the answer of the last one probed, which is the one chosen.
func (m *Manager) candidates(ctx context.Context, drivers []driver.Driver, last *driver.Support) (all []choose.Candidate) {
	for _, d := range drivers {
		c := choose.Candidate{Name: d.Traits().Name, Isolation: d.Traits().Isolation, Probe: func() (err error) {
			if *last, err = supportOf(ctx, d); err == nil && last.Emulated {
				return m.emulationOf(d, *last)
			}
			return err
		}}
		if e, ok := d.(driver.Elective); ok {
			c.Preferred, c.Floor = e.IsSetUp(), e.Floor()
		}
		all = append(all, c)
	}
	return all
}

// admitAgain refuses to emulate a sandbox that exists already, if its code may not run so.
func (m *Manager) admitAgain(d driver.Driver, support driver.Support, trusted bool) error {
	if !support.Emulated {
		return nil
	}
	return m.emulationOf(d, support).Admit(trusted, "take its work to a new sandbox with paddock save and --ref")
}

// admitTemplate refuses to emulate what untrusted code left in a template, for a caller whose trust does not cover that.
func (m *Manager) admitTemplate(d driver.Driver, s sandbox.Sandbox, from *basis, vouch string) error {
	if !s.Emulated || from.template == nil {
		return nil
	}
	support, err := d.Probe()
	if err != nil {
		return err
	} else if err := m.emulationOf(d, support).Admit(from.template.Source.Trusted, vouch); err != nil {
		return sandbox.Refused.At("template", "template %s holds what untrusted code left: %v", from.template.Name, err)
	}
	return nil
}

// label notes in s whether its next instance is emulated.
func label(s *sandbox.Sandbox, d driver.Driver, emulated bool) {
	s.Emulated, s.Isolation = emulated, d.Traits().Isolation.If(emulated)
	if s.Notices = without(s.Notices, []string{emulatedNotice(d)}); emulated {
		s.Notices = append(s.Notices, emulatedNotice(d))
	}
}

func emulatedNotice(d driver.Driver) string {
	return fmt.Sprintf("this VM is emulated, so it is slow and has no hardware isolation; paddock doctor --boundary %s says why", d.Traits().Name)
}

// emulatedDetail ends the audit entry of anything that starts an instance.
func emulatedDetail(s sandbox.Sandbox) string {
	if s.Emulated {
		return "; emulated"
	}
	return ""
}

// errOtherProcessor is why memory that was saved with emulation, or without, cannot be restored the other way.
func errOtherProcessor(nowEmulated bool) lostError {
	if nowEmulated {
		return lostError{errors.New("it ran with hardware virtualisation, and is now emulated")}
	}
	return lostError{errors.New("it was emulated, and now has hardware virtualisation")}
}

// checkLimits refuses those that a boundary cannot honour.
func checkLimits(d driver.Driver, limits sandbox.Limits) error {
	sizer, ok := d.(driver.Sizer)
	if !ok {
		return nil
	}
	err := sizer.CheckLimits(limits.WithDefaults())
	if err != nil && sandbox.CodeOf(err) != sandbox.Invalid {
		return sandbox.Invalid.At(cmp.Or(sandbox.FieldOf(err), "limits"), "%v", err)
	}
	return err
}
