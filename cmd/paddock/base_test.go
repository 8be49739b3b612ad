//go:build linux

package main

import (
	"fmt"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/testenv"
)

func TestModesIgnoreTheDaemonsUmask(t *testing.T) {
	t.Parallel()
	testenv.NeedSandboxes(t)
	repo := testenv.NewRepo(t, map[string]string{"sub/file": "text"})
	got := testenv.NewUser(t).Sh(fmt.Sprintf(`umask 077; paddock run --repo %q -- bash -lec '
		mkdir new; sudo mkdir /opt/new; stat -c %%a / /etc /etc/profile.d /home ~ . sub new /opt/new | uniq
		touch new/file; sudo touch /opt/file; stat -c %%a /etc/passwd /etc/profile sub/file new/file /opt/file | uniq'`, repo.Dir))
	if got != "755\n644" {
		t.Errorf("the modes of directories, and then of files, are %q", got)
	}
}
