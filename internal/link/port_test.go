package link

import (
	"io"
	"testing"
)

func TestOnlyAnEmptyFrameEndsAPortsOutputInOrder(t *testing.T) {
	for name, c := range map[string]struct {
		last    []byte
		orderly bool
	}{
		"an empty frame":  {frame(KindOutput, ""), true},
		"a closed stream": {nil, false},
		"a bare reply":    {accepted, false},
		"an error":        {frame(KindMessage, `{"error":{"code":"conflict","message":"reset"}}`), false},
		"another kind":    {frame(KindError, "x"), false},
	} {
		port, err := serve(t, sends(accepted, frame(KindOutput, "some"), c.last)).Dial(t.Context(), 80)
		must(t, err)
		if got, err := io.ReadAll(port); string(got) != "some" || (err == nil) != c.orderly {
			t.Errorf("%s: got %q, %v", name, got, err)
		}
		for err == nil { // the agent has gone, so a write must come to fail
			_, err = port.Write(make([]byte, MaxData))
			if !c.orderly {
				must(t, port.Close())
			}
		}
	}
}
