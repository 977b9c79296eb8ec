package bench

import (
	"archive/tar"
	"bytes"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http"
	"net/http/httptest"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/berth/berth"
	"github.com/berth/berth/internal/testbed"
	"github.com/berth/berth/internal/testbed/secretserver"
)

// BenchmarkSoakForks makes, uses and purges 1,000 forks of one sandbox, two at a time. Half are of a snapshot, and half of
// the running sandbox, which has changed. One in ten is also saved and restored.
func BenchmarkSoakForks(b *testing.B) {
	results := newTable(b, "Forks")
	onBackends(b, []string{"native", testbed.NativeImage, "docker"}, func(r *benchFixture) {
		monitor := newUsageMonitor(r)
		source := r.Open(monitor.taskPrefix + "source")
		testbed.Sh(r.b, source, "echo hi >file; echo 0 >counter")
		_, err := source.Snapshot(r.ctx, "ready")
		testbed.Must(r.b, err)
		r.soak(results, 1000, 2, func(index int) error {
			options := berth.ForkOptions{Snapshot: "ready"}
			if index%2 == 1 {
				options.Snapshot = ""
				if err := expectHi(source.Run(r.ctx, fmt.Sprint("echo ", index, " >counter; echo hi"))); err != nil {
					return err
				}
			}
			fork, err := source.Fork(r.ctx, fmt.Sprint(monitor.taskPrefix, index), options)
			if err != nil {
				return err
			}
			err = expectHi(fork.Run(r.ctx, "sleep 600 & cp file copy; cat copy"))
			if err == nil && index%10 == 0 {
				err = r.saveAndRestore(fork)
			}
			return errors.Join(err, fork.Remove(r.ctx, berth.RemoveOptions{Purge: true}), fork.Close())
		}, monitor.record)
	})
}

func (r *benchFixture) saveAndRestore(sandbox *berth.Sandbox) error {
	if _, err := sandbox.Snapshot(r.ctx, "own"); err != nil {
		return err
	}
	if err := sandbox.Restore(r.ctx, "own"); err != nil {
		return err
	}
	return expectHi(sandbox.Run(r.ctx, "cat copy"))
}

// BenchmarkSoakImages imports 100 distinct images, builds on each, and runs and deletes the result. Each round also has
// an import and a build that fail. It prunes only before a sample.
func BenchmarkSoakImages(b *testing.B) {
	results := newTable(b, "Imports and builds")
	rootfs, err := os.ReadFile(testbed.GetRootfsPath(b, "busybox.tar"))
	testbed.Must(b, err)
	onBackends(b, []string{"native"}, func(r *benchFixture) {
		monitor := newUsageMonitor(r)
		store, err := berth.OpenImageStore(r.Options())
		testbed.Must(r.b, err)
		r.Write("greeting", "hi\n")
		prune := func(func(string, any)) {
			_, err := store.Prune(r.ctx, berth.ImagePruneOptions{All: true})
			testbed.Must(r.b, err)
		}
		r.soak(results, 100, 1, func(index int) error {
			if err := r.importAndBuild(store, prependFile(rootfs, fmt.Sprint("round-", index))); err != nil {
				return err
			}
			options := r.Options()
			options.Task = fmt.Sprint(monitor.taskPrefix, index)
			options.Image = "built"
			sandbox, err := berth.Open(r.ctx, options)
			if err != nil {
				return err
			}
			err = expectHi(sandbox.Run(r.ctx, "cat /result"))
			return errors.Join(err, sandbox.Remove(r.ctx, berth.RemoveOptions{Purge: true}), sandbox.Close())
		}, prune, monitor.record)
	})
}

// prependFile returns a tar archive with an empty file before the entries of archive.
func prependFile(archive []byte, name string) []byte {
	var header bytes.Buffer
	_ = tar.NewWriter(&header).WriteHeader(&tar.Header{Name: name, Mode: 0o644}) // a buffer cannot fail
	return append(header.Bytes(), archive...)
}

func (r *benchFixture) importAndBuild(store *berth.ImageStore, archive []byte) error {
	const dockerfile = "FROM base\nCOPY greeting /\nRUN --mount=type=cache,target=/cache sleep 600 & cp /greeting /result\n"
	if _, err := store.Import(r.ctx, bytes.NewReader(archive[:len(archive)/2+1]), "truncated"); err == nil {
		return errors.New("the import of a truncated archive succeeded")
	}
	if _, err := store.Import(r.ctx, bytes.NewReader(archive), "base"); err != nil {
		return err
	}
	options := berth.BuildOptions{Name: "built", ContextDir: r.Dir, Dockerfile: []byte(dockerfile)}
	if _, err := store.Build(r.ctx, options); err != nil {
		return err
	}
	options.Dockerfile = []byte(dockerfile + "RUN touch /partial; false")
	_, err := store.Build(r.ctx, options)
	if _, isBuildError := errors.AsType[*berth.BuildError](err); !isBuildError {
		return fmt.Errorf("a failing step returned %w, expected a BuildError", err)
	}
	return nil
}

// BenchmarkSoakConnections makes 100,000 connections from one sandbox to servers in a network namespace of its own:
// 50% through the HTTP proxy, 30% through the transparent path, 16% denied, and 4% with an injected secret.
func BenchmarkSoakConnections(b *testing.B) {
	const token, batchSize = "benchmark-token", 1000
	results := newTable(b, "Batches of 1,000 connections")
	clientPath := filepath.Join(b.TempDir(), "soakclient")
	expectOutput(b, exec.Command("env", "CGO_ENABLED=0", "go", "build", "-o", clientPath, "./testdata/soakclient"), "")
	onBackends(b, []string{"native"}, func(r *benchFixture) {
		monitor := newUsageMonitor(r)
		testbed.IsolateNetwork(r.b)
		plainServer := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "hi") }))
		defer plainServer.Close()
		secretServer := secretserver.Start(r.b, "host.berth.internal", token)
		plainAddress := fmt.Sprint("host.berth.internal:", plainServer.Listener.Addr().(*net.TCPAddr).Port)
		secretAddress := fmt.Sprint("host.berth.internal:", secretServer.Port)
		r.Env = append(r.Env, "GITHUB_TOKEN="+token, "SSL_CERT_FILE="+r.Write("roots.pem", secretServer.RootPEM),
			"BERTH_TASK="+monitor.taskPrefix+"client")
		// The proxy starts here, and so is in the namespace.
		r.OK("create", "--network", "allowlist", "--allow", plainAddress, "--secret", "GITHUB_TOKEN@"+secretAddress,
			"--volume", clientPath+":/opt/client:ro")
		r.soak(results, 100, 1, func(index int) error {
			command := fmt.Sprintf("/opt/client %s %s %d %d", plainAddress, secretAddress, index*batchSize, batchSize)
			if outcome := r.Berth("exec", command); outcome.Code != 0 {
				return fmt.Errorf("batch %d: %+v", index, outcome)
			}
			return nil
		}, monitor.record)
	})
}
