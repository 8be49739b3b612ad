package image

import (
	"crypto/rand"
	"errors"
	"io/fs"
	"os"
	"path/filepath"
	"time"

	"github.com/paddock-sandbox/paddock/internal/fstree"
)

// How long things are kept after their last use.
const (
	keepPulled  = 30 * 24 * time.Hour
	keepUnnamed = 7 * 24 * time.Hour
	keepPartial = 24 * time.Hour
)

// collection is one run of Collect.
type collection struct {
	*Store
	now time.Time
	// live has the files to keep, by path from the store's directory.
	live map[string]bool
	// err is set if a record could not be read, so that what it keeps is not known.
	err error
}

// Collect deletes what is not leased, not part of an image whose ID is in inUse, and not recently used. It does not hold up other calls.
//
// It keeps imported and built names until they are removed; pulled names and artifacts for 30 days after their last use; steps, cache mounts
// and images with no name for 7; and unfinished pulls for one. An image whose last name was removed is not kept.
func (s *Store) Collect(inUse []string, now time.Time) (freed int64, err error) {
	s.collecting.Lock()
	defer s.collecting.Unlock()
	s.mu.Lock()
	s.spared = make(map[string]bool, len(s.held))
	for name := range s.held {
		s.spared[name] = true
	}
	s.mu.Unlock()

	c := collection{Store: s, now: now, live: map[string]bool{}}
	homes := c.files(projectsDir)
	for _, home := range homes {
		c.project(home, inUse)
	}
	if err = c.err; err == nil {
		err = c.sweep(homes)
	}

	s.mu.Lock()
	s.spared = nil
	s.mu.Unlock()
	freed, trashErr := s.emptyTrash()
	return freed, errors.Join(err, trashErr)
}

// check reports whether a record was read. One that is gone or damaged keeps nothing.
func (c *collection) check(err error) bool {
	if _, failed := errors.AsType[*fs.PathError](err); failed && !errors.Is(err, fs.ErrNotExist) {
		c.err = err
	}
	return err == nil
}

func (c *collection) files(parts ...string) []string {
	names, err := c.readDir(parts...)
	c.check(err)
	return names
}

func (c *collection) keep(parts ...string) { c.live[filepath.Join(parts...)] = true }

// recent keeps and returns the files of a directory that were used within the period.
func (c *collection) recent(home, dir string, period time.Duration) (files []string) {
	for _, file := range c.files(home, dir) {
		if c.now.Sub(usedAt(c.path(file))) <= period {
			c.keep(file)
			files = append(files, file)
		}
	}
	return files
}

func (c *collection) project(home string, inUse []string) {
	for _, file := range c.files(home, namesDir) {
		if n, err := readName(c.path(file)); c.check(err) && (n.Source != Pulled || c.now.Sub(n.UsedAt) <= keepPulled) {
			c.keep(file)
			c.image(home, n.Image)
		}
	}
	for _, id := range inUse {
		c.image(home, id)
	}
	for _, file := range c.recent(home, imagesDir, keepUnnamed) {
		c.image(home, digestPrefix+filepath.Base(file))
	}
	for _, file := range c.recent(home, stepsDir, keepUnnamed) {
		step, err := fstree.ReadJSON[stepRecord](c.path(file))
		c.check(err)
		for _, layer := range step.Layers {
			c.keep(layersDir, fileOf(layer.DiffID))
		}
	}
	for _, file := range c.recent(home, artifactsDir, keepPulled) {
		artifact, err := fstree.ReadJSON[artifactRecord](c.path(file))
		c.check(err)
		c.keep(blobsDir, fileOf(artifact.Blob))
	}
	for _, file := range c.recent(home, partialDir, keepPartial) {
		c.keep(layersDir, filepath.Base(file))
	}
	c.recent(home, cachesDir, keepUnnamed)
}

// image keeps an image, and the right to it of the project at home, if it has that.
func (c *collection) image(home, id string) {
	c.keep(home, imagesDir, fileOf(id))
	config := filepath.Join(configsDir, fileOf(id))
	if c.live[config] {
		return
	}
	c.keep(config)
	parsed, err := fstree.ReadJSON[Config](c.path(config))
	if !c.check(err) {
		return
	}
	for _, diffID := range parsed.RootFS.DiffIDs {
		c.keep(layersDir, fileOf(string(diffID)))
	}
	for _, dir := range derivedDirs {
		c.keep(dir, chainOf(parsed))
	}
}

// sweep drops records before what they refer to.
func (c *collection) sweep(homes []string) error {
	var files []string
	for _, home := range homes {
		for _, dir := range []string{namesDir, imagesDir, stepsDir, artifactsDir, partialDir, cachesDir} {
			files = append(files, c.list(home, dir)...)
		}
		for _, owned := range c.list(home, layersDir) {
			if !c.live[filepath.Join(layersDir, filepath.Base(owned))] {
				files = append(files, owned)
			}
		}
	}
	for _, dir := range []string{configsDir, factsDir, disksDir, dirsDir, layersDir, blobsDir} {
		files = append(files, c.list(dir)...)
	}
	var failed []error
	for _, file := range files {
		c.mu.Lock()
		if !c.live[file] && !c.spared[file] {
			failed = append(failed, c.discard(file))
		}
		c.mu.Unlock()
	}
	return errors.Join(failed...)
}

// discard moves a file or a directory to the trash, which is quick whatever its size.
func (s *Store) discard(name string) error {
	if err := os.Rename(s.path(name), filepath.Join(s.dir, trashDir, rand.Text())); !errors.Is(err, fs.ErrNotExist) {
		return err
	}
	return nil
}

func (s *Store) emptyTrash() (freed int64, failed error) {
	for _, name := range s.list(trashDir) {
		size, _ := fstree.Size(s.path(name)) // what cannot be measured is deleted all the same
		if err := fstree.Remove(s.path(name)); err != nil {
			failed = errors.Join(failed, err)
		} else {
			freed += size
		}
	}
	return freed, failed
}
