package docker_test

import (
	"io/fs"
	"net"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/berth/berth"
	"github.com/berth/berth/internal/testbed"
)

func TestDefaults(t *testing.T) {
	fixture := newDockerFixture(t)
	fixture.Write(filepath.Join(fixture.Home, "config.yaml"), `
model: {default: other}
terminal:
  backend: docker
  cwd: "."
  timeout: 180
  lifetime_seconds: 300
  docker_image: `+testbed.Debian+`
  docker_volumes: []
  docker_env: {}
  docker_forward_env: []
  docker_extra_args: ["--hostname", "extra"]
  docker_mount_cwd_to_workspace: false
  docker_run_as_host_user: false
  container_cpu: 1
  container_memory: 5120
  container_disk: 51200
  container_persistent: true
  persistent_shell: true
  modal_mode: auto
`)
	testbed.Equal(t, fixture.Berth("exec", "--task", "chat:dm/42", `pwd; hostname; grep -E 'CapEff|NoNewPrivs' /proc/self/status
		head -c 200M /dev/zero >/dev/shm/f && head -c 700M /dev/zero >/tmp/f && echo fits; rm /dev/shm/f /tmp/f
		for d in /tmp /var/tmp /run; do cp /bin/true $d/t; $d/t 2>/dev/null && echo runs in $d; done; grep -cE ' (/tmp|/var/tmp|/run) tmpfs .*nosuid' /proc/mounts`),
		testbed.Outcome{Stdout: "/workspace\nextra\nCapEff:\t00000000000000eb\nNoNewPrivs:\t1\nfits\nruns in /tmp\n3\n"})
	testbed.Equal(t, testbed.Docker(t, "inspect", "--format",
		`{{.HostConfig.NanoCpus}} {{.HostConfig.Memory}} {{.HostConfig.PidsLimit}} {{index .Config.Labels "berth"}} {{index .Config.Labels "berth-task-id"}} {{index .Config.Labels "berth-profile"}}`,
		fixture.Containers()[0]), "1000000000 5368709120 2048 1 chat_dm_42 default")
}

func TestLimitsEndCommandsAndNotTheGuest(t *testing.T) {
	fixture := newDockerFixture(t)
	fixture.Set("container_memory", "128", "container_pids", "100")
	sandbox := fixture.Open("")
	testbed.Sh(t, sandbox, `X=kept; touch /tmp/same-boot`)
	for text, notice := range map[string]string{
		`python3 -c 'x = b"x" * (1 << 30)'`: "memory",
		`Y=x; while :; do Y=$Y$Y; done`:     "memory",
		`f(){ f | f & }; f; sleep 60`:       "processes",
		`cat /dev/zero >/tmp/full`:          "",
	} {
		command := berth.Command{Text: text}
		if notice == "processes" { // the others end by themselves, however slowly
			command.Timeout = 5 * time.Second
		}
		res, err := sandbox.Exec(t.Context(), command)
		if err != nil || res.ExitCode == 0 {
			t.Fatalf("%s: code %d, %v", text, res.ExitCode, err)
		}
		if notice == "" {
			testbed.Contains(t, res.Stderr.Text, "No space left on device")
		}
		testbed.Contains(t, strings.Join(res.Notices, "\n"), notice)
		testbed.Equal(t, fixture.OK("exec", `rm -f /tmp/full; ls /tmp/same-boot; echo $X`), "/tmp/same-boot\nkept\n")
	}
}

func TestTimeoutFindsWhatSuDetached(t *testing.T) {
	fixture := newDockerFixture(t)
	fixture.OK("exec", `su -c 'setsid -f sleep 600' root; sleep 0.05`)
	testbed.Equal(t, fixture.Berth("exec", "--timeout", "3s", `su -c 'setsid -f sleep 77; sleep 78' root`).Code, 124)
	testbed.Equal(t, fixture.OK("exec", `ps -C sleep -o args=`), "sleep 600\n")
}

func TestSecretsStayInMemory(t *testing.T) {
	fixture := newDockerFixture(t)
	literal, forwarded := "literal-"+filepath.Base(filepath.Dir(fixture.Dir)), "forwarded-"+filepath.Base(filepath.Dir(fixture.Dir))
	fixture.Set("docker_env", `{"LITERAL_KEY": "`+literal+`"}`, "docker_forward_env", `["FORWARDED"]`)
	fixture.Env = []string{"FORWARDED=" + forwarded}
	wrapCLI(t, fixture, `echo "$@" >>`+filepath.Join(fixture.Home, "engine-arguments"))
	testbed.Equal(t, fixture.OK("exec", `echo $LITERAL_KEY $FORWARDED; BOTH=("a $LITERAL_KEY" "b $FORWARDED"); eval "f(){ echo $FORWARDED; }"; alias a="echo $LITERAL_KEY"`), literal+" "+forwarded+"\n")
	fixture.OK("exec", "--json", `yes "$FORWARDED $LITERAL_KEY" | head -c 2000000 | sed '$d'`)

	seen := testbed.Docker(t, "inspect", fixture.Containers()[0]) + testbed.Docker(t, "top", fixture.Containers()[0]) + fixture.OK("inspect", "--json") + fixture.OK("config", "show")
	fixture.OK("stop")
	testbed.Must(t, testbed.WalkLiveDir(fixture.Home, func(path string, entry fs.DirEntry, err error) error {
		if err == nil && entry.Type().IsRegular() && entry.Name() != "config.yaml" {
			content, _ := os.ReadFile(path)
			seen += string(content)
		}
		return err
	}))
	testbed.Contains(t, seen, "BOTH", "[masked:FORWARDED]")
	if strings.Contains(seen, literal) || strings.Contains(seen, forwarded) {
		t.Error("a secret is outside the guest's memory")
	}
	testbed.Equal(t, fixture.OK("exec", `echo "${BOTH[@]}"; f`), "a "+literal+" b "+forwarded+"\n"+forwarded+"\n")
}

func TestHostIgnoresALinkInPlaceOfTheSocket(t *testing.T) {
	fixture := newDockerFixture(t)
	path := filepath.Join(fixture.Dir, "other.sock")
	other, err := net.ListenUnix("unix", &net.UnixAddr{Name: path})
	testbed.Must(t, err)
	defer func() { _ = other.Close() }()
	// The guest would put its socket back if the link led nowhere in the sandbox.
	fixture.OK("exec", "to="+strconv.Quote(path)+`; mkdir -p "${to%/*}"; touch "$to"; ln -sf "$to" /.berth/run/guest.sock`)
	testbed.Equal(t, fixture.OK("exec", "test -L /.berth/run/guest.sock && echo over stdio"), "over stdio\n")
	testbed.Must(t, other.SetDeadline(time.Now().Add(10*time.Millisecond)))
	if _, err := other.Accept(); err == nil {
		t.Error("the host followed the link")
	}
}
