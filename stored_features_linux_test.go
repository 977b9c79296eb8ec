package berth_test

import (
	"crypto/sha256"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"

	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/egress/authority"
	"github.com/berth/berth/internal/sandbox/store"
	"github.com/berth/berth/internal/testbed"
)

const originalDir = "/tmp/berth-fixture"

// extractFeatures lays out an archive that root made in originalDir. `state` is a BERTH_HOME in format 2, with a sandbox
// for each group of features, and `work` has their projects and a build context. It must never be made again.
func extractFeatures(t *testing.T) *testbed.Fixture {
	t.Helper()
	t.Parallel()
	testbed.NeedRoot(t) // an image's layers belong to one id mapping
	fixture := testbed.On(t, "native")
	topDir := filepath.Dir(fixture.Home)
	extract := exec.Command("tar", "-xzf", "testdata/features-format-2.tar.gz", "-C", topDir,
		"--xattrs", "--xattrs-include=user.*", "--warning=no-timestamp")
	testbed.Equal(t, testbed.Run(t, extract), testbed.Outcome{})

	// A project's path is part of its sandbox's identity.
	encodePath := func(path string) string { return base64.StdEncoding.EncodeToString([]byte(path)) }
	for _, task := range []string{"copied", "mounted"} {
		oldDir := findSandboxDir(fixture, task)
		id := store.Identity{
			Home: config.Home{Root: fixture.Home, Profile: config.DefaultProfile}, BaseDir: filepath.Dir(oldDir),
			Task: task, Mount: filepath.Join(fixture.Dir, task),
		}
		testbed.Must(t, os.Rename(oldDir, id.Dir()))
		recordPath := filepath.Join(id.Dir(), "sandbox.json")
		replacer := strings.NewReplacer(originalDir, topDir, filepath.Base(oldDir), filepath.Base(id.Dir()),
			encodePath(originalDir+"/work/"+task), encodePath(id.Mount))
		fixture.Write(recordPath, replacer.Replace(readText(t, recordPath)))
	}
	return fixture
}

// findSandboxDir returns "" if task has no directory.
func findSandboxDir(fixture *testbed.Fixture, task string) string {
	paths, _ := filepath.Glob(filepath.Join(fixture.Home, "sandboxes", "default", task+"-*"))
	return strings.Join(paths, "")
}

func readText(t *testing.T, path string) string {
	t.Helper()
	content, err := os.ReadFile(path)
	testbed.Must(t, err)
	return string(content)
}

func joinFields(text string) string { return strings.Join(strings.Fields(text), " ") }

func TestStoredMetadataNetworkAndGuestStateOpen(t *testing.T) {
	fixture := extractFeatures(t)
	fixture.Env = []string{"BERTH_TASK=stored", "TOKEN=today's-secret"}
	keyPair := readText(t, filepath.Join(findSandboxDir(fixture, "stored"), "authority.pem"))
	certificate, err := authority.ExtractCertificate([]byte(keyPair))
	testbed.Must(t, err)

	testbed.Contains(t, fixture.OK("inspect", "--json"), `"owner": "test"`, `"2100-01-01T00:00:00Z"`, `"pause"`)
	testbed.Contains(t, joinFields(fixture.OK("network", "ls")), "allowed listed.test", "allowed allowed.test", "denied denied.test")
	testbed.Contains(t, fixture.OK("exec", `test "$TOKEN" = "$(cat placeholder)" && cat "$SSL_CERT_FILE"`), certificate)
	testbed.WaitUntil(t, "the service to start with its shell's variable and its own", func() bool {
		return fixture.Berth("exec", "cat /tmp/service").Stdout == "1 2\n"
	})
	outcome := fixture.Berth("code", "run", "--context", "notebook", "import os; print(os.getcwd())")
	testbed.Equal(t, outcome.Stdout, "/tmp\n")
	testbed.Contains(t, outcome.Stderr, "variables")

	testbed.Contains(t, fixture.Berth("exec", "--task", "paused", "true").Stderr, "is paused")
	fixture.OK("resume", "--task", "paused")
	testbed.Equal(t, fixture.OK("exec", "--task", "paused", "cat file"), "paused\n")
	testbed.WaitUntil(t, "the expirer to find its entry in the index", func() bool { return findSandboxDir(fixture, "expired") == "" })
}

func TestStoredImagesAndBuildCacheOpen(t *testing.T) {
	fixture := extractFeatures(t)
	const script = "cat /etc/imported /etc/copied /etc/written; echo $FROM_IMAGE"
	testbed.Equal(t, fixture.OK("exec", "--task", "image", script), "imported\ncopied\nwritten\n1\n")
	outcome := fixture.Berth("build", "--tag", "localhost/rebuilt", "context")
	testbed.Contains(t, outcome.Stderr, "COPY file /etc/copied (cached)")
	fixture.OK("image", "save", "localhost/rebuilt", "--output", "saved.tar")
	fixture.OK("image", "import", "saved.tar", "localhost/reimported")
	fixture.OK("create", "--task", "new", "--image", "localhost/reimported", "--volume", "/usr:/usr:ro")
	testbed.Equal(t, fixture.OK("exec", "--task", "new", script), "imported\ncopied\n1\n")
}

func TestStoredProjectsOpen(t *testing.T) {
	fixture := extractFeatures(t)
	workDir := fixture.Dir
	fixture.Dir = filepath.Join(workDir, "copied")
	filePath := fixture.Write("file", "1\n2\n3\n4\nhost\n")
	fixture.OK("apply", "--task", "copied") // this merge needs the content in the baseline's pack
	testbed.Equal(t, readText(t, filePath)+readText(t, filepath.Join(fixture.Dir, "new")), "sandbox\n2\n3\n4\nhost\nnew\n")

	fixture.Dir = filepath.Join(workDir, "mounted")
	formatStoreName := func(project string) string {
		return fmt.Sprintf("%.6x-config", sha256.Sum256([]byte(project+"/.git/config")))
	}
	for _, name := range []string{"own", "base"} {
		storeDir := filepath.Join(findSandboxDir(fixture, "mounted"), "git", name)
		oldPath := filepath.Join(storeDir, formatStoreName(originalDir+"/work/mounted"))
		testbed.Must(t, os.Rename(oldPath, filepath.Join(storeDir, formatStoreName(fixture.Dir))))
	}
	testbed.Equal(t, fixture.OK("exec", "--task", "mounted", "git config own.key"), "value\n")
}

func TestStoredKeysGrantsAndAnnotationsOpen(t *testing.T) {
	fixture := extractFeatures(t)
	fixture.Env = []string{"TOKEN=today's-secret"}
	keyPair := readText(t, filepath.Join(fixture.Home, "serve", "e2b.localhost.key"))
	server := fixture.Command("serve", "--port", "0", "--tls", "--json")
	stdout, err := server.StdoutPipe()
	testbed.Must(t, err)
	testbed.Must(t, server.Start())
	t.Cleanup(func() {
		testbed.Must(t, server.Process.Signal(syscall.SIGTERM))
		testbed.Must(t, server.Wait())
	})
	var variables map[string]string
	testbed.Must(t, json.NewDecoder(stdout).Decode(&variables))
	certificate, err := authority.ExtractCertificate([]byte(keyPair))
	testbed.Must(t, err)
	testbed.Contains(t, readText(t, variables["NODE_EXTRA_CA_CERTS"]), certificate)

	getBody := func(host, path, header, token string) string {
		request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, variables["BERTH_API_URL"]+path, nil)
		testbed.Must(t, err)
		request.Host = host
		request.Header.Set(header, token)
		response, err := http.DefaultClient.Do(request)
		testbed.Must(t, err)
		defer func() { _ = response.Body.Close() }()
		body, err := io.ReadAll(response.Body)
		testbed.Must(t, err)
		return string(body)
	}
	const e2bKey = "e2b_8ecb553600954a2e33682a0b8763a13bbaf18e1a" //nolint:gosec // it derives from the fixture's key
	testbed.Contains(t, getBody("", "/sandboxes/mmk7idof3qzlntteccjw", "X-API-Key", e2bKey),
		`"templateID":"built"`, `"owner":"e2b"`, `"envdAccessToken":"GY63Y2GB25TBOGD3TYHUUU346M"`, "192.0.2.1")
	testbed.Contains(t, getBody("", "/templates", "X-API-Key", e2bKey), "00000000-0000-4000-8000-000000000001", `"memoryMB":300`)

	job := strings.TrimSpace(fixture.OK("jobs", "start", "--task", "stored", "python3 -u -m http.server --bind 127.0.0.1 8000"))
	fixture.OK("jobs", "wait", "--task", "stored", "--for", "Serving HTTP", job)
	preview := getBody("8000-2y22sjemtcll3ent.localhost", "/placeholder", "Berth-Preview-Token", "WZ56YWUGGKXOC2ME7N36Z7YYRD")
	testbed.Equal(t, preview, "berth-TOKEN-placeholder\n")
	testbed.WaitUntil(t, "the purge of a killed server's sandbox", func() bool { return findSandboxDir(fixture, "ephemeral") == "" })
}
