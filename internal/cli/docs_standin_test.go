package cli_test

import (
	"crypto/rand"
	"errors"
	"fmt"
	mathrand "math/rand/v2"
	"net"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/berth/berth/internal/testbed"
)

// notRun holds the start of each example that is not run, and the reason.
var notRun = map[string]string{
	"make test":                    "is what runs this test",
	". /var/tmp/berth-testbed/env": "is how .ci/run points this test at the engines",
	"BERTH_TEST_TARGETS=":          "runs the conformance suite, as .ci/run does",
	"make install":                 "writes to the clone, so .ci/run runs it before the tests",
	"mkdir -p ~/.local && tar":     "needs `make release`, which takes minutes",
	"go install github.com/":       "downloads a published version",
	"berth run claude":             "needs a model, so internal/agent/scenarios runs it",
	"berth run codex":              "needs a model too",
	"berth attach":                 "needs a terminal, so internal/agent/scenarios runs it",
	"hermes config set":            "needs Hermes Agent",
	"pip install ./sdk/python":     "changes the system, so internal/sdktest installs the wheel elsewhere",
	"python evaluate.py":           "needs the installed SDK, so internal/sdktest runs it",
	"sudo apt install":             "changes the system",
}

// standIns prepare what a page takes for granted. Any other page needs only native sandboxes.
var standIns = map[string]func(*docsRunner){
	"README.md": func(r *docsRunner) {
		r.requireEngines("docker")
		r.Write(".config/go/telemetry/mode", "off") // or a child of go may outlive the page
		r.addSubstitutions("go run ", "go -C "+r.clone()+" run -ldflags=-s ")
	},
	"api.md": func(r *docsRunner) {
		testbed.NeedPrograms(r.t, "curl")
		r.addSubstitutions("berth serve", "berth serve --port "+r.swapPort("8640"))
	},
	"previews.md": func(r *docsRunner) {
		testbed.NeedPrograms(r.t, "curl", "python3")
		r.swapPort("8000")
		r.swapPort("15432")
		r.addSubstitutions("berth serve", "berth serve --port "+r.swapPort("8640"))
		r.Env = append(r.Env, "no_proxy=127.0.0.1,localhost")
	},
	"backends.md": func(r *docsRunner) {
		r.requireEngines("docker", "ssh", "kubernetes", "apptainer")
		r.Set("ssh_config", testbed.SSHPath("config"))
		r.Env = append(r.Env, "KUBECONFIG="+testbed.KubernetesPath("admin.json"))
		r.addSubstitutions("build-box", "testbed", "docker://python:3.13", testbed.ApptainerPath("debian"), "deploy/", r.clone()+"/deploy/")
		r.swapName("team-blue")
	},
	"cloud.md":     func(r *docsRunner) { testbed.On(r.t, "modal") }, // starts the stand-in for both
	"dashboard.md": func(r *docsRunner) { r.swapPort("9200") },
	"hermes.md":    (*docsRunner).writeHermesConfig,
	"migrate.md": func(r *docsRunner) {
		r.writeHermesConfig()
		r.addSubstitutions("berth serve", "berth serve --port "+r.swapPort("8640"))
	},
	"jobs.md": func(r *docsRunner) { testbed.NeedPrograms(r.t, "curl") },
	"kanban-workers.md": func(r *docsRunner) {
		// The recipes' flags were tried on the real clients, which need a model.
		const agent = `grep -q "$BERTH_KANBAN_TASK" && berth exec 'test -f Makefile' && berth kanban complete "$BERTH_KANBAN_TASK"`
		recipe := r.page.blocks[slices.IndexFunc(r.page.blocks, func(b block) bool { return b.language == "yaml" })]
		r.installProgram("claude", agent)
		r.installProgram("codex", agent)
		r.installProgram("editor",
			`case $1 in *.yaml) cp `+r.Write("recipe", recipe.text)+` "$1" ;; *) echo ANTHROPIC_API_KEY=none >"$1" ;; esac`)
	},
	"native.md": func(r *docsRunner) {
		r.AddImage(testbed.Debian)
		r.addSubstitutions("debian:13", testbed.Debian)
		r.Write(r.home+"/.local/bin/uv", "")
	},
	"network.md": func(r *docsRunner) {
		r.addSubstitutions("gitlab.com", "gitlab.invalid") // so that nothing is reached even if the allowlist fails
	},
	"profiles.md": func(r *docsRunner) { r.requireEngines("docker") },
	"service.md":  (*docsRunner).useImage,
}

// newReader has a home with nothing in it but a small project in git, and no engine that it has not asked for.
func newReader(t *testing.T, p page) *docsRunner {
	testbed.NeedPrograms(t, "make")
	r := &docsRunner{Fixture: testbed.On(t, "native"), t: t, page: p}
	r.home, r.bin = r.Dir, filepath.Join(filepath.Dir(r.Dir), "bin")
	testbed.Must(t, os.Remove(filepath.Join(r.Home, "config.yaml")))
	testbed.Must(t, os.Symlink(r.Home, filepath.Join(r.home, ".berth")))
	goSettings := strings.Split(testbed.Run(t, exec.Command("go", "env", "GOENV", "GOCACHE", "GOMODCACHE")).Stdout, "\n")
	r.Env = []string{
		"HOME=" + r.home, "XDG_CONFIG_HOME=" + r.home + "/.config", "XDG_RUNTIME_DIR=" + r.home + "/.run", "EDITOR=editor", "BASH_ENV=",
		"PATH=" + r.bin + ":" + filepath.Dir(testbed.Binary()) + ":" + os.Getenv("PATH"), "no_proxy=127.0.0.1", "LC_ALL=C",
		"GOENV=" + goSettings[0], "GOCACHE=" + goSettings[1], "GOMODCACHE=" + goSettings[2], "CGO_ENABLED=0",
		"KUBECONFIG=" + os.DevNull,
	}
	if !testbed.HasEngine("docker") {
		r.Env = append(r.Env, "BERTH_DOCKER_BINARY=false")
	}
	r.installProgram("sudo", "echo 'an example may not change the system' >&2; exit 1")
	r.Write("my-project/Makefile", "dist:\n\tmkdir -p dist && echo built >dist/app\ntest:\n\t@echo passed\n")
	r.Write("my-project/fixtures/users.csv", "")
	r.Write("datasets/train.csv", "")
	r.runSetupScript("cd my-project; git init -q; git add .; git -c user.name=Reader -c user.email=reader@example.com commit -qm Start")
	if prepare := standIns[p.name()]; prepare != nil {
		prepare(r)
	}
	r.addSubstitutions("python:3.13", testbed.Debian)
	return r
}

func (r *docsRunner) requireEngines(engines ...string) {
	for _, engine := range engines {
		testbed.Need(r.t, engine)
	}
}

func (r *docsRunner) writeHermesConfig() {
	r.Write(r.home+"/.hermes/config.yaml", "model: any\nterminal:\n  backend: local\n  timeout: 300\n")
}

func (r *docsRunner) clone() string {
	path, err := filepath.Abs("../..")
	testbed.Must(r.t, err)
	return path
}

// runSetupScript runs a script in the home directory.
func (r *docsRunner) runSetupScript(script string) {
	cmd := exec.Command("sh", "-ec", script)
	cmd.Dir, cmd.Env = r.home, r.Command().Env
	if out := testbed.Run(r.t, cmd); out.Code != 0 {
		r.t.Fatalf("%s: %s", script, out.Stderr)
	}
}

// installProgram puts a script on the PATH. Another process copies it, since a file that
// this one has had open for writing may be busy in a child that is being forked.
func (r *docsRunner) installProgram(name, script string) {
	r.runSetupScript(fmt.Sprintf("install -m 755 %q %q", r.Write(filepath.Join(r.bin, name+".sh"), "#!/bin/sh\n"+script+"\n"),
		filepath.Join(r.bin, name)))
}

func (r *docsRunner) addSubstitutions(pairs ...string) { r.swaps = append(r.swaps, pairs...) }

// swapName keeps a name on a shared engine apart from that of another run.
func (r *docsRunner) swapName(name string) string {
	own := name + "-" + strings.ToLower(rand.Text()[:10])
	r.addSubstitutions(name, own)
	return own
}

// swapPort finds a free TCP port below those that the kernel and the testbed hand out.
// It holds the UDP port of that number until the test ends, so no other page or test process selects it.
func (r *docsRunner) swapPort(port string) string {
	for {
		free := strconv.Itoa(10000 + mathrand.IntN(10000))
		reservation, err := net.ListenPacket("udp", "127.0.0.1:"+free)
		if errors.Is(err, syscall.EADDRINUSE) {
			continue
		}
		testbed.Must(r.t, err)
		r.t.Cleanup(func() { _ = reservation.Close() })
		if listener, err := net.Listen("tcp", "127.0.0.1:"+free); err == nil {
			testbed.Must(r.t, listener.Close())
			r.addSubstitutions(port, free)
			return free
		}
	}
}

// useImage has `docker build` add the binary under test to the Dockerfile's runtime stage. It also
// sends `berth` into a container of that image, so that the service manager is its s6 and not this machine's.
func (r *docsRunner) useImage() {
	r.requireEngines("image")
	image, container, volume := r.swapName("berth:local"), r.swapName("berth-service"), r.swapName("berth-data")
	r.addSubstitutions("/var/run/docker.sock:", strings.TrimPrefix(os.Getenv("DOCKER_HOST"), "unix://")+":")
	r.t.Cleanup(func() {
		for _, args := range [][]string{{"rm", "--force", "--volumes", container, container + "-host"}, {"volume", "rm", volume}, {"image", "rm", image}} {
			_ = exec.Command("docker", args...).Run() // the page may not have got this far
		}
	})
	r.Write("Dockerfile", "FROM berth-test/runtime\nLABEL run="+container+"\nCOPY berth /usr/local/bin/\n")
	r.runSetupScript(
		fmt.Sprintf(`cp %q .; docker build --quiet --tag %s .; docker run --detach --network none --name %s-host %[2]s sleep infinity`,
			testbed.Binary(), image, container))
	r.installProgram("berth", "exec docker exec "+container+`-host berth "$@"`)
}
