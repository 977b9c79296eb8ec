package kubernetes

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"
	"time"

	"github.com/berth/berth/internal/backend"
	"github.com/berth/berth/internal/backend/remote"
	"github.com/berth/berth/internal/backoff"
	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/subprocess"
)

// podStage is how far a pod has got.
type podStage int

const (
	pending podStage = iota
	// waitingForGuest means that the setup container runs.
	waitingForGuest
	serving
)

// fatalWaitReasons are the reasons for which a container waits that waiting will not fix.
var fatalWaitReasons = []string{
	"ErrImagePull", "ImagePullBackOff", "ErrImageNeverPull", "InvalidImageName",
	"CreateContainerConfigError", "CreateContainerError", "RunContainerError",
}

// classifyPod says how far a pod has got, and why it waits. The error is for one that cannot start.
func classifyPod(pod object) (at podStage, reason string, err error) {
	status := pod.Status
	if len(status.ContainerStatuses) > 0 && status.ContainerStatuses[0].State.Running != nil {
		return serving, "", nil
	}
	for _, c := range slices.Concat(status.InitContainerStatuses, status.ContainerStatuses) {
		if c.State.Running != nil {
			return waitingForGuest, "", nil
		}
		if waiting := c.State.Waiting; waiting != nil && slices.Contains(fatalWaitReasons, waiting.Reason) {
			return pending, "", errors.New(formatReason(waiting.Reason, waiting.Message))
		}
	}
	for _, c := range status.InitContainerStatuses {
		switch end := cmp.Or(c.State.Terminated, c.LastState.Terminated); {
		case end == nil || end.ExitCode == 0:
		case end.Reason == "StartError":
			return pending, "", fmt.Errorf("%s; the image must have a shell, sh", formatReason(end.Reason, end.Message))
		default:
			return pending, "", errors.New(formatReason(end.Reason, end.Message))
		}
	}
	for _, c := range status.Conditions {
		if c.Type == "PodScheduled" && c.Status == "False" {
			reason = formatReason("it has no node", c.Message)
		}
	}
	for _, c := range status.ContainerStatuses {
		if waiting := c.State.Waiting; waiting != nil && waiting.Message != "" {
			reason = formatReason(waiting.Reason, waiting.Message)
		}
	}
	return pending, reason, nil
}

func formatReason(reason, message string) string {
	return fmt.Sprintf("%s: %.500s", reason, strings.Join(strings.Fields(message), " "))
}

// watchPods sends a sandbox's pods as they change. It is begun again when the server ends it.
func (k kubectl) watchPods(ctx context.Context, name string, pods chan<- object) error {
	for ctx.Err() == nil {
		r, w := io.Pipe()
		go func() {
			_ = w.CloseWithError(k.Run(ctx, nil, w, nil, "get", "pods", buildNameSelector(name), "--watch", "--output=json"))
		}()
		var err error
		for changes := json.NewDecoder(r); err == nil; {
			var pod object
			if err = changes.Decode(&pod); err == nil {
				select {
				case pods <- pod:
				case <-ctx.Done():
				}
			}
		}
		_ = r.Close()
		if !errors.Is(err, io.EOF) {
			return err
		}
	}
	return ctx.Err()
}

// getLatestEvent is what the cluster last said of an object. It is empty if the cluster cannot be asked.
func (k kubectl) getLatestEvent(ctx context.Context, selector string) object {
	events, _ := k.listObjects(ctx, "events", "--field-selector="+selector)
	slices.SortStableFunc(events, func(a, b object) int { return cmp.Compare(a.LastTimestamp, b.LastTimestamp) })
	if len(events) == 0 {
		return object{}
	}
	return events[len(events)-1]
}

// explainPendingPod asks the cluster why a pod is slow. pod is nil if the controller has made none.
func (k kubectl) explainPendingPod(
	ctx context.Context, state driverState, controller, pod *object,
) (reason string, pulling bool, err error) {
	event := k.getLatestEvent(ctx, "involvedObject.uid="+cmp.Or(pod, controller).Metadata.UID)
	switch {
	case pod == nil && event.Reason == "FailedCreate": // a quota, an admission policy or a missing RuntimeClass
		return "", false, errors.New(formatReason(event.Reason, event.Message))
	case pod == nil:
		return "its controller has made no new pod yet", false, nil
	case event.Reason == "Pulling":
		return event.Message, true, nil
	case event.Reason != "FailedScheduling" && event.Type == "Warning":
		return formatReason(event.Reason, event.Message), false, nil
	}
	_, reason, _ = classifyPod(*pod)
	event = k.getLatestEvent(ctx, "involvedObject.kind=PersistentVolumeClaim,involvedObject.name="+state.StorageOwner)
	if reason != "" && (event.Type == "Warning" || event.Reason == "FailedBinding") {
		reason += fmt.Sprintf(" (%s; see %s)", formatReason(event.Reason, event.Message), config.KeyKubernetesStorageClass)
	}
	return reason, false, nil
}

// waitForGuest sees a controller's pod through to a running guest, and notes it in the driver state.
func (b *Backend) waitForGuest(ctx context.Context, k kubectl, s *backend.Sandbox, state *driverState, controller *object) error {
	ctx, cancel := context.WithCancel(ctx)
	defer cancel()
	pods, failed := make(chan object), make(chan error, 1)
	go func() { failed <- k.watchPods(ctx, state.Name, pods) }()

	timeout := time.Duration(b.host.Config.Terminal.Kubernetes.StartSeconds) * time.Second
	deadline := time.Now().Add(timeout)
	diagnosis := backoff.Policy{Initial: 4 * time.Second, Max: 20 * time.Second}
	delay := diagnosis.Initial
	slow := time.After(min(delay, timeout))
	var pod *object
	var installedPodUID, reportedReason string
	var installErr error
	for {
		select {
		case err := <-failed:
			return err
		case changed := <-pods:
			if !changed.isLivePodOf(controller) {
				continue
			}
			pod = &changed
			switch at, _, err := classifyPod(changed); {
			case err != nil:
				return fmt.Errorf("the sandbox's pod cannot start: %w", err)
			case at == serving:
				state.Pod = pod.Metadata.Name
				return nil
			case at == waitingForGuest && installedPodUID != pod.Metadata.UID:
				installedPodUID = pod.Metadata.UID
				// The pod may have moved on, with another machine's guest. If so, it will say.
				if installErr = b.installGuest(ctx, k, s, state, pod.Metadata.Name); installErr != nil {
					slow = time.After(3 * time.Second)
				}
			}
		case <-slow:
			if at, _, _ := classifyPod(*cmp.Or(pod, &object{})); at == waitingForGuest && installErr != nil {
				return installErr
			}
			reason, pulling, err := k.explainPendingPod(ctx, *state, controller, pod)
			if pulling {
				deadline = time.Now().Add(timeout)
			} else if err == nil && time.Now().After(deadline) {
				err = fmt.Errorf("%s; timed out after %v (%s)", cmp.Or(reason, "the cluster gives no reason"), timeout, config.KeyKubernetesStart)
			}
			if err != nil {
				return fmt.Errorf("the sandbox's pod cannot start: %w", err)
			}
			if reason != reportedReason && reason != "" {
				_, _ = fmt.Fprintf(b.host.Progress, "berth: waiting for the sandbox's pod: %s\n", reason)
			}
			reportedReason = reason
			delay = diagnosis.NextDelay(delay)
			slow = time.After(min(delay, max(time.Until(deadline), time.Second)))
		}
	}
}

// installGuest gives a pod its guest. The volume keeps it for the next pod.
func (b *Backend) installGuest(ctx context.Context, k kubectl, s *backend.Sandbox, state *driverState, pod string) error {
	machine, err := remote.InstallGuest(ctx, k.newShell(pod, setupContainer), b.host, persistentDir+"/guests", backend.GuestPath,
		buildReleaseScript(s.Spec))
	if failure := (*subprocess.ExitError)(nil); errors.As(err, &failure) && failure.ExitCode == exitReachable {
		return config.Errorf(config.KeyNetwork, "none cannot be enforced: the pod reaches the cluster's API in spite of the NetworkPolicy %s; the cluster needs a network plugin that enforces policies", closedPolicy)
	}
	if err != nil {
		return fmt.Errorf("copy the guest to the sandbox's pod: %w", err)
	}
	state.Workdir = machine.Workdir
	return nil
}
