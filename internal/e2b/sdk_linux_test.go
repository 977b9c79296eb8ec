package e2b_test

import (
	"embed"
	"io/fs"
	"os"
	"strings"
	"testing"

	"github.com/berth/berth/internal/testbed"
)

// The scripts are embedded, since an unprivileged user may be unable to read the checkout.
//
//go:embed testdata/*.ts
var scripts embed.FS

func startServer(t *testing.T, args ...string) *testbed.E2BServer {
	t.Helper()
	fixture := testbed.NewFixture(t)
	fixture.Set("network_allow", `["host.berth.internal:18080"]`)
	directory, err := fs.Sub(scripts, "testdata")
	testbed.Must(t, err)
	return fixture.StartE2BServer(directory, args...)
}

func runScenarios(t *testing.T, server *testbed.E2BServer, packageName, filePattern string) {
	t.Helper()
	args := []string{"--test", "--test-isolation=none", "--test-force-exit", "--test-reporter=spec", "--test-timeout=180000", filePattern}
	output, err := server.NewNodeCommand([]string{"E2B_TEST_PACKAGE=" + packageName}, args...).CombinedOutput()
	if err != nil {
		t.Fatalf("%s: %v\n%s", packageName, err, output)
	}
	testbed.Contains(t, string(output), "✔ a port is public")
	t.Logf("%s\n%s", packageName, output)
}

func TestLatestSDKByURLAsAnUnprivilegedUser(t *testing.T) {
	t.Parallel()
	if os.Getenv("BERTH_TEST_IS_ISOLATED") != "" {
		runScenarios(t, startServer(t), "e2b", "*.test.ts")
		return
	}
	t.Log(testbed.RerunE2BWithSubordinateIDs(t, "-test.run=^"+t.Name()+"$"))
}

func TestBothSDKsByDomainWithTLS(t *testing.T) {
	t.Parallel()
	testbed.IsolateNetwork(t)
	server := startServer(t, "--tls")
	runScenarios(t, server, "e2b-2.31", "*.test.ts")
	runScenarios(t, server, "e2b", "{ports,interpreter}.test.ts")
}

func TestManySandboxesAtOnce(t *testing.T) {
	count := os.Getenv("BERTH_TEST_E2B_SANDBOXES") // testbed/extended.sh sets 200
	if count == "" {
		count = "10"
	}
	testbed.IsolateNetwork(t)
	output, err := startServer(t).NewNodeCommand(nil, "many.ts", count).CombinedOutput()
	if err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	t.Logf("%s sandboxes:\n%s", count, output)
}

func TestTheGuidesExample(t *testing.T) {
	t.Parallel()
	page, err := os.ReadFile("../../docs/migrate.md")
	testbed.Must(t, err)
	_, example, _ := strings.Cut(string(page), "```ts\n")
	example, _, _ = strings.Cut(example, "```")
	testbed.IsolateNetwork(t)
	outcome := testbed.Run(t, startServer(t).NewNodeCommand(nil, "--input-type=module-typescript", "--eval", example))
	testbed.Equal(t, outcome, testbed.Outcome{Stdout: "hi\n\n"})
}
