package oci

import (
	"context"
	"debug/buildinfo"
	"os/exec"
	"regexp"
	"time"
)

// RuntimeDate implements driver.Dated.
func (g *GVisor) RuntimeDate(ctx context.Context) (time.Time, bool) {
	// Built as a Go module, runsc has the version v0.0.0-TIME-COMMIT.
	if info, err := buildinfo.ReadFile(g.Runsc); err == nil {
		if date, ok := dateIn(info.Main.Version); ok {
			return date, true
		}
	}
	// gVisor's own builds print release-DATE.N.
	out, _ := exec.CommandContext(ctx, g.Runsc, "--version").Output() // no output has no date
	return dateIn(string(out))
}

func dateIn(version string) (time.Time, bool) {
	date, err := time.Parse("20060102", regexp.MustCompile(`20\d{6}`).FindString(version))
	return date, err == nil
}
