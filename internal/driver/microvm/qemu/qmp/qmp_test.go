package qmp

import (
	"bytes"
	"encoding/json"
	"io"
	"slices"
	"strings"
	"testing"
	"testing/iotest"
)

type request struct {
	Execute   string
	Arguments struct{ Filename string }
}

// scripted returns a monitor that says text, a byte at a time, and a way to see what it was asked.
func scripted(t *testing.T, text string) (*Monitor, func() []request) {
	var asked bytes.Buffer
	return New(struct {
			io.Reader
			io.Writer
		}{iotest.OneByteReader(strings.NewReader(text)), &asked}), func() (all []request) {
			for in := json.NewDecoder(&asked); in.More(); {
				var r request
				if err := in.Decode(&r); err != nil {
					t.Fatal(err)
				}
				all = append(all, r)
			}
			return all
		}
}

const (
	greeting = `{"QMP": {"version": {"qemu": {"micro": 0, "minor": 2, "major": 7}, "package": ""}, "capabilities": ["oob"]}}` + "\r\n"
	event    = `{"timestamp": {"seconds": 1, "microseconds": 2}, "event": "RESUME"}` + "\r\n"
	done     = `{"return": {}}` + "\r\n"
	loading  = `{"return": {"status": "inmigrate", "running": false}}` + "\r\n"
	running  = `{"return": {"status": "running", "running": true}}` + "\r\n"
)

func TestAConversation(t *testing.T) {
	m, asked := scripted(t, greeting+done+loading+event+running+event+done+done+event+done)
	for _, call := range []func() error{m.AwaitRunning, m.Stop, func() error { return m.SaveDevices(`/a "file"`) }, m.Continue} {
		if err := call(); err != nil {
			t.Fatal(err)
		}
	}
	want := []request{{Execute: "qmp_capabilities"}, {Execute: "query-status"}, {Execute: "query-status"}, {Execute: "stop"}, {Execute: "xen-save-devices-state"}, {Execute: "cont"}}
	want[4].Arguments.Filename = `/a "file"`
	if got := asked(); !slices.Equal(got, want) {
		t.Errorf("it asked %+v", got)
	}
}

func TestBadAnswers(t *testing.T) {
	for _, c := range [][2]string{
		{"", "QEMU has ended"},
		{greeting + event, "QEMU has ended"},
		{`{"return": null}` + "\n", "QEMU has ended"},
		{`{"error": {"class": "GenericError", "desc": "no room"}}` + "\n" + done, "QEMU refused stop: no room"},
		{"prose\n" + done, "QEMU's answer to stop"},
		{`{"return": {}`, "QEMU's answer to stop"},
		{`{"return": {"status": "` + strings.Repeat("x", maxLine) + `"}}` + "\n", "too long"},
	} {
		m, _ := scripted(t, c[0])
		if err := m.Stop(); err == nil || !strings.Contains(err.Error(), c[1]) {
			t.Errorf("%.60q: got %v, want %q", c[0], err, c[1])
		}
	}
}

func FuzzMonitor(f *testing.F) {
	f.Add(greeting + done + loading + running)
	f.Add(done + `{"error": {"desc": 1}}`)
	f.Fuzz(func(t *testing.T, text string) {
		m, asked := scripted(t, text)
		err := m.AwaitRunning()
		if calls := len(asked()); calls > strings.Count(text, "\n")+2 || err == nil && calls < 2 {
			t.Fatalf("it made %d calls, and gave %v", calls, err)
		}
	})
}
