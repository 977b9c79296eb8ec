package build_test

import (
	"archive/tar"
	"bufio"
	"bytes"
	"crypto/sha256"
	"errors"
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/berth/berth"
	"github.com/berth/berth/internal/idmap"
	"github.com/berth/berth/internal/image"
	"github.com/berth/berth/internal/snapshot/layer"
	"github.com/berth/berth/internal/testbed"
)

func TestMain(m *testing.M) { os.Exit(testbed.Main(m)) }

const fromBusybox = "FROM " + testbed.Busybox

// fixture has testbed.Busybox in its image store. Its Dir is the build context.
type fixture struct {
	*testbed.Fixture
	t *testing.T
}

func newFixture(t *testing.T) fixture {
	t.Helper()
	f := fixture{testbed.On(t, "native"), t}
	f.AddImage(testbed.Busybox)
	t.Cleanup(func() { f.OK("image", "prune", "--yes") }) // the cache has files of subordinate ids
	return f
}

// build builds the image "result" from a Dockerfile with these lines.
func (f fixture) build(lines ...string) testbed.Outcome {
	f.Write("Dockerfile", strings.Join(lines, "\n"))
	return f.Berth("build", "-t", "result", ".")
}

// mustBuild is build for a Dockerfile that must succeed. It returns the numbers of the steps that were not cached.
func (f fixture) mustBuild(lines ...string) (executedSteps string) {
	f.t.Helper()
	outcome := f.build(lines...)
	if outcome.Code != 0 {
		f.t.Fatalf("the build exited with %d:\n%s", outcome.Code, outcome.Stderr)
	}
	var titles []string
	for line := range strings.Lines(outcome.Stderr) {
		if title, _, isTitle := strings.Cut(line, "/"); isTitle && line[0] == '[' && !strings.HasSuffix(line, " (cached)\n") {
			titles = append(titles, title[1:])
		}
	}
	return strings.Join(titles, ", ")
}

func (f fixture) loadImage(name string) (image.Image, *layer.Store) {
	f.t.Helper()
	store := f.OpenImageStore()
	loaded, err := store.Get(name)
	testbed.Must(f.t, err)
	return loaded, store.Layers
}

// describeImage is describeArchive for an image's files.
func (f fixture) describeImage(name string) map[string]string {
	f.t.Helper()
	loaded, layers := f.loadImage(name)
	var archive bytes.Buffer
	testbed.Must(f.t, layers.Pack(f.t.Context(), layer.PackOptions{Layers: loaded.Layers}, &archive))
	return describeArchive(f.t, &archive)
}

func TestCacheDependsOnContent(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	sourcePath := f.Write("src/main", "one")
	f.Write("manifest", "dependencies")
	f.Write(".dockerignore", "src/ignored")
	lines := []string{
		fromBusybox + " AS planner", "COPY manifest src /in/", "RUN cp /in/manifest /recipe",
		fromBusybox + " AS app", "COPY --from=planner /recipe /", "RUN --mount=source=src,target=/src cp /src/main /app",
	}
	const sourceSteps = "planner 1, planner 2, app 2"
	testbed.Equal(t, f.mustBuild(lines...), "planner 1, planner 2, app 1, app 2")
	first, _ := f.loadImage("result")

	testbed.Must(t, os.Chtimes(sourcePath, time.Time{}, time.Unix(1e9, 0)))
	f.Write("src/ignored", "")
	testbed.Equal(t, f.mustBuild(lines...), "")
	second, _ := f.loadImage("result")
	testbed.Equal(t, second.ID, first.ID)

	f.Write("src/main", "two") // with the same size, inode and modification time
	testbed.Must(t, os.Chtimes(sourcePath, time.Time{}, time.Unix(1e9, 0)))
	testbed.Equal(t, f.mustBuild(lines...), sourceSteps)
	testbed.Contains(t, f.describeImage("result")["/app"], "two")

	testbed.Must(t, os.Chmod(sourcePath, 0o755))
	testbed.Equal(t, f.mustBuild(lines...), sourceSteps)
	outcome := f.Berth("build", "-t", "result", "--no-cache", "--target", "planner", ".")
	testbed.Equal(t, outcome.Code, 0)
	testbed.Equal(t, strings.Contains(outcome.Stderr, "(cached)") || strings.Contains(outcome.Stderr, "[app"), false)
}

func TestPruneDeletesTheCache(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	lines := []string{fromBusybox, "RUN --mount=type=cache,target=/cache,uid=7 echo x >>/cache/runs && wc -l </cache/runs >/count"}
	f.mustBuild(lines...)
	f.OK("build", "-t", "result", "--no-cache", ".")
	testbed.Contains(t, f.describeImage("result")["/count"], " 2\n")
	f.OK("image", "prune", "--yes")
	testbed.Equal(t, f.mustBuild(lines...), "stage-0 1")
	testbed.Contains(t, f.describeImage("result")["/count"], " 1\n")
}

func TestFailureNamesTheLine(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	outcome := f.build(fromBusybox, "RUN echo first", "", "RUN echo detail >&2; exit 3")
	testbed.Equal(t, outcome.Code, 1)
	testbed.Contains(t, outcome.Stderr, "\ndetail\n", "Dockerfile line 4: RUN echo detail >&2; exit 3: exit code 3")

	store, err := berth.OpenImageStore(f.Options())
	testbed.Must(t, err)
	_, err = store.Build(t.Context(), berth.BuildOptions{Name: "result", ContextDir: f.Dir})
	failure, isBuildError := errors.AsType[*berth.BuildError](err)
	if !isBuildError || failure.Line != 4 || failure.ExitCode != 3 || failure.Output != "detail\n" {
		t.Errorf("got the error %#v, expected line 4 with its exit code and output", err)
	}

	outcome = f.build(fromBusybox, "RUN echo started", "RUN --mount=type=ssh true")
	testbed.Contains(t, outcome.Stderr, "Dockerfile line 3: RUN --mount=type=ssh is not supported")
	testbed.Equal(t, strings.Contains(outcome.Stderr, "started"), false)
	testbed.Contains(t, f.build(fromBusybox, "COPY absent /").Stderr, "line 2", "absent does not exist in the build context")
	testbed.Contains(t, f.build(fromBusybox, `RUN ["absent"]`).Stderr, "line 2", "absent is not on the PATH")
	testbed.Contains(t, f.build(fromBusybox, "USER absent", "RUN true").Stderr, "line 3", `no user "absent"`)
	testbed.Contains(t, f.build(fromBusybox, "COPY . /bin/busybox").Stderr, "line 2", "/bin/busybox is not a directory")
}

func TestStepGetsNothingOfTheProfile(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.Env = append(f.Env, "FORWARDED_TOKEN=forwarded-value")
	f.Set("docker_forward_env", `["FORWARDED_TOKEN"]`, "docker_env", `{"CONFIGURED":"configured-value"}`,
		"docker_volumes", fmt.Sprintf(`["%s:/volume"]`, f.Dir))
	outcome := f.build(fromBusybox, "RUN env; cat /proc/1/environ; cat /etc/hosts && test ! -e /volume && touch /added")
	testbed.Equal(t, outcome.Code, 0)
	testbed.Contains(t, outcome.Stderr, "http_proxy=", "localhost")
	testbed.Equal(t, strings.Contains(outcome.Stderr, "-value"), false)
	files := f.describeImage("result")
	baseFiles := f.describeImage(testbed.Busybox)
	maps.DeleteFunc(files, func(name, description string) bool { return baseFiles[name] == description })
	testbed.Equal(t, strings.Join(slices.Sorted(maps.Keys(files)), " "), "/added")
	built, _ := f.loadImage("result")
	testbed.Equal(t, strings.Contains(strings.ToLower(fmt.Sprint(built.Config)), "proxy"), false)
}

func TestStepConnectsWithoutTheProxyVariables(t *testing.T) {
	t.Parallel()
	server := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	defer server.Close()
	address := strings.Replace(server.Listener.Addr().String(), "127.0.0.1", "host.berth.internal", 1)
	f := newFixture(t)
	f.Set("network", "allowlist", "network_allow", `["`+address+`"]`)
	f.mustBuild(fromBusybox, "RUN env -i wget -q -O /fetched http://"+address)
	testbed.Contains(t, f.build(fromBusybox, "RUN env -i wget http://unlisted.test").Stderr, "may not connect to unlisted.test")
}

func TestNetworkPolicyApplies(t *testing.T) {
	t.Parallel()
	var content atomic.Value
	var requestCount atomic.Int32
	content.Store("first")
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		requestCount.Add(1)
		_, _ = fmt.Fprint(w, content.Load())
	}))
	defer server.Close()
	address := server.Listener.Addr().String()
	addURL := "ADD " + server.URL + "/file /downloads/"
	runWget := "RUN no_proxy= wget -q -O /fetched " + server.URL
	f := newFixture(t)

	f.Set("network", "none")
	testbed.Contains(t, f.build(fromBusybox, addURL).Stderr, "line 2", "terminal.network is none")
	f.Set("network", "allowlist", "network_allow", `["allowed.invalid"]`)
	testbed.Contains(t, f.build(fromBusybox, addURL).Stderr, "line 2", "may not connect to "+address)
	testbed.Contains(t, f.build(fromBusybox, runWget).Stderr, "exit code 1", "may not connect to "+address)
	f.Set("network_allow", `["`+address+`"]`)
	testbed.Contains(t, f.build(fromBusybox, "RUN --network=none env | grep -i proxy").Stderr, "exit code 1")
	testbed.Equal(t, requestCount.Load(), 0)

	addChecksum := fmt.Sprintf("ADD --checksum=sha256:%x %s /verified", sha256.Sum256([]byte("first")), server.URL)
	lines := []string{fromBusybox, runWget, addChecksum, addURL}
	f.mustBuild(lines...)
	testbed.Equal(t, f.mustBuild(lines...), "")
	content.Store("second")
	testbed.Equal(t, f.mustBuild(lines...), "stage-0 3")
	files := f.describeImage("result")
	testbed.Equal(t, files["/fetched"], "-rw-r--r-- 0:0 first")
	testbed.Equal(t, files["/verified"], "-rw------- 0:0 first")
	testbed.Equal(t, files["/downloads/file"], "-rw------- 0:0 second")
	testbed.Contains(t, f.build(fromBusybox, addChecksum).Stderr, "line 2", fmt.Sprintf("checksum sha256:%x", sha256.Sum256([]byte("second"))))
}

func createArchive(t *testing.T, headers ...tar.Header) string {
	t.Helper()
	var archive strings.Builder
	writer := tar.NewWriter(&archive)
	for _, header := range headers {
		testbed.Must(t, writer.WriteHeader(&header))
	}
	testbed.Must(t, writer.Close())
	return archive.String()
}

func TestLinksNeverLeadToTheHost(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	hostDir := t.TempDir()
	hostFile := f.Write(filepath.Join(hostDir, "private"), "host content")
	relativePath, err := filepath.Rel(f.Dir, hostFile)
	testbed.Must(t, err)
	testbed.Must(t, errors.Join(os.Symlink(hostDir, f.Dir+"/absolute"), os.Symlink(relativePath, f.Dir+"/relative")))
	createLink := "RUN ln -s " + hostDir + " /link"
	for _, instruction := range []string{
		"COPY absolute/private /", "COPY relative /", "COPY " + relativePath + " /", "COPY --from=linked /link/private /",
		"RUN --mount=source=absolute,target=/mnt true",
	} {
		testbed.Contains(t, f.build(fromBusybox+" AS linked", createLink, "FROM scratch", instruction).Stderr, "line 4", "does not exist")
	}
	f.Write("hard.tar", createArchive(t,
		tar.Header{Name: "out", Typeflag: tar.TypeSymlink, Linkname: hostDir},
		tar.Header{Name: "hard", Typeflag: tar.TypeLink, Linkname: "out/private"}))
	testbed.Contains(t, f.build(fromBusybox, "ADD hard.tar /").Stderr, "line 2", "no such file")

	f.Write("soft.tar", createArchive(t,
		tar.Header{Name: "out", Typeflag: tar.TypeSymlink, Linkname: hostDir}, tar.Header{Name: "out/extracted"}, tar.Header{Name: "../../up"}))
	f.mustBuild(fromBusybox, createLink, "COPY Dockerfile /link/copied", "ADD soft.tar /archive/", "WORKDIR /link/dir")
	files := f.describeImage("result")
	for _, name := range []string{hostDir + "/copied", hostDir + "/extracted", hostDir + "/dir", "/archive/up"} {
		if files[name] == "" {
			t.Errorf("the image lacks %s", name)
		}
	}
	entries, err := os.ReadDir(hostDir)
	testbed.Must(t, err)
	testbed.Equal(t, len(entries), 1)
}

// countProcesses returns the number of processes on this machine that have marker as an argument.
func countProcesses(marker string) (count int) {
	paths, _ := filepath.Glob("/proc/[0-9]*/cmdline")
	for _, path := range paths {
		if arguments, _ := os.ReadFile(path); bytes.Contains(arguments, []byte("\x00"+marker+"\x00")) {
			count++
		}
	}
	return count
}

func TestInterruptedBuildLeavesNothing(t *testing.T) {
	t.Parallel()
	for _, signal := range []syscall.Signal{syscall.SIGINT, syscall.SIGKILL} {
		t.Run(signal.String(), func(t *testing.T) {
			t.Parallel()
			f := newFixture(t)
			layers := f.OpenImageStore().Layers
			baseLayers, err := layers.ListLayers()
			testbed.Must(t, err)
			duration := fmt.Sprintf("1000.%d%d", os.Getpid(), signal)
			step := fmt.Sprintf("RUN --mount=target=/src touch /file; setsid sleep %s & echo running; wait", duration)
			f.Write("Dockerfile", fromBusybox+"\n"+step)
			cmd := f.Command("build", "-t", "result", ".")
			stderr, err := cmd.StderrPipe()
			testbed.Must(t, errors.Join(err, cmd.Start()))
			for lines := bufio.NewScanner(stderr); lines.Text() != "running"; t.Log(lines.Text()) {
				if !lines.Scan() {
					t.Fatalf("the build ended before its step ran: %v", cmd.Wait())
				}
			}
			testbed.WaitUntil(t, "the step's process", func() bool { return countProcesses(duration) == 1 })
			testbed.Equal(t, strings.TrimSpace(f.OK("ls", "--json")), "[]")

			testbed.Must(t, cmd.Process.Signal(signal))
			_ = cmd.Wait()
			expectedCodes := map[syscall.Signal]int{syscall.SIGINT: berth.ExitInterrupted, syscall.SIGKILL: -1}
			testbed.Equal(t, cmd.ProcessState.ExitCode(), expectedCodes[signal])
			testbed.WaitUntil(t, "the end of the step's process", func() bool { return countProcesses(duration) == 0 })
			_, err = layers.Collect(t.Context())
			testbed.Must(t, err)
			remainingLayers, err := layers.ListLayers()
			testbed.Must(t, err)
			testbed.Equal(t, len(remainingLayers), len(baseLayers))
			scratchFiles, _ := filepath.Glob(filepath.Join(layers.Dir(), "sessions", "*"))
			testbed.Equal(t, len(scratchFiles), 0)
		})
	}
}

func TestConcurrentBuildsShareALockedCache(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.Write("Dockerfile", fromBusybox+`
COPY Dockerfile /
ARG INDEX
RUN --mount=type=cache,target=/cache,sharing=locked mkdir /cache/busy && echo $INDEX | tee /index >>/cache/log && \
    wc -l </cache/log >/position && rmdir /cache/busy`)
	const buildCount = 4
	outcomes := make([]testbed.Outcome, buildCount)
	var builds sync.WaitGroup
	for index := range buildCount {
		builds.Go(func() {
			outcomes[index] = f.Berth("build", "-t", fmt.Sprint("result", index), "--build-arg", fmt.Sprint("INDEX=", index), ".")
		})
	}
	builds.Wait()
	positions := map[string]bool{}
	for index, outcome := range outcomes {
		if outcome.Code != 0 {
			t.Fatalf("build %d exited with %d:\n%s", index, outcome.Code, outcome.Stderr)
		}
		files := f.describeImage(fmt.Sprint("result", index))
		testbed.Contains(t, files["/index"], fmt.Sprintf(" %d\n", index))
		positions[files["/position"]] = true
	}
	testbed.Equal(t, len(positions), buildCount)
}

func TestBuiltImageRuns(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.Write("greeting", "hello\n")
	f.mustBuild(fromBusybox+" AS first", "COPY --chown=1000:1000 --chmod=0 greeting /locked/", "USER 1000",
		"RUN --mount=type=cache,target=/cache,uid=1000,mode=700 touch /cache/file /tmp/file",
		fromBusybox, "COPY --from=first --chmod=644 /locked/greeting /tmp/file /opt/")
	expectedOwner := "0"
	if idmap.DetectMapping().HasSubordinateIDs() {
		expectedOwner = "1000"
	}
	testbed.Equal(t, f.OK("exec", "--image", "result", "cat /opt/greeting; stat -c %u /opt/file"), "hello\n"+expectedOwner+"\n")
}

func TestUnprivilegedUser(t *testing.T) {
	t.Parallel()
	const tests = "-test.run=^(TestBuiltImageRuns|TestPruneDeletesTheCache)$"
	testbed.Contains(t, testbed.RerunWithSubordinateIDs(t, tests), "--- PASS: TestBuiltImageRuns")
	testbed.Contains(t, testbed.RerunWithSingleID(t, tests), "--- PASS: TestBuiltImageRuns")
}

func TestContextFromStdin(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.Write("build/app.Dockerfile", "FROM scratch\nCOPY . /")
	f.Write("build/app.Dockerfile.dockerignore", "build")
	f.Write(".dockerignore", "kept")
	f.Write("kept", "content")
	var archive bytes.Buffer
	writer := tar.NewWriter(&archive)
	testbed.Must(t, errors.Join(writer.AddFS(os.DirFS(f.Dir)), writer.Close()))
	cmd := f.Command("build", "-t", "result", "-f", "build/app.Dockerfile", "-")
	cmd.Stdin = &archive
	testbed.Equal(t, testbed.Run(t, cmd).Code, 0)
	testbed.Equal(t, strings.Join(slices.Sorted(maps.Keys(f.describeImage("result"))), " "), "/.dockerignore /kept")
}

func TestEachTagNamesTheImage(t *testing.T) {
	t.Parallel()
	f := newFixture(t)
	f.Write("Dockerfile", "FROM scratch\nCOPY Dockerfile /")
	testbed.Contains(t, f.Berth("build", "-t", "first", "-t", "Invalid", ".").Stderr, `invalid image name "Invalid"`)
	f.OK("build", "-t", "first", "-t", "second:2", ".")
	for _, name := range []string{"first", "second:2"} {
		testbed.Equal(t, strings.Join(slices.Sorted(maps.Keys(f.describeImage(name))), " "), "/Dockerfile")
	}
}

func TestDockerfileAsTheContextNamesTheFlag(t *testing.T) {
	t.Parallel()
	cmd := newFixture(t).Command("build", "-t", "result", "-")
	cmd.Stdin = strings.NewReader("FROM scratch\n")
	testbed.Contains(t, testbed.Run(t, cmd).Stderr, "berth: the build context must be", "`berth build -f - DIRECTORY`")
}
