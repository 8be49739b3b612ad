package main

import (
	"crypto/rand"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"golang.org/x/sys/unix"
)

const cgroupRoot = "/sys/fs/cgroup"

// hierarchy is a line of /proc/self/cgroup.
type hierarchy struct{ controllers, path string }

func (h hierarchy) mountPoint() string {
	if h.controllers == "" {
		return cgroupRoot + "/unified"
	}
	return filepath.Join(cgroupRoot, strings.TrimPrefix(h.controllers, "name="))
}

func hierarchies() ([]hierarchy, error) {
	data, err := os.ReadFile("/proc/self/cgroup")
	var all []hierarchy
	for line := range strings.Lines(string(data)) {
		if fields := strings.SplitN(strings.TrimSpace(line), ":", 3); len(fields) == 3 {
			all = append(all, hierarchy{fields[1], fields[2]})
		}
	}
	return all, err
}

// nameCgroups picks a new cgroup beneath each of the caller's, whose limits then hold for the cluster too.
func nameCgroups() ([]string, error) {
	all, err := hierarchies()
	if err != nil {
		return nil, err
	}
	if len(all) < 2 {
		return nil, errors.New("this machine has only cgroup v2, where a cgroup with processes cannot lend its controllers to a kubelet; " +
			"use one that is booted with systemd.unified_cgroup_hierarchy=0")
	}
	name := "paddock-cluster-" + strings.ToLower(rand.Text()[:8])
	var dirs []string
	for _, h := range all {
		if _, err := os.Stat(h.mountPoint()); err == nil {
			dirs = append(dirs, filepath.Join(h.mountPoint(), h.path, name))
		}
	}
	return dirs, nil
}

func makeCgroups(dirs []string) error {
	for _, dir := range dirs {
		if err := os.Mkdir(dir, 0o755); err != nil {
			return err
		}
		// A new cpuset is empty, and takes no process.
		for _, file := range []string{"cpuset.cpus", "cpuset.mems"} {
			if value, err := os.ReadFile(filepath.Join(dir, "..", file)); err == nil {
				if err := os.WriteFile(filepath.Join(dir, file), value, 0); err != nil {
					return err
				}
			}
		}
		// By default the whole cluster would weigh as much as one thread of a compiler beside it.
		if _, err := os.Stat(filepath.Join(dir, "cpu.shares")); err == nil {
			if err := os.WriteFile(filepath.Join(dir, "cpu.shares"), []byte("4096"), 0); err != nil {
				return err
			}
		}
	}
	return nil
}

func joinCgroups(dirs []string) error {
	for _, dir := range dirs {
		if err := os.WriteFile(filepath.Join(dir, "cgroup.procs"), []byte("0"), 0); err != nil {
			return err
		}
	}
	return nil
}

func removeCgroups(dirs []string) error {
	for _, dir := range dirs {
		entries, err := os.ReadDir(dir)
		if errors.Is(err, fs.ErrNotExist) {
			continue
		} else if err != nil {
			return err
		}
		var children []string
		for _, entry := range entries {
			if entry.IsDir() {
				children = append(children, filepath.Join(dir, entry.Name()))
			}
		}
		if err := removeCgroups(children); err != nil {
			return err
		}
		if err := os.Remove(dir); err != nil {
			return err
		}
	}
	return nil
}

// mountCgroups mounts the hierarchies that exist already. In a new cgroup namespace each shows only the cluster's part.
func mountCgroups() error {
	all, err := hierarchies()
	if err != nil {
		return err
	}
	for _, h := range all {
		if err := os.Mkdir(h.mountPoint(), 0o755); err != nil {
			return err
		}
		kind, options := "cgroup", h.controllers
		if options == "" {
			kind = "cgroup2"
		} else if strings.HasPrefix(options, "name=") {
			options = "none," + options
		}
		if err := unix.Mount(kind, h.mountPoint(), kind, 0, options); err != nil {
			return fmt.Errorf("mount %s: %w", h.mountPoint(), err)
		}
	}
	return nil
}
