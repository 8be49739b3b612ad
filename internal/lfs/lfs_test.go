package lfs

import (
	"io"
	"path"
	"strings"
	"testing"
)

func FuzzParse(f *testing.F) {
	p, _ := Of(strings.NewReader("content"), io.Discard)
	f.Add(p.String())
	f.Add(strings.Replace(p.String(), p.OID[:6], "../../", 1))
	f.Fuzz(func(t *testing.T, text string) {
		p, ok := Parse(text)
		if !ok {
			return
		}
		if again, _ := Parse(p.String()); again != p || p.Size < 0 || !strings.HasPrefix(p.Name(), "lfs/objects/") || path.Base(p.Name()) != p.OID {
			t.Errorf("accepted %+v", p)
		}
	})
}
