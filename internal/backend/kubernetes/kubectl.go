package kubernetes

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"os/exec"
	"slices"
	"strings"
	"time"

	"github.com/berth/berth/internal/backend"
	"github.com/berth/berth/internal/backend/remote"
	"github.com/berth/berth/internal/subprocess"
)

const (
	// queryTimeout allows for a credential plugin, which runs before each request.
	queryTimeout = 20 * time.Second
	// execTimeout allows for a node that is busy starting other pods.
	execTimeout = 90 * time.Second
	// operationTimeout is for a pod to end, or a volume to go.
	operationTimeout = 3 * time.Minute
)

// clusterNamespace is a namespace of a cluster. Empty fields are left to kubectl.
type clusterNamespace struct {
	Kubeconfig string `json:"kubeconfig,omitempty"`
	Context    string `json:"context,omitempty"`
	Namespace  string `json:"namespace,omitempty"`
}

type kubectl struct{ subprocess.Command }

func (p clusterNamespace) newKubectl() (kubectl, error) {
	path, err := exec.LookPath("kubectl")
	if err != nil {
		return kubectl{}, fmt.Errorf("%w: kubectl is not on the PATH; install it", backend.ErrUnavailable)
	}
	// A user's aliases and default flags are not for programs.
	k := kubectl{subprocess.Command{Path: path, Env: []string{"KUBERC=off"}}}
	for _, flag := range [][2]string{{"--kubeconfig=", p.Kubeconfig}, {"--context=", p.Context}, {"--namespace=", p.Namespace}} {
		if flag[1] != "" {
			k.Args = append(k.Args, flag[0]+flag[1])
		}
	}
	return k, nil
}

// resolveDefaults fills in what kubectl would choose now, so that a later `kubectl config
// use-context` cannot send the sandbox's calls to another cluster.
func (p clusterNamespace) resolveDefaults(ctx context.Context) (clusterNamespace, error) {
	k, err := p.newKubectl()
	if err != nil || p.Context != "" && p.Namespace != "" {
		return p, err
	}
	var view struct {
		Current  string `json:"current-context"`
		Contexts []struct {
			Name    string
			Context struct{ Namespace string }
		}
	}
	if err := k.runAndDecode(ctx, nil, &view, "config", "view"); err != nil {
		return p, err
	}
	p.Context = cmp.Or(p.Context, view.Current) // there is none inside a pod
	for _, c := range view.Contexts {
		if c.Name == p.Context {
			p.Namespace = cmp.Or(p.Namespace, c.Context.Namespace, "default")
		}
	}
	return p, nil
}

func (k kubectl) run(ctx context.Context, timeout time.Duration, stdin io.Reader, stdout io.Writer, args ...string) error {
	ctx, cancel := context.WithTimeoutCause(ctx, timeout,
		fmt.Errorf("%w: kubectl %s did not finish within %v", backend.ErrUnavailable, args[0], timeout))
	defer cancel()
	var stderr strings.Builder
	err := k.Run(ctx, stdin, stdout, &stderr, args...)
	if failure := (*subprocess.ExitError)(nil); errors.As(err, &failure) {
		failure.Message = stripLogLines(stderr.String())
	}
	return err
}

// stripLogLines leaves out the lines of kubectl's log, such as "E0102 ...", and repeats.
func stripLogLines(stderr string) string {
	lines := slices.DeleteFunc(strings.Split(stderr, "\n"), func(line string) bool {
		return len(line) > 5 && strings.Contains("EWI", line[:1]) && strings.Trim(line[1:5], "0123456789") == ""
	})
	return fmt.Sprintf("%.600s", strings.Join(strings.Fields(strings.Join(slices.Compact(lines), " ")), " "))
}

func (k kubectl) runAndDecode(ctx context.Context, stdin io.Reader, into any, args ...string) error {
	var out bytes.Buffer
	if err := k.run(ctx, queryTimeout, stdin, &out, append(args, "--output=json")...); err != nil {
		return err
	}
	if err := json.Unmarshal(out.Bytes(), into); err != nil {
		return fmt.Errorf("kubectl %s: %w", args[0], err)
	}
	return nil
}

// object holds what Berth reads of any kind of resource.
type object struct {
	Kind     string
	Metadata struct {
		Name, UID, DeletionTimestamp string
		Annotations, Labels          map[string]string
		OwnerReferences              []struct{ UID string }
	}
	Spec struct {
		// These are a NetworkPolicy's.
		PodSelector struct{ MatchLabels map[string]string }
		PolicyTypes []string

		Replicas int
		Template struct {
			Spec struct{ ImagePullSecrets []reference }
		}
	}
	Status struct {
		Phase, Reason, Message string
		Conditions             []struct{ Type, Status, Message string }
		InitContainerStatuses  []containerStatus
		ContainerStatuses      []containerStatus
	}
	// These are an event's.
	Type, Reason, Message, LastTimestamp string
}

type containerStatus struct {
	State, LastState struct {
		Running             *struct{}
		Waiting, Terminated *struct {
			Reason, Message string
			ExitCode        int
		}
	}
}

type objects []object

// listObjects takes kinds with commas between. A cluster that cannot be asked is unavailable.
func (k kubectl) listObjects(ctx context.Context, kinds, filter string) (objects, error) {
	var list struct{ Items objects }
	err := k.runAndDecode(ctx, nil, &list, "get", kinds, filter)
	if errors.As(err, new(*subprocess.ExitError)) {
		err = fmt.Errorf("%w: %w", backend.ErrUnavailable, err)
	}
	return list.Items, err
}

// buildNameSelector selects the objects that Berth made for any of the names.
func buildNameSelector(names ...string) string {
	return fmt.Sprintf("--selector=berth=1,%s in (%s)", labelName, strings.Join(names, ","))
}

func (all objects) find(name string, kinds ...string) *object {
	for i, o := range all {
		if o.Metadata.Name == name && slices.Contains(kinds, o.Kind) {
			return &all[i]
		}
	}
	return nil
}

func (all objects) findController(name string) *object { return all.find(name, "StatefulSet", "Job") }

// isLivePodOf reports whether o is a pod of the controller that is not on its way out.
func (o object) isLivePodOf(controller *object) bool {
	return o.Kind == "Pod" && o.Metadata.DeletionTimestamp == "" &&
		slices.ContainsFunc(o.Metadata.OwnerReferences, func(owner struct{ UID string }) bool { return owner.UID == controller.Metadata.UID })
}

func (k kubectl) createObjects(ctx context.Context, items []fields) error {
	list, err := json.Marshal(fields{"apiVersion": "v1", "kind": "List", "items": items})
	if err != nil {
		return err
	}
	// The server validates them. kubectl's own check would first download its whole schema.
	return k.run(ctx, queryTimeout, bytes.NewReader(list), nil, "create", "--validate=false", "--filename=-")
}

// deleteObjects returns when the objects are gone.
func (k kubectl) deleteObjects(ctx context.Context, kinds, selector string) error {
	return k.run(ctx, operationTimeout, nil, nil, "delete", kinds, selector, "--ignore-not-found")
}

func (k kubectl) scaleController(ctx context.Context, name string, pods int) error {
	return k.run(ctx, queryTimeout, nil, nil, "patch", "statefulset", name, "--type=merge",
		fmt.Sprintf(`--patch={"spec":{"replicas":%d}}`, pods))
}

func (k kubectl) newShell(pod, container string) remote.Shell {
	k.Args = append(slices.Clone(k.Args), "exec", "--stdin", "--container="+container, pod, "--", "sh", "-c")
	return remote.CommandShell{Command: k.Command}
}
