package build_test

import (
	"archive/tar"
	"bytes"
	"crypto/rand"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/klauspost/compress/zstd"
	"github.com/ulikunitz/xz"

	"github.com/berth/berth/internal/snapshot/layer"
	"github.com/berth/berth/internal/testbed"
)

// contextScript creates the build context of the Dockerfiles in testdata.
const contextScript = `umask 022
mkdir -p dir/sub dir/empty ignored/deep archive/sub
for name in top.txt other.txt 'with space' dir/a.txt dir/sub/b.md dir/sub/c.go dir/x.log ignored/a ignored/deep/kept archive/sub/file; do
	echo "$name" >"$name"
done
chmod 750 dir; chmod 700 dir/sub; chmod 755 dir/a.txt; chown 42:42 other.txt
ln dir/sub/c.go dir/hard; ln -s ../top.txt dir/soft; ln -s /absent dir/dangling
ln -s dir/sub link-to-dir; ln -s dir/a.txt link-to-file; ln -s /other.txt absolute-link
printf '\357\273\277# comment\r\n**/*.log\r\n/ignored/\r\n!ignored/deep/kept\r\narchive\r\n' >.dockerignore
ln archive/sub/file archive/hard; ln -s sub/file archive/soft; chmod 2711 archive/sub
tar -C archive --owner=11 --group=12 --numeric-owner -cf archive.tar .
gzip -k archive.tar; busybox bzip2 -k archive.tar; echo text | gzip >text.gz`

func (f fixture) writeDockerTestContext() {
	cmd := exec.Command("sh", "-ec", contextScript)
	cmd.Dir = f.Dir
	if output, err := cmd.CombinedOutput(); err != nil {
		f.t.Fatalf("create the context: %v: %s", err, output)
	}
	archive, err := os.ReadFile(filepath.Join(f.Dir, "archive.tar"))
	testbed.Must(f.t, err)
	var xzArchive bytes.Buffer
	xzWriter, err := xz.NewWriter(&xzArchive)
	testbed.Must(f.t, err)
	_, err = xzWriter.Write(archive)
	testbed.Must(f.t, errors.Join(err, xzWriter.Close()))
	f.Write("archive.tar.xz", xzArchive.String())
	zstdWriter, err := zstd.NewWriter(nil)
	testbed.Must(f.t, err)
	f.Write("archive.tar.zst", string(zstdWriter.EncodeAll(archive, nil)))
}

func TestImageMatchesDocker(t *testing.T) {
	t.Parallel()
	testbed.NeedRoot(t)
	testbed.Need(t, "docker")
	for _, name := range []string{"copy", "run", "scratch"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			f := newFixture(t)
			f.writeDockerTestContext()
			dockerfile, err := filepath.Abs("testdata/" + name + ".Dockerfile")
			testbed.Must(t, err)
			uniqueName := strings.ToLower(rand.Text())
			tag := "berth-test/compared:" + uniqueName
			arguments := []string{"build", "-f", dockerfile, "--build-arg", "GIVEN=" + uniqueName, f.Dir}
			f.OK(append(arguments, "-t", tag)...)
			testbed.Docker(t, append(arguments, "--network", "none", "-t", tag)...)
			t.Cleanup(func() { testbed.Docker(t, "image", "rm", tag) })

			built, layers := f.loadImage(tag)
			var archive bytes.Buffer
			testbed.Must(t, layers.Pack(t.Context(), layer.PackOptions{Layers: built.Layers}, &archive))
			actualFiles := describeArchive(t, &archive)
			dockerArchive := testbed.Docker(t, append(arguments, "--network", "none", "--output", "type=tar,dest=-")...)
			expectedFiles := describeArchive(t, strings.NewReader(dockerArchive))
			allFiles := maps.Clone(actualFiles)
			maps.Copy(allFiles, expectedFiles)
			for _, name := range slices.Sorted(maps.Keys(allFiles)) {
				if actualFiles[name] != expectedFiles[name] {
					t.Errorf("%s: got %q, Docker has %q", name, actualFiles[name], expectedFiles[name])
				}
			}

			encodedConfig, err := json.Marshal(built.Config)
			testbed.Must(t, err)
			actualConfig := decodeConfig(t, string(encodedConfig))
			expectedConfig := decodeConfig(t, testbed.Docker(t, "image", "inspect", "--format", "{{json .Config}}", tag))
			if !reflect.DeepEqual(actualConfig, expectedConfig) {
				t.Errorf("got the configuration\n%v\nDocker has\n%v", actualConfig, expectedConfig)
			}
		})
	}
}

// describeArchive returns the type, mode, owner and content of each entry, and for a regular file the number of its links.
func describeArchive(t *testing.T, reader io.Reader) map[string]string {
	t.Helper()
	descriptions := map[string]string{}
	linksByTarget := map[string][]string{}
	for archive := tar.NewReader(reader); ; {
		header, err := archive.Next()
		if errors.Is(err, io.EOF) {
			break
		}
		testbed.Must(t, err)
		content, err := io.ReadAll(archive)
		testbed.Must(t, err)
		if len(content) > 200 {
			content = fmt.Appendf(nil, "%x", sha256.Sum256(content))
		}
		name := path.Join("/", header.Name) //nolint:gosec // a path inside the image, which is never opened on the host
		//nolint:gosec // a path inside the image, which is never opened on the host
		if target := path.Join("/", header.Linkname); header.Typeflag == tar.TypeLink {
			linksByTarget[target] = append(linksByTarget[target], name)
		} else if !slices.Contains([]string{"/", "/dev", "/proc", "/sys"}, name) { // Docker leaves these mount points
			descriptions[name] = fmt.Sprintf("%v %d:%d %s%s", header.FileInfo().Mode(), header.Uid, header.Gid, header.Linkname, content)
		}
	}
	for target, links := range linksByTarget {
		description := fmt.Sprintf("%s with %d links", descriptions[target], len(links)+1)
		for _, name := range append(links, target) {
			descriptions[name] = description
		}
	}
	return descriptions
}

// decodeConfig leaves out empty fields, and ArgsEscaped, which applies only to Windows.
func decodeConfig(t *testing.T, text string) (config map[string]any) {
	t.Helper()
	testbed.Must(t, json.Unmarshal([]byte(text), &config))
	maps.DeleteFunc(config, func(key string, value any) bool {
		return key == "ArgsEscaped" || value == nil || value == "" || value == false
	})
	return config
}
