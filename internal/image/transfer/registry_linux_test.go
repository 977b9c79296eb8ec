package transfer_test

import (
	"crypto/rand"
	"fmt"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync/atomic"
	"syscall"
	"testing"

	"github.com/berth/berth/internal/testbed"
)

func newRepository(address string) string { return address + "/" + strings.ToLower(rand.Text()) }

func TestPushAndPullWithARealRegistry(t *testing.T) {
	t.Parallel()
	publisher := testbed.NewFixture(t)
	address := publisher.UseRegistry()
	layers := [][]byte{buildTar(t, newFile("etc/first", rand.Text())), buildTar(t, newFile("etc/second", rand.Text()))}
	publisher.OK("image", "import", writeLayout(t, publisher, object{"Cmd": []string{"true"}}, layers...), "app")
	repository := newRepository(address)
	pushed := publisher.Berth("image", "push", "app", repository+":1")
	testbed.Equal(t, pushed.Stderr, "berth: uploaded 2 layers; the registry had 0\n")

	consumer := testbed.NewFixture(t)
	consumer.Env = publisher.Env
	pulled := runForImage(t, consumer, "image", "pull", repository+":1")
	testbed.Equal(t, pushed.Stdout, repository+":1@"+pulled.Digest+"\n")
	testbed.Equal(t, pulled.ID, runForImage(t, publisher, "image", "inspect", "app").ID)
	testbed.Equal(t, len(readTree(t, consumer, repository+":1")), 4)
	pinnedName := repository + "@" + pulled.Digest
	testbed.Equal(t, consumer.Berth("image", "pull", pinnedName), testbed.Outcome{Stdout: pinnedName + "\n"})

	otherRepository := newRepository(address)
	testbed.Equal(t, consumer.Berth("image", "push", repository+":1", otherRepository), testbed.Outcome{
		Stdout: otherRepository + ":latest@" + pulled.Digest + "\n", Stderr: "berth: uploaded 0 layers; the registry had 2\n",
	})
}

func TestRegistryErrorsNameTheirCause(t *testing.T) {
	t.Parallel()
	fixture := testbed.NewFixture(t)
	address := fixture.UseRegistry()
	pullArgs := []string{"image", "pull", newRepository(address) + ":absent"}
	expectFailure(t, fixture, pullArgs, "has no image", "absent")
	expectFailure(t, fixture, []string{"image", "pull", "127.0.0.1:1/app"}, "127.0.0.1:1 is unreachable", "connection refused")

	fixture.Env = append(fixture.Env, "DOCKER_CONFIG="+fixture.Dir)
	fixture.Write("config.json", "{}")
	expectFailure(t, fixture, pullArgs, "no login for it is stored", "docker login "+address)
	fixture.Write("config.json", fmt.Sprintf(`{"auths": {%q: {"username": "berth", "password": "incorrect"}}}`, address))
	expectFailure(t, fixture, pullArgs, "rejected the stored login", "docker login "+address)

	// The helper has the right password, so the registry gets as far as the tag.
	helperPath := fixture.Write("docker-credential-test", fmt.Sprintf(
		"#!/bin/sh\njq '.auths[].auth | @base64d | split(\":\") | {Username: .[0], Secret: .[1]}' %s\n", testbed.RegistryPath("config.json")))
	testbed.Must(t, os.Chmod(helperPath, 0o755))
	fixture.Write("config.json", `{"credsStore": "test"}`)
	fixture.Env = append(fixture.Env, "PATH="+filepath.Dir(helperPath)+":"+os.Getenv("PATH"))
	expectFailure(t, fixture, pullArgs, "has no image")

	fixture.Env = append(fixture.Env, "SSL_CERT_FILE=")
	expectFailure(t, fixture, pullArgs, "certificate", "SSL_CERT_FILE")
	expectEmptyStore(t, fixture)
}

func TestPullSelectsThisPlatform(t *testing.T) {
	t.Parallel()
	fixture := testbed.NewFixture(t)
	registry := startFaultyRegistry(t)
	publishIndex := func(tag string, architectures ...string) string {
		return registry.publishImage(tag, func(blobs blobSet) object {
			var entries []object
			for _, architecture := range architectures {
				descriptor := blobs.addBlob(manifestType, blobs.buildManifest(nil, buildTar(t, newFile("platform", architecture))))
				descriptor["platform"] = object{"os": "linux", "architecture": architecture}
				entries = append(entries, descriptor)
			}
			return object{"schemaVersion": 2, "mediaType": indexType, "manifests": entries}
		})
	}
	name := publishIndex("both", "s390x", runtime.GOARCH)
	expectFailure(t, fixture, []string{"image", "pull", "--platform", "linux/s390x", name}, "--platform=linux/s390x is not supported")
	fixture.OK("image", "pull", "--platform", "linux/"+runtime.GOARCH, name)
	testbed.Equal(t, readTree(t, fixture, name)["platform"].content, runtime.GOARCH)
	expectFailure(t, fixture, []string{"image", "pull", publishIndex("other", "s390x")}, "no image for linux/"+runtime.GOARCH, "linux/s390x")
}

func TestBuildPullsOnlyImagesThatCameFromARegistry(t *testing.T) {
	t.Parallel()
	fixture := testbed.NewFixture(t)
	registry := startFaultyRegistry(t)
	publishVersion := func(version string) string {
		content := buildTar(t, newFile("version", version))
		return registry.publishImage("1", func(blobs blobSet) object { return blobs.buildManifest(nil, content) })
	}
	name := publishVersion("first")
	fixture.Write("context/Dockerfile", "FROM "+name)
	buildAndReadVersion := func(flags ...string) string {
		fixture.OK(append([]string{"build", "-t", "app", "context"}, flags...)...)
		return readTree(t, fixture, "app")["version"].content
	}
	testbed.Equal(t, buildAndReadVersion("--pull", "--platform", "linux/"+runtime.GOARCH), "first")
	publishVersion("second")
	testbed.Equal(t, buildAndReadVersion(), "first")
	testbed.Equal(t, buildAndReadVersion("--pull"), "second")
	fixture.OK("image", "import", writeLayout(t, fixture, nil, buildTar(t, newFile("version", "imported"))), name)
	testbed.Equal(t, buildAndReadVersion("--pull"), "imported")
	expectFailure(t, fixture, []string{"build", "-t", "app", "--platform", "linux/s390x", "context"}, "linux/s390x", "linux/"+runtime.GOARCH)
}

// writeChunked sends content without a Content-Length, so that only its digest and the manifest can show it to be wrong.
func writeChunked(w http.ResponseWriter, content []byte) {
	_ = http.NewResponseController(w).Flush()
	_, _ = w.Write(content)
	_ = http.NewResponseController(w).Flush()
}

func TestInvalidLayersAreNeverPublished(t *testing.T) {
	t.Parallel()
	fixture := testbed.NewFixture(t)
	registry := startFaultyRegistry(t)
	content := buildTar(t, newFile("file", rand.Text()))
	compressed := compressGzip(content)
	name := registry.publishImage("1", func(blobs blobSet) object { return blobs.buildManifest(nil, content) })
	for expected, response := range map[string][]byte{
		"layer 1 of 1: it is corrupt":     make([]byte, len(compressed)),
		"layer 1 of 1: it is truncated":   compressed[:50],
		"layer 1 of 1: it is larger than": slices.Concat(compressed, compressed),
	} {
		registry.setHandler(compressed, func(w http.ResponseWriter, _ *http.Request) { writeChunked(w, response) })
		expectFailure(t, fixture, []string{"image", "pull", name}, expected)
	}

	name = registry.publishImage("substituted", func(blobs blobSet) object {
		manifest := blobs.buildManifest(nil, content)
		manifest["layers"] = blobs.buildManifest(nil, buildTar(t, newFile("other", "")))["layers"]
		return manifest
	})
	expectFailure(t, fixture, []string{"image", "pull", name}, "its diff ID is")
	name = registry.publishImage("oversized", func(blobs blobSet) object {
		manifest := blobs.buildManifest(nil, content)
		manifest["layers"].([]object)[0]["size"] = 1 << 40
		return manifest
	})
	expectFailure(t, fixture, []string{"image", "pull", name}, "has 1.0 TiB, and the limit is 64 GiB")
	expectEmptyStore(t, fixture)
}

func TestPullRetriesABrokenConnection(t *testing.T) {
	t.Parallel()
	fixture := testbed.NewFixture(t)
	registry := startFaultyRegistry(t)
	content := buildTar(t, newFile("file", "content"))
	compressed := compressGzip(content)
	name := registry.publishImage("1", func(blobs blobSet) object { return blobs.buildManifest(nil, content) })
	var hasFailed atomic.Bool
	registry.setHandler(compressed, func(w http.ResponseWriter, _ *http.Request) {
		if !hasFailed.Swap(true) {
			writeChunked(w, compressed[:20])
			panic(http.ErrAbortHandler)
		}
		_, _ = w.Write(compressed)
	})
	testbed.Equal(t, fixture.Berth("image", "pull", name).Stderr, fmt.Sprintf("berth: pulling %s: 1 layer, %d B\n", name, len(compressed)))
	testbed.Equal(t, readTree(t, fixture, name)["file"].content, "content")
}

func TestKilledAndConcurrentPulls(t *testing.T) {
	t.Parallel()
	fixture := testbed.NewFixture(t)
	registry := startFaultyRegistry(t)
	layers := [][]byte{buildTar(t, newFile("first", "1")), buildTar(t, newFile("second", "2"))}
	name := registry.publishImage("1", func(blobs blobSet) object { return blobs.buildManifest(nil, layers...) })
	stalled := compressZstd(layers[1])
	registry.setHandler(stalled, func(w http.ResponseWriter, request *http.Request) {
		writeChunked(w, stalled[:10])
		<-request.Context().Done()
	})
	killed := fixture.Command("image", "pull", name)
	killed.SysProcAttr.Setpgid = true
	testbed.Must(t, killed.Start())
	testbed.WaitUntil(t, "the first layer", func() bool {
		ids, _ := openStore(fixture).Layers.ListLayers()
		return len(ids) == 1 && registry.getRequestCount(stalled) == 1
	})
	testbed.Must(t, syscall.Kill(-killed.Process.Pid, syscall.SIGKILL)) // berth and berth-images
	_ = killed.Wait()
	testbed.Equal(t, fixture.OK("image", "ls", "--json"), "[]\n")

	registry.setHandler(stalled, nil)
	var pulls []*exec.Cmd
	for range 4 {
		pulls = append(pulls, fixture.Command("image", "pull", name))
		testbed.Must(t, pulls[len(pulls)-1].Start())
	}
	for _, pull := range pulls {
		testbed.Must(t, pull.Wait())
	}
	testbed.Equal(t, registry.getRequestCount(stalled), 2)
	tree := readTree(t, fixture, name)
	testbed.Equal(t, tree["first"].content+tree["second"].content, "12")
	fixture.OK("image", "rm", name)
	expectEmptyStore(t, fixture)
}
