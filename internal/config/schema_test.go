package config

import (
	"bytes"
	"fmt"
	"os"
	"slices"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
)

const schemaPath = "../../docs/paddock.schema.json"

func TestSchemaIsFresh(t *testing.T) {
	want, err := Schema()
	if got, _ := os.ReadFile(schemaPath); err != nil || !bytes.Equal(got, want) {
		t.Errorf("run paddock init --schema > docs/paddock.schema.json (%v)", err)
	}
}

// Every key is tried with every value, at the top level and in a profile.
func TestSchemaAgreesWithParser(t *testing.T) {
	compiled, err := jsonschema.NewCompiler().Compile(schemaPath)
	if err != nil {
		t.Fatal(err)
	}
	names := []string{"version", "profiles", "x-anchors", "trusted", "services", "memroy"}
	for _, k := range keys() {
		names = append(names, k.name)
	}
	values := strings.Fields(`null true 0 1 2 0.5 -1 512 1073741824 "" "host" "mount" "base" "host-gui" "stop" "512M" "1.5GiB" "15m" "1h30m" "2d" "NAME" "A=b" "=b"
		"/a:/b:rw" "a:b" "/a:/b:/c" "!x" [] ["host-gui"] ["A","B"] ["A=b"] ["/a","b:/b"] [null] [["a"]] [{"a":"b"}] {} {"A":"b"} {"A":1} {"A":null} {"A":["b"]} {"a=b":"c"} {"":"c"}
		{"p":{"cpus":1}} {"p":{"cpus":"many"}}
		"@npm" "*" "*.a.com:443" "https://a.com/b?c=d" "10.2.0.0/16:443" "[2001:db8::1]:443" "A@a.com" "a=10.0.0.1" {"a":"10.0.0.1"} {"a":"::1"}`)
	values = append(values, `["/a"`+strings.Repeat(`,"/a"`, maxItems)+"]")
	// The schema cannot weigh a number against its unit. "15m" is a size too.
	outOfRange := []string{"1", "2", "512", `"15m"`}
	for _, name := range names {
		accepted := 0
		for _, value := range values {
			for _, form := range []string{`{%q: %s}`, `{"profiles": {"p": {%q: %s}}}`} {
				text := fmt.Sprintf(form, name, value)
				instance, err := jsonschema.UnmarshalJSON(strings.NewReader(text))
				if err != nil {
					t.Fatal(err)
				}
				_, parseErr := Parse(FileName, []byte(text))
				schemaErr := compiled.Validate(instance)
				if parseErr == nil {
					accepted++
				}
				unquotedName := name == Template && parseErr == nil && !strings.HasPrefix(value, `"`) && value != "null" // an editor may ask for quotes around 512
				if unquotedName || (name == Memory || name == Disk) && slices.Contains(outOfRange, value) && parseErr != nil {
					continue
				} else if (parseErr == nil) != (schemaErr == nil) {
					t.Errorf("%.80s: the parser says %v, and the schema %v", text, parseErr, schemaErr)
				}
			}
		}
		if refused := slices.Contains([]string{"trusted", "services", "memroy"}, name); refused != (accepted == 0) {
			t.Errorf("%s took %d values", name, accepted)
		}
	}
}
