package kernel

import (
	"archive/tar"
	"bytes"
	"debug/elf"
	"encoding/binary"
	"fmt"
	"maps"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/paddock-sandbox/paddock/internal/testenv"
)

// files has contents by path.
type files map[string]string

func check(t testing.TB, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func wantError(t *testing.T, err error, text string) {
	t.Helper()
	if err == nil || !strings.Contains(err.Error(), text) {
		t.Errorf("got the error %v, want one with %q", err, text)
	}
}

func needAMD64(t *testing.T) {
	t.Helper()
	if runtime.GOARCH != "amd64" {
		t.Skip("skipped: only amd64 boots a microVM")
	}
}

// run returns what a tool prints. It looks in sbin too, which an ordinary user's PATH lacks.
func run(t testing.TB, input string, tool string, args ...string) string {
	t.Helper()
	path, err := exec.LookPath("/sbin/" + tool)
	if err != nil {
		path = testenv.Tool(t, tool)
	}
	cmd := exec.CommandContext(t.Context(), path, args...)
	var stderr strings.Builder
	cmd.Stdin, cmd.Stderr = strings.NewReader(input), &stderr
	out, err := cmd.Output()
	if err != nil {
		t.Fatalf("%s: %v\n%s", tool, err, &stderr)
	}
	return string(out)
}

func read(t testing.TB, path ...string) string {
	t.Helper()
	data, err := os.ReadFile(filepath.Join(path...))
	check(t, err)
	return string(data)
}

func (f files) write(t testing.TB, root string) string {
	t.Helper()
	for name, content := range f {
		path := filepath.Join(root, name)
		check(t, os.MkdirAll(filepath.Dir(path), 0o755))
		check(t, os.WriteFile(path, []byte(content), 0o755))
	}
	return root
}

func (f files) tar(t testing.TB) string {
	var out strings.Builder
	w := tar.NewWriter(&out)
	for _, name := range slices.Sorted(maps.Keys(f)) {
		check(t, w.WriteHeader(&tar.Header{Name: "./" + name, Mode: 0o600, Size: int64(len(f[name]))}))
		_, err := w.Write([]byte(f[name]))
		check(t, err)
	}
	check(t, w.Close())
	return out.String()
}

func deb(data string) string {
	member := func(name, content string) string {
		return fmt.Sprintf("%-16s%-12d%-6d%-6d%-8d%-10d`\n%s%s", name, 0, 0, 0, 644, len(content), content, "\n"[:len(content)&1])
	}
	return "!<arch>\n" + member("debian-binary", "2.0\n") + member("control.tar", "odd") + member("data.tar", data)
}

func encode[T elf.Header64 | elf.Prog64 | []elf.Section64 | []uint32](v T) string {
	data, _ := binary.Append(nil, le, v)
	return string(data)
}

func elfHeader(h elf.Header64) string {
	copy(h.Ident[:], "\x7fELF\x02\x01\x01")
	h.Version, h.Ehsize, h.Phentsize, h.Shentsize = 1, 64, 56, 64
	return encode(h)
}

// fakeVmlinux has another's note, and then Xen's of the given kind.
func fakeVmlinux(kind uint32) string {
	notes := encode([]uint32{6, 1, pvhNote}) + "Linux\x00\x00\x00" + "x\x00\x00\x00" + encode([]uint32{4, 4, kind}) + "Xen\x00" + "addr"
	return elfHeader(elf.Header64{Phoff: 64, Phnum: 1}) +
		encode(elf.Prog64{Type: uint32(elf.PT_NOTE), Off: 64 + 56, Filesz: uint64(len(notes))}) + notes + strings.Repeat("code", 100)
}

func fakeModule(fields ...string) string {
	const names, start = "\x00.modinfo\x00", 64 + 3*64
	info := strings.Join(fields, "\x00") + "\x00"
	return elfHeader(elf.Header64{Shoff: 64, Shnum: 3, Shstrndx: 1}) + encode([]elf.Section64{
		{},
		{Type: uint32(elf.SHT_STRTAB), Off: start, Size: uint64(len(names))},
		{Name: 1, Type: uint32(elf.SHT_PROGBITS), Off: start + uint64(len(names)), Size: uint64(len(info))},
	}) + names + info
}

func withSize(payload string, size int) string { return payload + encode([]uint32{uint32(size)}) }

func fakeImage(release, payload string) string {
	setup := bytes.Repeat([]byte{0}, 2*sector)
	setup[atSetupSectors], setup[atLoadFlags] = 1, 1
	copy(setup[atMagic:], "HdrS\x0f\x02")
	le.PutUint16(setup[atVersion:], 0x100)
	copy(setup[0x300:], release+" (builder) #1")
	le.PutUint32(setup[atPayloadOffset:], 4)
	le.PutUint32(setup[atPayloadLength:], uint32(len(payload)))
	return string(setup) + "head" + payload + "tail"
}

// fakeKernel has every driver built in but erofs.
func fakeKernel(release string) files {
	vmlinux, modules := fakeVmlinux(pvhNote), "lib/modules/"+release+"/"
	const erofs = "kernel/fs/erofs/erofs.ko"
	return files{
		"boot/vmlinuz-" + release:   fakeImage(release, withSize(vmlinux, len(vmlinux))),
		modules + "modules.builtin": strings.Replace(strings.Join(drivers, "\n")+"\n", erofs+"\n", "", 1),
		modules + erofs:             fakeModule("depends="),
	}
}

// unpack finds a kernel, and unpacks it into a directory that it then renames, as the driver does.
func unpack(t *testing.T, setting string) (Kernel, error) {
	t.Helper()
	needAMD64(t)
	s, err := Find(setting)
	if err != nil {
		return Kernel{}, err
	}
	dir := filepath.Join(t.TempDir(), "kernel")
	if err := s.Unpack(t.Context(), dir+".new"); err != nil {
		return Kernel{}, err
	}
	check(t, os.Rename(dir+".new", dir))
	return Open(dir)
}

// listing returns the names in a directory, with spaces between.
func listing(t *testing.T, dir ...string) string {
	t.Helper()
	entries, err := os.ReadDir(filepath.Join(dir...))
	check(t, err)
	var names []string
	for _, e := range entries {
		names = append(names, e.Name())
	}
	return strings.Join(names, " ")
}
