package journal

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"io/fs"
	"maps"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/paddock-sandbox/paddock/internal/sandbox"
)

// Each file is a line with its version, then a line for each item. A later decision replaces one with the same Seq.
const (
	logFile     = "decisions.jsonl"
	blockedFile = "blocked.jsonl"
	versionLine = `{"version":1}` + "\n"

	maxFileBytes = 1 << 20
	// Writes are a second apart, and further where that keeps them to this rate.
	bytesPerSecond = 128 << 10
)

func (j *Journal) loadLocked() {
	if j.loaded {
		return
	}
	j.loaded = true
	decisions, logErr := read[sandbox.Decision](filepath.Join(j.dir, logFile))
	blocked, blockedErr := read[sandbox.Blocked](filepath.Join(j.dir, blockedFile))
	if err := errors.Join(logErr, blockedErr); err != nil {
		j.closed = true // what cannot be read is not overwritten
		j.log.Warn("the egress log is kept in memory only", "dir", j.dir, "error", err)
	}
	j.blocked = blocked[:min(len(blocked), MaxBlocked)]
	latest := make(map[int64]sandbox.Decision)
	for _, d := range decisions {
		latest[d.Seq] = d
	}
	order := slices.Sorted(maps.Keys(latest))
	for _, j.seq = range order[max(0, len(order)-MaxEntries):] {
		e := &Entry{decision: latest[j.seq]}
		if d := &e.decision; d.Open {
			d.Open, d.Reason = false, cmp.Or(d.Reason, "the daemon stopped")
		}
		e.Sent.Store(e.decision.Sent)
		e.Received.Store(e.decision.Received)
		j.entries = append(j.entries, e)
	}
}

// read passes over a line that a crash has torn.
func read[T sandbox.Decision | sandbox.Blocked](path string) (items []T, err error) {
	f, err := os.Open(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, nil
	} else if err != nil {
		return nil, err
	}
	defer f.Close()
	data, err := io.ReadAll(io.LimitReader(f, maxFileBytes))
	if err != nil {
		return nil, err
	}
	data, known := bytes.CutPrefix(data, []byte(versionLine))
	if !known && bytes.Contains(data, []byte("\n")) {
		return nil, errors.New(path + " has a format that this version does not know")
	}
	for line := range bytes.Lines(data) {
		var item T
		if json.Unmarshal(line, &item) == nil {
			items = append(items, item)
		}
	}
	return items, nil
}

func (j *Journal) touchLocked(e *Entry) {
	if e.unsaved = true; j.timer == nil && !j.closed {
		j.timer = time.AfterFunc(max(time.Second, time.Until(j.restUntil)), j.Flush)
	}
}

// Flush writes what has changed.
func (j *Journal) Flush() { j.flush(false) }

// Close flushes for the last time. The journal goes on in memory.
func (j *Journal) Close() { j.flush(true) }

func (j *Journal) flush(last bool) {
	j.writing.Lock()
	defer j.writing.Unlock()
	all, changed, blocked := j.takeChanges(last)
	if len(changed) == 0 && len(blocked) == 0 {
		return
	}
	written, err := j.save(all, changed)
	if len(blocked) > 0 {
		data := append([]byte(versionLine), newest(blocked, maxFileBytes/2)...)
		written, err = written+len(data), errors.Join(err, j.replace(blockedFile, data))
	}
	if err != nil && !j.warned {
		j.warned = true
		j.log.Warn("the egress log cannot be written", "dir", j.dir, "error", err)
	}
	j.mu.Lock()
	defer j.mu.Unlock()
	j.blockedUnsaved = j.blockedUnsaved || err != nil
	j.restUntil = time.Now().Add(time.Duration(written) * time.Second / bytesPerSecond)
	if j.timer != nil {
		j.timer.Reset(max(time.Second, time.Until(j.restUntil)))
	}
}

func (j *Journal) takeChanges(last bool) (all, changed []sandbox.Decision, blocked []sandbox.Blocked) {
	j.mu.Lock()
	defer j.mu.Unlock()
	if j.timer != nil {
		j.timer.Stop()
		j.timer = nil
	}
	if last {
		j.loadLocked() // dir is about to go
	}
	if j.closed {
		return nil, nil, nil
	}
	j.closed = last
	all = make([]sandbox.Decision, len(j.entries))
	for i, e := range j.entries {
		if all[i] = e.snapshot(); e.unsaved {
			changed, e.unsaved = append(changed, all[i]), false
		}
	}
	if j.blockedUnsaved {
		blocked, j.blockedUnsaved = slices.Clone(j.blocked), false
	}
	return all, changed, blocked
}

// save appends, unless the file is full, or may end in a torn line.
func (j *Journal) save(all, changed []sandbox.Decision) (written int, err error) {
	data, size := newest(changed, maxFileBytes), j.size
	if size == 0 || size+len(data) > maxFileBytes || len(data) > maxFileBytes/2 {
		data, size = append([]byte(versionLine), newest(all, maxFileBytes*3/4)...), 0
		err = j.replace(logFile, data)
	} else {
		err = write(filepath.Join(j.dir, logFile), os.O_APPEND, data)
	}
	if j.size = size + len(data); err != nil {
		j.size = 0
	}
	return len(data), err
}

// newest encodes as many of the last items as fit.
func newest[T sandbox.Decision | sandbox.Blocked](items []T, room int) []byte {
	var lines [][]byte
	for _, item := range slices.Backward(items) {
		line, _ := json.Marshal(item) // they hold only text, numbers and the clock's time
		if room -= len(line) + 1; room < 0 {
			break
		}
		lines = append(lines, append(line, '\n'))
	}
	slices.Reverse(lines)
	return bytes.Join(lines, nil)
}

func (j *Journal) replace(name string, data []byte) error {
	path := filepath.Join(j.dir, name)
	if err := os.MkdirAll(j.dir, 0o700); err != nil {
		return err
	} else if err := write(path+".new", os.O_CREATE|os.O_TRUNC, data); err != nil {
		return err
	}
	return os.Rename(path+".new", path)
}

func write(path string, flags int, data []byte) error {
	f, err := os.OpenFile(path, os.O_WRONLY|flags, 0o600)
	if err != nil {
		return err
	}
	_, err = f.Write(data)
	return errors.Join(err, f.Close())
}
