package main

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"text/tabwriter"
	"time"

	"github.com/paddock-sandbox/paddock/client"
)

// imageProject has a devcontainer with a Dockerfile, a Feature and a hook. The directory root has the files of its images.
var imageProject = map[string]string{
	".gitignore":                                "root\n",
	"root/Dockerfile":                           "FROM scratch\nCOPY . /\nRUN [\"/bin/busybox\", \"--install\", \"-s\", \"/bin\"]\n",
	"root/etc/passwd":                           "root:x:0:0::/root:/bin/sh\n",
	".devcontainer/Dockerfile":                  "FROM small\nRUN echo built >/built\n",
	".devcontainer/f/install.sh":                "#!/bin/sh\necho installed >/installed\n",
	".devcontainer/f/devcontainer-feature.json": `{"id": "f", "version": "1.0.0"}`,
	".devcontainer/devcontainer.json":           `{"build": {"dockerfile": "Dockerfile"}, "features": {"./f": {}}, "onCreateCommand": "echo created >/created"}`,
}

func benchImages(ctx context.Context, bin, dir string, rounds int) error {
	busybox, err := exec.LookPath("busybox")
	if err != nil {
		fmt.Println("images is not measured: that needs a static busybox:", err)
		return nil
	}
	project := filepath.Join(dir, "devcontainer")
	if err := writeProject(ctx, project, imageProject); err != nil {
		return err
	} else if _, err := timed(exec.CommandContext(ctx, "install", "-D", busybox, project+"/root/bin/busybox")); err != nil {
		return err
	}
	return withSession(ctx, bin, dir, func(s session) error {
		if err := cmp.Or(s.buildFilled(ctx, "small", project+"/root", 160), s.buildFilled(ctx, "large", project+"/root", 20_000)); err != nil {
			return err
		}
		fmt.Printf("A create and its first command, through the Go client: medians of %d turns each, on %d CPUs, as user %d\n\n", rounds, runtime.NumCPU(), os.Getuid())
		table := tabwriter.NewWriter(os.Stdout, 0, 0, 2, ' ', 0)
		fmt.Fprintln(table, "BOUNDARY\tFROM\tTIME\tAGAINST\tTIME\tRATIO\tTARGET")
		for _, boundary := range []string{"gvisor", "container"} {
			from := func(repo string, recipe client.Recipe) client.CreateRequest {
				return client.CreateRequest{Boundary: boundary, Trusted: true, Repo: repo, Recipe: recipe}
			}
			for _, c := range []struct {
				what, against string
				requests      [2]client.CreateRequest
				target        float64
			}{
				{"an image of 1 GB", "one of 10 MB", [2]client.CreateRequest{from("", client.Recipe{Image: "large"}), from("", client.Recipe{Image: "small"})}, 1.1},
				{"a built devcontainer", "base, with the same code", [2]client.CreateRequest{from(project, client.Recipe{Devcontainer: "."}), from(project, client.Recipe{})}, 2},
			} {
				times, err := s.timeCreates(ctx, c.requests, rounds)
				if err != nil {
					return err
				}
				ratio := float64(times[0]) / float64(times[1])
				fmt.Fprintf(table, "%s\t%s\t%.1f ms\t%s\t%.1f ms\t%.2fx\t%gx: %s\n", boundary, c.what, ms(times[0]), c.against, ms(times[1]), ratio, c.target, verdict(ratio <= c.target))
			}
		}
		return table.Flush()
	})
}

// buildFilled builds an image of root, with so many more files of 50 KB.
func (s session) buildFilled(ctx context.Context, name, root string, files int) error {
	self, err := os.Executable()
	if err != nil {
		return err
	}
	filling := exec.CommandContext(ctx, self, fillVerb, fmt.Sprint(files), "50000")
	filling.Dir = root
	if _, err := timed(filling); err != nil {
		return err
	}
	_, err = s.BuildImage(ctx, client.BuildImageRequest{Name: name, Create: client.CreateRequest{Recipe: client.Recipe{Dockerfile: "Dockerfile", BuildFrom: root}}})
	return err
}

// timeCreates has two requests take turns. Those that are not counted build and unpack.
func (s session) timeCreates(ctx context.Context, requests [2]client.CreateRequest, rounds int) (medians [2]time.Duration, _ error) {
	var all [2][]time.Duration
	for turn := range 2 * (warmUp + rounds) {
		request, argv := requests[turn%2], []string{"true"}
		if request.Devcontainer != "" {
			argv = []string{"test", "-s", "/built", "-a", "-s", "/installed", "-a", "-s", "/created"}
		}
		rest()
		began := time.Now()
		box, err := s.Create(ctx, request)
		if err != nil {
			return medians, err
		}
		_, err = s.output(ctx, box.ID, argv...)
		all[turn%2] = append(all[turn%2], time.Since(began))
		if err := cmp.Or(err, s.discard(ctx, box)); err != nil {
			return medians, err
		}
	}
	return [2]time.Duration{median(all[0][warmUp:]), median(all[1][warmUp:])}, nil
}
