package blueprint

import (
	"strings"
	"testing"
)

func TestExpansion(t *testing.T) {
	values := map[string]string{"SET": "$EMPTY", "EMPTY": "", "LONG": strings.Repeat("x", 64<<10)}
	for text, want := range map[string]string{
		`$SET ${SET}x $UNSET. \$SET $1 $(id) ${SET%x}`:           `$EMPTY $EMPTYx . $SET $1 $(id) ${SET%x}`,
		`${SET:-a},${EMPTY:-b},${EMPTY-c},${UNSET-d}`:            `$EMPTY,b,,d`,
		`${SET:+a},${EMPTY:+b},${EMPTY+c},${UNSET+d}`:            `a,,c,`,
		`/lib${SET:+:${SET}}${UNSET:+:${UNSET}} ${UNSET:-$SET/}`: `/lib:$EMPTY $EMPTY/`,
	} {
		if got := (&expansion{values: values}).of(text); got != want {
			t.Errorf("%s gives %s, wanted %s", text, got, want)
		}
	}
	e := expansion{values: values, keepsUnset: true}
	if got := e.of("$id.tsx${EMPTY}${UNSET:+x}"); got != "$id.tsx" || e.check("step", nil) != nil {
		t.Errorf("a name gives %s", got)
	}
	if got := e.of(strings.Repeat("$LONG", 1000)); len(got) > 2*maxExpansion || e.check("step", nil) == nil {
		t.Errorf("%d bytes are let through", len(got))
	}
}
