package build_test

import (
	"fmt"
	"net"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/berth/berth/internal/testbed"
)

func TestBuildPastALimitIsRejected(t *testing.T) {
	t.Parallel()
	fixture := testbed.On(t, "native")
	testbed.IsolateNetwork(t)
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, request *http.Request) {
		w.Header().Set("Content-Length", fmt.Sprint(64<<30+1))
		_, _ = w.Write(make([]byte, 1<<20)) // which fills every buffer on the way, so the headers arrive
		<-request.Context().Done()
	}))
	defer server.Close()
	host := fmt.Sprint("host.berth.internal:", server.Listener.Addr().(*net.TCPAddr).Port)
	fixture.Set("network", "allowlist", "network_allow", `["`+host+`"]`)
	assertRejected := func(instructions, expected string, flags ...string) {
		t.Helper()
		fixture.Write("Dockerfile", "FROM scratch\n"+instructions)
		outcome := fixture.Berth(append([]string{"build", "-t", "app", "."}, flags...)...)
		testbed.Contains(t, outcome.Stderr, expected)
	}
	var labels strings.Builder
	for index := range 65 {
		fmt.Fprintf(&labels, "LABEL key%d=$A\n", index)
	}
	assertRejected("ENV A=x\n"+strings.Repeat("ENV A=$A$A\n", 20), "line 19: the variable A has 131073 bytes")
	assertRejected("ARG A=x\n"+strings.Repeat("ARG A=$A$A\n", 20), "line 19: the variable A has 131073 bytes")
	assertRejected("ARG A=x\n"+strings.Repeat("ARG A=$A$A\n", 16)+labels.String(), "bytes, and the limit is 4194304")
	assertRejected(strings.Repeat("USER a\n", 10_000), "has 10001 instructions, and the limit is 10000")
	assertRejected("ADD http://"+host+"/large /", "has 68719476737 bytes, and the limit is 64 GiB")
	var arguments []string
	for index := range 10_001 {
		arguments = append(arguments, fmt.Sprintf("--build-arg=A%d=", index))
	}
	assertRejected("", "build arguments has 10001 variables, and the limit is 10000", arguments...)
	fixture.Write(".dockerignore", strings.Repeat("a\n", 10_001))
	assertRejected("", ".dockerignore has 10001 patterns, and the limit is 10000")
	testbed.Equal(t, fixture.OK("image", "ls", "--json"), "[]\n")
}
