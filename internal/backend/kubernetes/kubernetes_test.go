package kubernetes_test

import (
	"bufio"
	"encoding/json"
	"errors"
	"net"
	"os"
	"regexp"
	"strings"
	"sync"
	"testing"

	"github.com/berth/berth"
	"github.com/berth/berth/internal/testbed"
)

func TestMain(m *testing.M) { os.Exit(testbed.Main(m)) }

// TestCluster runs its cases all at once, since they mostly wait for the kubelet.
func TestCluster(t *testing.T) {
	testbed.Need(t, "kubernetes")
	var cases sync.WaitGroup
	for name, test := range map[string]func(*testing.T, *testbed.Fixture){
		"a pod": testPod, "a second machine": testSecondMachine, "no network": testNoNetwork, "a private sandbox": testPrivate,
		"an image with a user": testImageUser, "a pod that cannot start": testCannotStart, "refusals": testRefusals,
		"a TTL without the host": testTTLWithoutTheHost,
	} {
		cases.Go(func() { t.Run(name, func(t *testing.T) { test(t, testbed.On(t, "kubernetes")) }) })
	}
	cases.Wait()
}

func assertRejected(t *testing.T, out testbed.Outcome, parts ...string) {
	t.Helper()
	testbed.Equal(t, out.Code, 125)
	lines := strings.Split(strings.TrimSpace(out.Stderr), "\n")
	testbed.Contains(t, lines[len(lines)-1], parts...)
}

func getPodName(t *testing.T, fixture *testbed.Fixture, args ...string) string {
	var info berth.Info
	testbed.Must(t, json.Unmarshal([]byte(fixture.OK(append([]string{"inspect", "--json"}, args...)...)), &info))
	return info.ID
}

// listTaskObjects lists what the cluster has for a task.
func listTaskObjects(t *testing.T, task string) string {
	return testbed.Kubectl(t, "get", "statefulsets,jobs,pods,persistentvolumeclaims", "--all-namespaces", "--selector=berth-task-id="+task, "--output=jsonpath={.items[*].kind}")
}

func testPod(t *testing.T, fixture *testbed.Fixture) {
	fixture.Env = []string{"BERTH_TASK=-pod/task-"}
	fixture.Set("container_memory", "256", "container_cpu", "0.5", "kubernetes_runtime_class", "runc", "kubernetes_storage_class", "standard",
		"kubernetes_node_selector", `["kubernetes.io/hostname=testbed"]`, "kubernetes_pull_secrets", `["registry"]`, "docker_env", `{"TOKEN": "a-secret"}`)
	testbed.Equal(t, fixture.OK("exec", `grep -E '^(CapEff|NoNewPrivs|Seccomp):' /proc/self/status; ls /run/secrets 2>/dev/null; touch /.berth/bin/x 2>/dev/null
		ls -A ~; echo work >file; echo home >~/file; touch /usr/package; export KEPT=1`), "CapEff:\t00000000000000eb\nNoNewPrivs:\t1\nSeccomp:\t2\n.bashrc\n.profile\n")
	testbed.Equal(t, listTaskObjects(t, "pod_task"), "StatefulSet Pod PersistentVolumeClaim")
	pod := getPodName(t, fixture)
	testbed.Equal(t, testbed.Kubectl(t, "get", "pod", pod, "--output=jsonpath={.spec.runtimeClassName} {.spec.imagePullSecrets[0].name} {.spec.containers[0].resources.limits.cpu}"), "runc registry 500m")
	if strings.Contains(testbed.Kubectl(t, "get", "pod", pod, "--output=json"), "a-secret") {
		t.Error("the pod's manifest has a configured variable")
	}
	testbed.Contains(t, fixture.OK("exec", `cat /sys/fs/cgroup/memory.max /sys/fs/cgroup/memory/memory.limit_in_bytes 2>/dev/null || :`), "268435456")
	testbed.Equal(t, fixture.OK("exec", `stat -c %d /tmp /var/tmp /dev/shm | uniq | wc -l`), "1\n") // they share one size

	// Other pull secrets leave a running pod alone, and reach the next one.
	fixture.Set("kubernetes_pull_secrets", `["renewed"]`)
	fixture.OK("exec", "ls /usr/package")
	testbed.Kubectl(t, "delete", "pod", pod)
	out := fixture.Berth("exec", `cat file ~/file; echo $KEPT; ls /usr/package 2>/dev/null`)
	testbed.Equal(t, out.Stdout, "work\nhome\n1\n")
	testbed.Contains(t, out.Stderr, "packages")
	testbed.Equal(t, testbed.Kubectl(t, "get", "pod", pod, "--output=jsonpath={.spec.imagePullSecrets[*].name}"), "renewed")
	testbed.Kubectl(t, "delete", "statefulset", strings.TrimSuffix(pod, "-0"))
	testbed.Kubectl(t, "delete", "pod", pod, "--ignore-not-found")
	testbed.Equal(t, fixture.OK("exec", `cat file; echo $KEPT`), "work\n1\n")

	fixture.Set("kubernetes_runtime_class", "stricter")
	assertRejected(t, fixture.Berth("exec", "true"), "kubernetes_runtime_class", "berth reset")
	fixture.Set("kubernetes_runtime_class", "", "kubernetes_namespace", "unenforced")
	assertRejected(t, fixture.Berth("exec", "true"), "kubernetes_namespace")
	fixture.OK("rm", "--yes")
	testbed.Equal(t, listTaskObjects(t, "pod_task"), "PersistentVolumeClaim")
	fixture.OK("rm", "--purge", "--yes")
	testbed.Equal(t, listTaskObjects(t, "pod_task"), "")
}

func testSecondMachine(t *testing.T, first *testbed.Fixture) {
	second, stricter := testbed.On(t, "kubernetes"), testbed.On(t, "kubernetes")
	for _, fixture := range []*testbed.Fixture{first, second, stricter} {
		fixture.Set("kubernetes_share", first.Home)
	}
	first.OK("exec", `cd /etc; KEPT=1`)
	job := strings.TrimSpace(first.OK("jobs", "start", "sleep 600"))
	testbed.Equal(t, second.OK("exec", `echo $PWD $KEPT`), "/etc 1\n")
	testbed.Contains(t, second.OK("jobs", "ls"), job, "running")

	// A machine that asks for more isolation gets an error, and takes nothing away.
	stricter.Set("network", "none")
	assertRejected(t, stricter.Berth("exec", "true"), "terminal.network", "already has")
	testbed.Contains(t, first.OK("jobs", "ls"), job, "running")

	second.OK("stop")
	out := first.Berth("exec", `echo $KEPT`)
	testbed.Equal(t, out.Stdout, "1\n")
	testbed.Contains(t, out.Stderr, "had stopped", "packages")
	testbed.Equal(t, second.OK("exec", `echo $KEPT`), "1\n")
}

func testNoNetwork(t *testing.T, fixture *testbed.Fixture) {
	const reachAPI = `timeout 5 bash -c ': </dev/tcp/$KUBERNETES_SERVICE_HOST/$KUBERNETES_SERVICE_PORT' 2>/dev/null; echo $?`
	testbed.Equal(t, fixture.OK("exec", "--task", "open", reachAPI), "0\n")
	testbed.Contains(t, testbed.Kubectl(t, "get", "networkpolicies", "--all-namespaces"), "berth-network-open")
	fixture.Set("network", "none")
	testbed.Equal(t, fixture.OK("exec", reachAPI), "1\n")
	fixture.Set("kubernetes_namespace", "unenforced")
	assertRejected(t, fixture.Berth("exec", "--task", "unenforced", "true"), "terminal.network", "cannot be enforced")
	testbed.Equal(t, listTaskObjects(t, "unenforced"), "")
}

func testPrivate(t *testing.T, fixture *testbed.Fixture) {
	fixture.Env = []string{"BERTH_TASK=private"}
	fixture.Set("docker_persist_across_processes", "false")
	client := fixture.Command("exec", `echo kept >file; echo begun; sleep 600`)
	stdout, err := client.StdoutPipe()
	testbed.Must(t, errors.Join(err, client.Start()))
	begun, _ := bufio.NewReader(stdout).ReadString('\n')
	testbed.Equal(t, begun+listTaskObjects(t, "private"), "begun\nJob Pod PersistentVolumeClaim")
	_, _ = client.Process.Kill(), client.Wait()
	testbed.WaitUntil(t, "the Job to go", func() bool { return listTaskObjects(t, "private") == "PersistentVolumeClaim" })
	testbed.Equal(t, fixture.OK("exec", "cat file"), "kept\n")
	fixture.OK("rm", "--purge", "--yes")
	testbed.Equal(t, listTaskObjects(t, "private"), "")
}

// The test node's volumes ignore fsGroup, so only one in memory is writable by another user.
func testImageUser(t *testing.T, fixture *testbed.Fixture) {
	fixture.Set("docker_image", "berth-test/nonroot", "container_persistent", "false")
	testbed.Equal(t, fixture.OK("exec", "--task", "user", `id -u; pwd; touch /workspace/a ~/b /tmp/c`), "1234\n/opt\n")
	testbed.Equal(t, listTaskObjects(t, "user"), "StatefulSet Pod")
	fixture.OK("stop", "--task", "user")
	testbed.Equal(t, fixture.OK("exec", "--task", "user", `ls /workspace`), "")
}

func testCannotStart(t *testing.T, _ *testbed.Fixture) {
	var cases sync.WaitGroup
	for _, c := range []struct{ key, value, timeout, reason string }{
		{"docker_image", "localhost:1/missing", "300", "localhost:1/missing"},
		{"kubernetes_runtime_class", "missing", "300", `RuntimeClass "missing" not found`},
		{"kubernetes_node_selector", `["disk=none"]`, "12", "node affinity/selector"},
		{"kubernetes_storage_class", "missing", "12", `"missing" not found`},
	} {
		cases.Go(func() {
			t.Run(c.key, func(t *testing.T) {
				fixture := testbed.On(t, "kubernetes")
				fixture.Set(c.key, c.value, "kubernetes_start_timeout", c.timeout)
				assertRejected(t, fixture.Berth("exec", "--task", c.key, "true"), "cannot start", c.reason)
				testbed.Equal(t, listTaskObjects(t, c.key), "")
			})
		})
	}
	cases.Wait()
}

func testRefusals(t *testing.T, fixture *testbed.Fixture) {
	for _, c := range [][2]string{{"network", "allowlist"}, {"container_pids", "100"}, {"docker_volumes", `["/etc:/data"]`}, {"docker_run_as_host_user", "true"}} {
		fixture := testbed.On(t, "kubernetes")
		fixture.Set(c[:]...)
		assertRejected(t, fixture.Berth("exec", "true"), "terminal."+c[0])
	}
	fixture.Set("kubernetes_namespace", "default")
	assertRejected(t, fixture.Berth("exec", "true"), "forbidden", "system:serviceaccount:berth:berth")

	closed, err := net.Listen("tcp", "127.0.0.1:0")
	testbed.Must(t, err)
	config, err := os.ReadFile(testbed.KubernetesPath("user.json"))
	testbed.Must(t, errors.Join(err, closed.Close()))
	fixture.Set("kubernetes_kubeconfig", fixture.Write("down", regexp.MustCompile(`127\.0\.0\.1:\d+`).ReplaceAllString(string(config), closed.Addr().String())))
	out := fixture.Berth("exec", "true")
	assertRejected(t, out, "refused")
	if len(out.Stderr) > 300 {
		t.Errorf("kubectl's log is in the error: %s", out.Stderr)
	}
	testbed.Equal(t, fixture.OK("ls", "--json"), "[]\n")
}
