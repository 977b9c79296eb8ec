package singularity_test

import (
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"os/user"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/berth/berth/internal/testbed"
)

func TestMain(m *testing.M) { os.Exit(testbed.Main(m)) }

func assertRejected(t *testing.T, out testbed.Outcome, parts ...string) {
	t.Helper()
	testbed.Equal(t, out.Code, 125)
	testbed.Contains(t, out.Stderr, parts...)
}

func TestOverlayAndContainment(t *testing.T) {
	fixture := testbed.On(t, "singularity")
	secret := fixture.Write("secret", "x")
	fixture.Env = []string{"APPTAINER_BIND=" + fixture.Dir, "APPTAINERENV_LEAK=1", "PLAIN_LEAK=1"}
	fixture.Set("container_pids", "300", "docker_volumes", `["`+filepath.Dir(fixture.Write("a,b:c/file", "mounted\n"))+`:/workspace/data:ro"]`)
	testbed.Equal(t, fixture.OK("exec", `ls -A ~; echo $PPID "[$LEAK$PLAIN_LEAK]"; grep CapEff /proc/self/status; cat data/file; getent hosts localhost | wc -l
		for path in `+secret+` data/file /proc/sys/kernel/core_pattern /.berth/bin; do [ ! -w $path ] || echo $path; done; [ ! -e `+secret+` ] && touch /usr/package /tmp/passing`),
		".bashrc\n.profile\n1 []\nCapEff:\t00000000000000eb\nmounted\n1\n")
	testbed.Contains(t, fixture.OK("inspect", "--json"), `"pids": 300`)

	fixture.OK("stop")
	testbed.Equal(t, fixture.OK("exec", `ls /usr/package /tmp; touch /tmp/carried`), "/usr/package\n\n/tmp:\n")
	fixture.Set("container_pids", "400")
	testbed.Equal(t, fixture.OK("exec", `ls /usr/package /tmp/carried`), "/tmp/carried\n/usr/package\n")
	testbed.Contains(t, fixture.OK("inspect", "--json"), `"pids": 400`)
	fixture.OK("reset", "--yes")
	fixture.OK("exec", `test ! -e /usr/package`)
}

func TestImageIsBuiltOnce(t *testing.T) {
	fixture := testbed.On(t, "singularity")
	fixture.OK("exec", "echo kept >file")
	fixture.Set("singularity_image", "docker-archive:"+testbed.ApptainerPath("busybox.tar"), "scratch_dir", fixture.Dir)
	assertRejected(t, fixture.Berth("exec", "true"), "singularity_image", "berth reset")
	testbed.Contains(t, fixture.Berth("reset", "--yes").Stderr, "building")
	testbed.Equal(t, fixture.OK("exec", "cat file; ls /bin/busybox"), "kept\n/bin/busybox\n")
	testbed.Equal(t, fixture.Berth("exec", "--task", "second", "echo hi"), testbed.Outcome{Stdout: "hi\n"})
	images, _ := filepath.Glob(filepath.Join(fixture.Dir, "berth-images", "*.sif"))
	testbed.Equal(t, len(images), 1)
}

func TestNetwork(t *testing.T) {
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) { _, _ = io.WriteString(w, "served") }))
	defer server.Close()
	proxied := strings.Replace(server.URL, "127.0.0.1", "host.berth.internal", 1)
	fixture := testbed.On(t, "singularity")
	fetch := `for url in ` + server.URL + ` ` + proxied + `; do curl -fsm 20 $url || printf refused; echo; done`
	fixture.Set("singularity_extra_args", `["--network=host"]`)
	testbed.Equal(t, fixture.OK("exec", "curl -fs "+server.URL), "served")
	fixture.Set("network", "allowlist", "network_allow", `["`+strings.TrimPrefix(proxied, "http://")+`"]`)
	if out := fixture.Berth("exec", "--shell", "new", fetch); out.Stdout != "refused\nserved\n" {
		t.Errorf("got %+v", out)
	}
	fixture.Set("network", "none")
	testbed.Equal(t, fixture.OK("exec", "curl -fs "+server.URL+" || echo refused"), "refused\n")
}

// Apptainer wants its user in /etc/passwd, which rules out testbed.Unprivileged.
func TestUnprivileged(t *testing.T) {
	fixture := testbed.On(t, "singularity")
	testbed.NeedRoot(t)
	nobody, err := user.Lookup("nobody")
	testbed.Must(t, err)
	id, _ := strconv.Atoi(nobody.Uid)
	testbed.Must(t, os.Chown(fixture.Dir, id, id))
	berth := func(args ...string) testbed.Outcome {
		cmd := fixture.Command(args...)
		cmd.SysProcAttr.Credential = &syscall.Credential{Uid: uint32(id), Gid: uint32(id)}
		cmd.Env = append(cmd.Env, "BERTH_HOME="+fixture.Dir+"/a b:c,d", "HOME="+fixture.Dir, "APPTAINER_CONFIGDIR="+fixture.Dir+"/config",
			"TERMINAL_BACKEND=singularity", "TERMINAL_SINGULARITY_IMAGE="+testbed.ApptainerPath("debian"))
		return testbed.Run(t, cmd)
	}
	assertRejected(t, berth("create", "--memory", "100"), "container_memory", "cannot be enforced")
	testbed.Equal(t, berth("exec", `id -u; echo $PPID; touch /marker; mkdir locked; touch locked/f; chmod 0 locked`), testbed.Outcome{Stdout: "0\n1\n"})
	testbed.Equal(t, berth("stop").Code, 0)
	testbed.Equal(t, berth("exec", `ls /marker`).Stdout, "/marker\n")
	testbed.Equal(t, berth("rm", "--purge", "--yes"), testbed.Outcome{})
}

func TestRefusals(t *testing.T) {
	for _, c := range [][2]string{
		{"container_disk", "100"}, {"docker_volumes", `["named:/data"]`}, {"docker_extra_args", `["--init"]`}, {"singularity_image", "/no/such.sif"},
	} {
		fixture := testbed.On(t, "singularity")
		fixture.Set(c[:]...)
		assertRejected(t, fixture.Berth("exec", "true"), "terminal."+c[0])
		testbed.Equal(t, fixture.OK("ls", "--json"), "[]\n")
	}
}
