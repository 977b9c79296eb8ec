package kubernetes

import (
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/berth/berth/internal/backend"
	"github.com/berth/berth/internal/config"
	"github.com/berth/berth/internal/shellword"
	"github.com/berth/berth/internal/wire"
)

// fields is a part of a manifest.
type fields = map[string]any

const (
	labelName       = "berth-name"
	labelInstanceID = "berth-birth"
	labelNetwork    = "berth-network"
	// annotationSettings is the annotation by which another machine knows what the sandbox is.
	annotationSettings = "berth-settings"
	// closedPolicy is the NetworkPolicy of all the namespace's sandboxes with no network.
	closedPolicy = "berth-network-none"

	// setupContainer runs first. It alone sees the whole volume, and can write the guest.
	setupContainer = "setup"
	mainContainer  = "sandbox"
	persistentDir  = backend.GuestRoot + "/kept"
	// readyFile lets the setup container end.
	readyFile = backend.GuestRoot + "/" + backend.BinDir + "/ready"
	home      = "/root"
)

// setupScript gives a new volume what the image has in the directories that it
// will hide, and drops the guest state of earlier sandboxes. It then waits for a
// client to upload the guest, which for a private sandbox must be soon.
const setupScript = `set -e; cd ` + persistentDir + `
seed() {
  [ ! -d "$2" ] || return 0
  rm -rf "$2.new"; mkdir "$2.new"; chmod g-s "$2.new" || :
  if [ "$1" != / ] && [ -r "$1" ] && [ -x "$1" ]; then cp -a "$1/." "$2.new" || [ "$(id -u)" != 0 ]; fi
  chmod u+rwx "$2.new"; mv "$2.new" "$2"
}
seed /workspace workspace; seed "${HOME:-/root}" home
if [ -n "$1" ]; then
  for old in state-*; do [ "$old" = "$1" ] || rm -rf "$old"; done
  mkdir -p "$1"
fi
chmod g-s,+t /tmp /var/tmp 2>/dev/null || :
trap 'exit 0' TERM
until [ -e ` + readyFile + ` ]; do
  [ -n "$1" ] || [ "$((waited += 1))" -lt 6000 ]
  sleep 0.05 2>/dev/null || sleep 1
done
sleep 0.05 2>/dev/null || sleep 1`

// plan is all that decides a sandbox's manifests.
type plan struct {
	driverState
	sandbox *backend.Sandbox
	keys    config.Kubernetes
}

// getSharedSettings returns those in which two machines that share a sandbox must agree, by key.
func (state driverState) getSharedSettings(s *backend.Sandbox) map[string]string {
	spec := s.Spec
	claims := slices.DeleteFunc(slices.Clone(spec.Volumes), func(v config.Volume) bool { return !v.IsNamed() })
	return map[string]string{
		config.KeyImage: spec.Image, config.KeyNetwork: spec.Network, config.KeyPersistent: strconv.FormatBool(!spec.InMemory),
		config.KeyVolumes: fmt.Sprint(claims), config.KeyCPU: fmt.Sprint(spec.Limits.CPU),
		config.KeyMemory: strconv.Itoa(spec.Limits.MemoryMB), config.KeyDisk: strconv.Itoa(spec.Limits.DiskMB),
		config.KeyKubernetesRuntimeClass: state.RuntimeClass, config.KeyKubernetesNodeSelector: strings.Join(state.NodeSelector, ","),
	}
}

// checkSettingsMatch fails if the sandbox in the cluster is not what this machine asks for.
func (state driverState) checkSettingsMatch(s *backend.Sandbox, controller *object) error {
	if err := backend.CheckFormat(state.Name, controller.Metadata.Labels); err != nil {
		return err
	}
	var storedSettings map[string]string
	_ = json.Unmarshal([]byte(controller.Metadata.Annotations[annotationSettings]), &storedSettings)
	localSettings := state.getSharedSettings(s)
	for _, key := range slices.Sorted(maps.Keys(localSettings)) {
		if localSettings[key] != storedSettings[key] {
			return config.Errorf(key,
				"is %q here, and %.200q in the sandbox %s that the cluster already has; use the same, or `berth rm` it where it was made",
				localSettings[key], storedSettings[key], state.Name)
		}
	}
	return nil
}

func (p plan) buildMetadata(name string) fields {
	s := p.sandbox
	// Kubernetes requires a label to start and end with a letter or digit.
	label := func(text string) string { return backend.LabelValue(strings.Trim(backend.LabelValue(text), "_.-")) }
	return fields{"name": name, "labels": fields{
		"berth": "1", "berth-profile": label(s.Home.Profile), "berth-task-id": label(s.Task),
		labelName: name, labelInstanceID: s.InstanceID, labelNetwork: s.Spec.Network, backend.FormatLabel: backend.Format,
	}}
}

func (p plan) buildVolumeClaim() fields {
	spec := fields{
		"accessModes": []string{"ReadWriteOnce"}, "resources": fields{"requests": fields{"storage": formatMebibytes(p.keys.VolumeMB)}},
	}
	if p.keys.StorageClass != "" {
		spec["storageClassName"] = p.keys.StorageClass
	}
	return fields{"apiVersion": "v1", "kind": "PersistentVolumeClaim", "metadata": p.buildMetadata(p.StorageOwner), "spec": spec}
}

func buildNetworkPolicy() fields {
	return fields{
		"apiVersion": "networking.k8s.io/v1", "kind": "NetworkPolicy",
		"metadata": fields{"name": closedPolicy, "labels": fields{"berth": "1", labelName: closedPolicy}},
		"spec": fields{
			"podSelector": fields{"matchLabels": fields{"berth": "1", labelNetwork: config.NetworkNone}},
			"policyTypes": []string{"Ingress", "Egress"},
		},
	}
}

func (p plan) buildController() fields {
	metadata := p.buildMetadata(p.Name)
	pod := p.buildPod()
	settings, _ := json.Marshal(p.getSharedSettings(p.sandbox)) // strings always encode
	metadata["annotations"] = fields{annotationSettings: string(settings)}
	template := fields{"metadata": fields{"labels": metadata["labels"]}, "spec": pod}
	if p.sandbox.Private {
		pod["restartPolicy"] = "Never"
		return fields{"apiVersion": "batch/v1", "kind": "Job", "metadata": metadata,
			"spec": fields{"backoffLimit": 0, "ttlSecondsAfterFinished": 0, "template": template}}
	}
	return fields{"apiVersion": "apps/v1", "kind": "StatefulSet", "metadata": metadata, "spec": fields{
		"replicas": 1, "serviceName": p.Name, "podManagementPolicy": "Parallel",
		"selector": fields{"matchLabels": fields{labelName: p.Name}}, "template": template,
	}}
}

func (p plan) buildPod() fields {
	s, state := p.sandbox, p.State
	if s.Private {
		state = ""
	}
	volumes, setupMounts, mounts := p.buildVolumes()
	main := p.buildContainer(mainContainer, mounts, append([]string{backend.GuestPath}, s.ServeArgs()...))
	// The guest takes no notice of the kubelet's SIGTERM, which a command could send too.
	main["lifecycle"] = fields{"preStop": fields{"exec": fields{"command": []string{"sh", "-c", fmt.Sprintf("kill -%d 1", wire.StopSignal)}}}}
	pod := fields{
		"automountServiceAccountToken": false, "enableServiceLinks": false, "terminationGracePeriodSeconds": 10,
		// The group lets an image's own user write to the volume. Only a new volume is walked for it.
		"securityContext": fields{"seccompProfile": fields{"type": "RuntimeDefault"}, "fsGroup": 65532, "fsGroupChangePolicy": "OnRootMismatch"},
		// Kubernetes reads $$ in a command as one dollar.
		"initContainers": []fields{p.buildContainer(setupContainer, setupMounts,
			[]string{"sh", "-c", strings.ReplaceAll(setupScript, "$", "$$"), "setup", state})},
		"containers": []fields{main}, "volumes": volumes,
	}
	if p.RuntimeClass != "" {
		pod["runtimeClassName"] = p.RuntimeClass
	}
	selector := fields{"kubernetes.io/os": "linux"}
	for _, pair := range p.NodeSelector {
		name, value, _ := strings.Cut(pair, "=")
		selector[name] = value
	}
	pod["nodeSelector"] = selector
	pod["imagePullSecrets"] = buildReferences(p.keys.PullSecrets)
	// Sandboxes ask for little, so the scheduler would otherwise see no reason to spread them.
	pod["topologySpreadConstraints"] = []fields{{
		"maxSkew": 1, "topologyKey": "kubernetes.io/hostname", "whenUnsatisfiable": "ScheduleAnyway",
		"labelSelector": fields{"matchLabels": fields{"berth": "1"}},
	}}
	return pod
}

func (p plan) buildContainer(name string, mounts []fields, command []string) fields {
	// A sandbox is mostly idle. With no request, the scheduler would set its whole limit aside.
	l := p.sandbox.Limits
	limits := fields{}
	requests := fields{"cpu": "10m", "memory": "64Mi", "ephemeral-storage": "0"}
	if l.CPU > 0 {
		limits["cpu"] = fmt.Sprintf("%.0fm", max(l.CPU*1000, 10))
	}
	if l.MemoryMB > 0 {
		limits["memory"] = formatMebibytes(l.MemoryMB)
		requests["memory"] = formatMebibytes(min(l.MemoryMB, 64))
	}
	if l.DiskMB > 0 {
		limits["ephemeral-storage"] = formatMebibytes(l.DiskMB)
	}
	return fields{
		"name": name, "image": p.sandbox.Spec.Image, "imagePullPolicy": "IfNotPresent", "command": command, "volumeMounts": mounts,
		"terminationMessagePolicy": "FallbackToLogsOnError", "resources": fields{"limits": limits, "requests": requests},
		"securityContext": fields{"allowPrivilegeEscalation": false, "capabilities": fields{
			"drop": []string{"ALL"}, "add": []string{"DAC_OVERRIDE", "CHOWN", "FOWNER", "SETUID", "SETGID", "KILL"},
		}},
	}
}

// buildVolumes returns the pod's volumes, and the mounts of its two containers.
func (p plan) buildVolumes() (volumes, setup, main []fields) {
	s := p.sandbox
	inMemory := func(name string, sizeKB int) fields {
		dir := fields{"medium": "Memory"}
		if sizeKB > 0 {
			dir["sizeLimit"] = strconv.Itoa(sizeKB) + "Ki"
		}
		return fields{"name": name, "emptyDir": dir}
	}
	claimed := func(name, claim string) fields {
		return fields{"name": name, "persistentVolumeClaim": fields{"claimName": claim}}
	}
	mount := func(volume, part, at string, readOnly bool) fields {
		return fields{"name": volume, "subPath": part, "mountPath": at, "readOnly": readOnly}
	}
	// Every directory in memory is a part of one volume, so that they share one size.
	volumes = []fields{{"name": "bin", "emptyDir": fields{}}, inMemory("scratch", 16<<10)}
	tmpfs := "kept"
	if !s.Spec.InMemory {
		tmpfs = "memory"
		volumes = append(volumes, claimed("kept", p.StorageOwner))
	}
	volumes = append(volumes, inMemory(tmpfs, backend.ComputeTmpfsBudget(s.Limits.MemoryMB).SizeKB))
	const binDir, stateDir = backend.GuestRoot + "/" + backend.BinDir, backend.GuestRoot + "/" + backend.StateDir
	temporary := []fields{mount(tmpfs, "tmp", "/tmp", false), mount(tmpfs, "var-tmp", "/var/tmp", false)}
	setup = append([]fields{mount("kept", "", persistentDir, false), mount("bin", "", binDir, false)}, temporary...)
	state := mount("kept", p.State, stateDir, false)
	if s.Private {
		state = mount(tmpfs, "private-state", stateDir, false)
	}
	main = append([]fields{
		mount("kept", backend.WorkspaceDir, backend.Workspace, false), mount("kept", backend.HomeDir, home, false), state,
		mount("bin", "", binDir, true), mount("scratch", "", backend.GuestScratch, false), mount(tmpfs, "shm", "/dev/shm", false),
	}, temporary...)
	main = slices.DeleteFunc(main, func(m fields) bool { return s.Spec.HasMountAt(m["mountPath"].(string)) })
	for _, v := range s.Spec.Volumes {
		if !v.IsNamed() {
			continue
		}
		// A pod that lists one claim twice never starts.
		name := "volume-" + strconv.Itoa(slices.IndexFunc(s.Spec.Volumes, func(first config.Volume) bool { return first.Source == v.Source }))
		if !slices.ContainsFunc(volumes, func(listed fields) bool { return listed["name"] == name }) {
			volumes = append(volumes, claimed(name, v.Source))
		}
		main = append(main, mount(name, "", v.Target, v.ReadOnly))
	}
	return volumes, setup, main
}

func formatMebibytes(n int) string { return strconv.Itoa(n) + "Mi" }

// buildReleaseScript runs in the setup container once the guest is there. A
// NetworkPolicy may be unenforced, so it is tested before any command.
func buildReleaseScript(spec backend.Spec) string {
	script := ": >" + readyFile
	if spec.Network == config.NetworkNone {
		script = fmt.Sprintf(`%s unreachable "[$KUBERNETES_SERVICE_HOST]:$KUBERNETES_SERVICE_PORT" || exit %d; %s`, shellword.Quote(backend.GuestPath), exitReachable, script)
	}
	return script
}

// exitReachable is releaseScript's code if the pod has a network that it should not.
const exitReachable = 77
