package sdktest

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"go.yaml.in/yaml/v3"

	"github.com/berth/berth/internal/testbed"
)

// scenario and step are described in the header of scenarios.yaml.
type scenario struct {
	Name    string
	Servers []string
	Steps   []step
}

type step struct {
	Call, Read, Dispose, Host, Fault string
	Args                             []any
	Options                          map[string]any
	Save, Error, Until               string
	Expect                           any
	Count                            int
	Retry                            bool
	InterruptWhen                    string `yaml:"interrupt_when"`
}

func loadScenarios(t *testing.T) (scenarios []scenario) {
	t.Helper()
	data, err := os.ReadFile("../../sdk/scenarios.yaml")
	testbed.Must(t, err)
	decoder := yaml.NewDecoder(bytes.NewReader(data))
	decoder.KnownFields(true)
	testbed.Must(t, decoder.Decode(&scenarios))
	return scenarios
}

func TestScenarios(t *testing.T) {
	t.Parallel()
	for name, command := range map[string][]string{
		"python":       {"../../sdk/python/tests/driver.py", "sync"},
		"python-async": {"../../sdk/python/tests/driver.py", "async"},
		"typescript":   {"../../sdk/typescript/tests/driver.ts"},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			runScenarios(t, command[0], command[1:])
		})
	}
}

func runScenarios(t *testing.T, driverPath string, driverArgs []string) {
	testbed.IsolateNetwork(t)
	fixture := testbed.On(t, "native")
	fixture.Env = append(fixture.Env, "BUSYBOX_ARCHIVE="+testbed.GetRootfsPath(t, "busybox.tar"))
	shared := startServer(t, fixture, "--port", "0", "--json")
	proxy := startFaultProxy(t, fixture)
	clientOptions := map[string]map[string]any{
		"shared": {"url": shared["BERTH_API_URL"], "api_key": shared["BERTH_API_KEY"]},
		"proxy":  {"url": proxy.server.URL + proxyPathPrefix, "api_key": proxy.apiKey},
	}
	namespace := fmt.Sprintf("/proc/%d/task/%d/ns/net", os.Getpid(), syscall.Gettid())
	sdk := startDriver(t, fixture.NewSDKCommand(driverPath, driverArgs...))

	for _, s := range loadScenarios(t) {
		if len(s.Servers) == 0 {
			s.Servers = []string{"private"}
		}
		for _, server := range s.Servers {
			task := s.Name + "-" + server
			t.Run(task, func(t *testing.T) {
				run := &scenarioRun{
					t: t, fixture: fixture, driver: sdk, proxy: proxy, task: task, networkNamespace: namespace,
					sharedURL: shared["BERTH_API_URL"], matcher: matcher{usesCamelCase: filepath.Ext(driverPath) == ".ts"},
				}
				run.runSteps(s.Steps, clientOptions[server])
			})
		}
	}
	sdk.waitForExit(t)
}

// scenarioRun is one scenario on one server, through one SDK.
type scenarioRun struct {
	t       *testing.T
	fixture *testbed.Fixture
	driver  *driver
	proxy   *faultProxy
	matcher matcher
	task    string
	// networkNamespace is the path of the driver's, which a subtest's goroutine is not in.
	networkNamespace string
	sharedURL        string
}

func (r *scenarioRun) getDirectory() string { return filepath.Join(r.fixture.Dir, r.task) }

// runSteps uses the default client if clientOptions is nil.
func (r *scenarioRun) runSteps(steps []step, clientOptions map[string]any) {
	testbed.Must(r.t, os.Mkdir(r.getDirectory(), 0o755))
	r.runStep(step{Call: "chdir", Args: []any{r.getDirectory()}})
	r.runStep(step{Call: "clear_recorded"})
	if clientOptions == nil {
		r.runStep(step{Call: "Client.get_default", Save: "client"})
	} else {
		r.runStep(step{Call: "Client", Options: clientOptions, Save: "client"})
	}
	r.runStep(step{Call: "Sandbox.open", Options: map[string]any{"task": r.task, "client": "@client"}, Save: "sandbox"})
	defer r.runStep(step{Call: "sandbox.remove", Options: map[string]any{"purge": true}})
	for _, s := range steps {
		r.runStep(s)
	}
}

func (r *scenarioRun) runStep(s step) {
	var err error
	tryStep := func() bool {
		err = r.tryStep(s)
		return err == nil
	}
	description := fmt.Sprint(cmp.Or(s.Call, s.Read, s.Dispose, s.Host), " ", s.Args, " ", s.Options)
	if s.Retry {
		defer func() {
			if err != nil {
				r.t.Log("the last mismatch:", err)
			}
		}()
		testbed.WaitUntil(r.t, description, tryStep)
	} else if !tryStep() {
		r.t.Fatalf("%s: %v", description, err)
	}
}

func (r *scenarioRun) tryStep(s step) error {
	steps := make([]step, max(s.Count, 1))
	for index := range steps {
		steps[index] = r.expandPlaceholders(s, index)
	}
	for index, actual := range r.getOutcomes(steps) {
		if actual.Error != s.Error {
			return fmt.Errorf("got the error %q, expected %q: %.2000v", actual.Error, s.Error, actual.Value)
		}
		if s.Expect == nil {
			continue
		}
		if err := r.matcher.compare(actual.Value, steps[index].Expect); err != nil {
			return err
		}
	}
	return nil
}

func (r *scenarioRun) expandPlaceholders(s step, index int) (expanded step) {
	encoded, err := json.Marshal(s)
	testbed.Must(r.t, err)
	replacer := strings.NewReplacer("{index}", strconv.Itoa(index), "{task}", r.task, "{shared_url}", r.sharedURL)
	testbed.Must(r.t, json.Unmarshal([]byte(replacer.Replace(string(encoded))), &expanded))
	return expanded
}

// getOutcomes runs the copies of one step.
func (r *scenarioRun) getOutcomes(steps []step) []outcome {
	first := steps[0]
	switch {
	case first.Host != "":
		return []outcome{r.runOnHost(first.Host)}
	case first.Read != "":
		return []outcome{r.readItems(first.Read, first.Until)}
	case first.Fault != "":
		r.proxy.injectFault(r.t, first.Fault)
		return nil
	case first.Dispose != "":
		r.driver.send(r.t, request{Operation: "dispose", Name: first.Dispose})
		return r.driver.receive(r.t)
	}
	var requests []request
	for _, s := range steps {
		requests = append(requests, request{"call", s.Call, s.Args, s.Options, s.Save, s.InterruptWhen != ""})
	}
	r.driver.send(r.t, requests...)
	if first.InterruptWhen != "" {
		testbed.WaitUntil(r.t, first.InterruptWhen, func() bool { return r.runOnHost(first.InterruptWhen).Error == "" })
		testbed.Must(r.t, syscall.Kill(-r.driver.cmd.Process.Pid, syscall.SIGINT))
	}
	return r.driver.receive(r.t)
}

func (r *scenarioRun) runOnHost(text string) outcome {
	cmd := r.fixture.NewClientCommand("nsenter", "--net="+r.networkNamespace, "bash", "-euc", text)
	cmd.Dir = r.getDirectory()
	stdout, err := cmd.Output()
	if exitErr, hasExited := errors.AsType[*exec.ExitError](err); hasExited {
		return outcome{Error: exitErr.Error(), Value: string(exitErr.Stderr)}
	}
	testbed.Must(r.t, err)
	return outcome{Value: string(stdout)}
}

// readItems iterates until the end, or until the text of the items so far contains until.
func (r *scenarioRun) readItems(name, until string) outcome {
	items := []any{}
	texts := map[string]string{}
	for until == "" || !strings.Contains(texts["text"], until) {
		r.driver.send(r.t, request{Operation: "next", Name: name})
		next := r.driver.receive(r.t)[0]
		if next.Error != "" {
			return next
		}
		if next.Value == nil {
			break
		}
		items = append(items, next.Value)
		fields, _ := next.Value.(map[string]any)
		text, hasText := fields["text"].(string)
		if !hasText {
			text = fmt.Sprint(fields)
		}
		texts["text"] += text
		texts[fmt.Sprint(fields["stream"])] += text
	}
	return outcome{Value: map[string]any{"items": items, "text": texts["text"], "stdout": texts["stdout"], "stderr": texts["stderr"]}}
}

func TestPythonConcurrency(t *testing.T) {
	t.Parallel()
	testbed.IsolateNetwork(t)
	fixture := testbed.On(t, "native")
	source, err := os.ReadFile("../../sdk/python/tests/test_concurrency.py")
	testbed.Must(t, err)
	path := fixture.Write("test_concurrency.py", string(source))
	out := testbed.Run(t, fixture.NewClientCommand(testbed.InstallPythonSDK(t), "-m", "pytest", "-q", "-W", "error::ResourceWarning", path))
	if out.Code != 0 {
		t.Error(out.Stdout, out.Stderr)
	}
}
