package berth_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/berth/berth"
	"github.com/berth/berth/internal/testbed"
)

func generateList(count int, format string) (items []string) {
	for index := range count {
		items = append(items, fmt.Sprintf(format, index))
	}
	return items
}

func generateMap[Value any](count int, value Value) map[string]Value {
	entries := map[string]Value{}
	for _, name := range generateList(count, "NAME_%d") {
		entries[name] = value
	}
	return entries
}

// assertLimitError checks that err is short, and has every part.
func assertLimitError(t *testing.T, err error, parts ...string) {
	t.Helper()
	if err == nil || len(err.Error()) > 400 {
		t.Errorf("got %.500v, expected a short error with %q", err, parts)
		return
	}
	testbed.Contains(t, err.Error(), parts...)
}

func TestOptionsPastALimitCreateNothing(t *testing.T) {
	t.Parallel()
	fixture := testbed.On(t, "native")
	hosts := generateList(10_001, "host-%d.invalid")
	for _, testCase := range []struct {
		options  berth.Options
		expected string
	}{
		{berth.Options{Allow: hosts}, "terminal.network_allow: the list has 10001 entries, and the limit is 10000"},
		{berth.Options{Env: generateMap(10_001, "")}, "has 10001 variables, and the limit is 10000"},
		{berth.Options{Env: generateMap(21, strings.Repeat("x", 100_000))}, "has 2100137 bytes, and the limit is 2097152"},
		{berth.Options{Secrets: generateMap(101, hosts[:1])}, "terminal.secrets: the map has 101 secrets, and the limit is 100"},
		{berth.Options{Secrets: generateMap(1, hosts[:101])}, "NAME_0 has 101 hosts, and the limit is 100"},
		{berth.Options{Secrets: map[string][]string{strings.Repeat("A", 1025): hosts[:1]}}, "name has 1025 bytes, and the limit is 1024"},
		{berth.Options{SecretValues: generateMap(1, strings.Repeat("x", 128<<10))}, "NAME_0 has 131078 bytes"},
		{berth.Options{Include: hosts[:1001]}, "--include has 1001 patterns, and the limit is 1000"},
		{berth.Options{Include: []string{strings.Repeat("x", 4097)}}, "--include has 4097 bytes, and the limit is 4096"},
		{berth.Options{Labels: generateMap(1, strings.Repeat("x", 4097))}, `"NAME_0" has 4097 bytes, and must be at most 4096`},
		{berth.Options{TTL: berth.MaxTTL + 24*time.Hour}, "the TTL is 3651 days; it must be positive, and at most 3650 days"},
		{berth.Options{Settings: map[string]string{strings.Repeat("x", 1<<20): "1"}}, "unknown key"},
	} {
		testCase.options.Home = fixture.Home
		testCase.options.Dir = fixture.Dir
		_, err := berth.Open(t.Context(), testCase.options)
		assertLimitError(t, err, testCase.expected)
	}
	infos, err := berth.List(t.Context(), fixture.Options())
	testbed.Must(t, err)
	testbed.Equal(t, len(infos), 0)
}

func TestCallsPastALimitAreRejected(t *testing.T) {
	t.Parallel()
	ctx := t.Context()
	sandbox := testbed.On(t, "native").Open("")
	names := generateList(10_001, "name-%d.invalid")
	_, err := sandbox.Exec(ctx, berth.Command{Text: "true", Env: generateMap(10_001, "")})
	assertLimitError(t, err, "env has 10001 variables, and the limit is 10000")
	_, err = sandbox.Diff(ctx, berth.DiffOptions{Paths: names})
	assertLimitError(t, err, "paths has 10001 entries, and the limit is 10000")
	_, err = sandbox.Apply(ctx, berth.ApplyOptions{Paths: []string{strings.Repeat("x", 4097)}})
	assertLimitError(t, err, "a path has 4097 bytes, and the limit is 4096")
	_, err = sandbox.Apply(ctx, berth.ApplyOptions{Branch: strings.Repeat("x", 251)})
	assertLimitError(t, err, "name has 251 bytes, and the limit is 250")
	err = sandbox.Restrict(ctx, berth.NetworkRestriction{Deny: names[:1000], Except: names[:1]})
	assertLimitError(t, err, "has 1001 allowed and denied entries, and the limit is 1000")
}
