package transfer_test

import (
	"archive/tar"
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"path"
	"runtime"
	"strings"
	"sync"
	"testing"

	"github.com/klauspost/compress/gzip"
	"github.com/klauspost/compress/zstd"
	"github.com/moby/go-archive/compression"

	"github.com/berth/berth"
	"github.com/berth/berth/internal/image"
	"github.com/berth/berth/internal/snapshot/layer"
	"github.com/berth/berth/internal/testbed"
)

func TestMain(m *testing.M) { os.Exit(testbed.Main(m)) }

// entry is an entry of a tar archive.
type entry struct {
	tar.Header
	content string
}

func newFile(name, content string) entry {
	return entry{Typeflag: tar.TypeReg, Name: name, Mode: 0o644, Size: int64(len(content)), content: content}
}

func newDir(name string, mode int64) entry {
	return entry{Typeflag: tar.TypeDir, Name: name + "/", Mode: mode}
}

func newLink(typeflag byte, name, target string) entry {
	return entry{Typeflag: typeflag, Name: name, Linkname: target, Mode: 0o777}
}

func (e entry) withOwner(id int, mode int64) entry {
	e.Uid = id
	e.Gid = id
	e.Mode = mode
	return e
}

func (e entry) withXattr(name, value string) entry {
	e.PAXRecords = map[string]string{"SCHILY.xattr." + name: value}
	return e
}

// formatOwnerAndMode returns text such as "0:0 755".
func (e entry) formatOwnerAndMode() string { return fmt.Sprintf("%d:%d %o", e.Uid, e.Gid, e.Mode) }

func buildTar(t *testing.T, entries ...entry) []byte {
	t.Helper()
	var buffer bytes.Buffer
	writer := tar.NewWriter(&buffer)
	for _, item := range entries {
		testbed.Must(t, writer.WriteHeader(&item.Header))
		_, err := io.WriteString(writer, item.content)
		testbed.Must(t, err)
	}
	testbed.Must(t, writer.Close())
	return buffer.Bytes()
}

// parseTar returns the entries of an archive, which may be compressed, by their clean relative names.
func parseTar(t *testing.T, data []byte) map[string]entry {
	t.Helper()
	content, err := compression.DecompressStream(bytes.NewReader(data))
	testbed.Must(t, err)
	entries := map[string]entry{}
	for reader := tar.NewReader(content); ; {
		header, err := reader.Next()
		if errors.Is(err, io.EOF) {
			return entries
		}
		testbed.Must(t, err)
		text, err := io.ReadAll(reader)
		testbed.Must(t, err)
		entries[path.Clean(header.Name)] = entry{Header: *header, content: string(text)}
	}
}

func compressGzip(data []byte) []byte {
	var buffer bytes.Buffer
	writer := gzip.NewWriter(&buffer)
	_, _ = writer.Write(data)
	_ = writer.Close()
	return buffer.Bytes()
}

func compressZstd(data []byte) []byte { return zstd.EncodeTo(nil, data) }

func openStore(fixture *testbed.Fixture) *image.Store {
	profile := fixture.LoadProfile(fixture.Options())
	return profile.NewHost(profile.Config).OpenImageStore()
}

// readTree returns the files of a stored image, as its layers merge.
func readTree(t *testing.T, fixture *testbed.Fixture, name string) map[string]entry {
	t.Helper()
	store := openStore(fixture)
	stored, err := store.Get(name)
	testbed.Must(t, err)
	var buffer bytes.Buffer
	testbed.Must(t, store.Layers.Pack(t.Context(), layer.PackOptions{Layers: stored.Layers}, &buffer))
	return parseTar(t, buffer.Bytes())
}

// readSavedLayers returns the entries of each layer that `berth image save` writes.
func readSavedLayers(t *testing.T, fixture *testbed.Fixture, name string) (layers []map[string]entry) {
	t.Helper()
	files := parseTar(t, []byte(fixture.OK("image", "save", name)))
	var manifests []struct{ Layers []string }
	testbed.Must(t, json.Unmarshal([]byte(files["manifest.json"].content), &manifests))
	for _, layerPath := range manifests[0].Layers {
		layers = append(layers, parseTar(t, []byte(files[layerPath].content)))
	}
	return layers
}

// runForImage runs a verb with --json, and returns the image that it prints.
func runForImage(t *testing.T, fixture *testbed.Fixture, args ...string) (printed berth.Image) {
	t.Helper()
	testbed.Must(t, json.Unmarshal([]byte(fixture.OK(append(args, "--json")...)), &printed))
	return printed
}

// expectFailure runs a verb that must fail, with a last line that has every part.
func expectFailure(t *testing.T, fixture *testbed.Fixture, args []string, parts ...string) {
	t.Helper()
	outcome := fixture.Berth(args...)
	lines := strings.Split(strings.TrimSpace(outcome.Stderr), "\n")
	if outcome.Code != 125 || len(lines) > 2 {
		t.Errorf("berth %q: got exit code %d and %q, expected 125 and at most a progress line and an error", args, outcome.Code, lines)
	}
	testbed.Contains(t, lines[len(lines)-1], parts...)
}

// expectEmptyStore checks that no image is listed, and that pruning leaves no layer and no temporary file.
func expectEmptyStore(t *testing.T, fixture *testbed.Fixture) {
	t.Helper()
	testbed.Equal(t, fixture.OK("image", "ls", "--json"), "[]\n")
	fixture.OK("image", "prune")
	for _, name := range []string{"layers", "sessions", "trash"} {
		entries, _ := os.ReadDir(path.Join(openStore(fixture).Layers.Dir(), name))
		if len(entries) > 0 {
			t.Errorf("%s has %v, expected nothing", name, entries)
		}
	}
}

type object = map[string]any

// blobSet is the content of a registry or an OCI layout, by digest.
type blobSet map[string][]byte

// addBlob adds data, which is bytes or a value to encode, and returns its descriptor.
func (b blobSet) addBlob(mediaType string, data any) object {
	content, isEncoded := data.([]byte)
	if !isEncoded {
		content, _ = json.Marshal(data)
	}
	b[image.ComputeDigest(content)] = content
	return object{"mediaType": mediaType, "digest": image.ComputeDigest(content), "size": len(content)}
}

const (
	manifestType = "application/vnd.oci.image.manifest.v1+json"
	indexType    = "application/vnd.oci.image.index.v1+json"
)

// buildManifest adds the configuration and the layers of an image, and returns its manifest. Every second layer has zstd.
func (b blobSet) buildManifest(config object, layers ...[]byte) object {
	var diffIDs []string
	var descriptors []object
	for index, content := range layers {
		diffIDs = append(diffIDs, image.ComputeDigest(content))
		if index%2 == 0 {
			descriptors = append(descriptors, b.addBlob("application/vnd.oci.image.layer.v1.tar+gzip", compressGzip(content)))
		} else {
			descriptors = append(descriptors, b.addBlob("application/vnd.oci.image.layer.v1.tar+zstd", compressZstd(content)))
		}
	}
	rootfs := object{"type": "layers", "diff_ids": diffIDs}
	configFile := object{"os": "linux", "architecture": runtime.GOARCH, "config": config, "rootfs": rootfs}
	return object{
		"schemaVersion": 2, "mediaType": manifestType, "layers": descriptors,
		"config": b.addBlob("application/vnd.oci.image.config.v1+json", configFile),
	}
}

// writeLayout writes an OCI archive of one image, and returns its path.
func writeLayout(t *testing.T, fixture *testbed.Fixture, config object, layers ...[]byte) string {
	t.Helper()
	blobs := blobSet{}
	manifest := blobs.addBlob(manifestType, blobs.buildManifest(config, layers...))
	index, _ := json.Marshal(object{"schemaVersion": 2, "manifests": []object{manifest}})
	entries := []entry{newFile("oci-layout", `{"imageLayoutVersion":"1.0.0"}`), newFile("index.json", string(index))}
	for digest, content := range blobs {
		entries = append(entries, newFile("blobs/"+strings.Replace(digest, ":", "/", 1), string(content)))
	}
	return fixture.Write("layout.tar", string(buildTar(t, entries...)))
}

// faultyRegistry serves blobs and manifests over plain HTTP, for the faults that a real registry cannot be made to have.
type faultyRegistry struct {
	address string

	mu sync.Mutex
	// blobs also has each manifest under its tag.
	blobs blobSet
	// handlers replace the response for a digest.
	handlers      map[string]http.HandlerFunc
	requestCounts map[string]int
}

// startFaultyRegistry isolates the calling goroutine's network, and starts a registry there.
func startFaultyRegistry(t *testing.T) *faultyRegistry {
	testbed.IsolateNetwork(t)
	registry := &faultyRegistry{blobs: blobSet{"v2": nil}, handlers: map[string]http.HandlerFunc{}, requestCounts: map[string]int{}}
	server := httptest.NewServer(registry)
	t.Cleanup(server.Close)
	registry.address = server.Listener.Addr().String()
	return registry
}

func (r *faultyRegistry) ServeHTTP(w http.ResponseWriter, request *http.Request) {
	key := path.Base(request.URL.Path)
	r.mu.Lock()
	r.requestCounts[key]++
	handler := r.handlers[key]
	content, isFound := r.blobs[key]
	r.mu.Unlock()
	switch {
	case handler != nil:
		handler(w, request)
	case isFound:
		_, _ = w.Write(content)
	default:
		w.WriteHeader(http.StatusNotFound)
	}
}

// publishImage serves the manifest that build returns under tag, and returns the image's name.
func (r *faultyRegistry) publishImage(tag string, build func(blobSet) object) string {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.blobs[tag], _ = json.Marshal(build(r.blobs))
	return r.address + "/app:" + tag
}

func (r *faultyRegistry) setHandler(content []byte, handler http.HandlerFunc) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.handlers[image.ComputeDigest(content)] = handler
}

func (r *faultyRegistry) getRequestCount(content []byte) int {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.requestCounts[image.ComputeDigest(content)]
}
