package config

import (
	"fmt"
	"strings"
)

// SSH holds the keys of the ssh backend.
type SSH struct {
	Host, User, Key, Config string
	Port                    int
}

// Kubernetes holds the keys of the kubernetes backend.
type Kubernetes struct {
	Kubeconfig, Context, Namespace string
	Share                          string
	StorageClass, RuntimeClass     string
	VolumeMB, StartSeconds         int
	NodeSelector, PullSecrets      []string
}

// Singularity holds the keys of the singularity backend.
type Singularity struct {
	Image, ScratchDir string
	ExtraArgs         []string
}

// The names of these backends' keys that other packages refer to.
const (
	KeySSHHost                = "terminal.ssh_host"
	KeySSHUser                = "terminal.ssh_user"
	KeySSHPort                = "terminal.ssh_port"
	KeyKubernetesContext      = "terminal.kubernetes_context"
	KeyKubernetesNamespace    = "terminal.kubernetes_namespace"
	KeyKubernetesShare        = "terminal.kubernetes_share"
	KeyKubernetesStorageClass = "terminal.kubernetes_storage_class"
	KeyKubernetesRuntimeClass = "terminal.kubernetes_runtime_class"
	KeyKubernetesNodeSelector = "terminal.kubernetes_node_selector"
	KeyKubernetesStart        = "terminal.kubernetes_start_timeout"
	KeySingularityImage       = "terminal.singularity_image"
	KeySingularityExtraArgs   = "terminal.singularity_extra_args"
)

func (t *Terminal) listRemoteKeys() []Key {
	ssh := &t.SSH
	k := &t.Kubernetes
	return []Key{
		{Name: KeySSHHost, value: bindArgument(&ssh.Host),
			Doc: "The host of the ssh backend: a name, an address, or a `Host` from ~/.ssh/config."},
		{Name: KeySSHUser, value: bindArgument(&ssh.User), Doc: "The account on that host. Unset uses ssh's own configuration."},
		{Name: KeySSHPort, Default: "22", value: bindCount(&ssh.Port), Doc: "The port. 22 uses ssh's own configuration."},
		{Name: "terminal.ssh_key", value: bindText(&ssh.Key), Doc: "A private key's file, tried before those of the agent."},
		{Name: "terminal.ssh_config", value: bindText(&ssh.Config), Doc: "A file for ssh to read in place of ~/.ssh/config."},

		{Name: "terminal.kubernetes_kubeconfig", value: bindText(&k.Kubeconfig),
			Doc: "A file for kubectl to read in place of `KUBECONFIG` or ~/.kube/config."},
		{Name: KeyKubernetesContext, value: bindArgument(&k.Context), Doc: "The context of a new sandbox. Unset means the current one."},
		{Name: KeyKubernetesNamespace, value: bindArgument(&k.Namespace), Doc: "The namespace of a new sandbox. Unset means the context's."},
		{Name: KeyKubernetesShare, value: bindArgument(&k.Share),
			Doc: "Machines that set the same name reach the same sandbox for a profile and task."},
		{Name: KeyKubernetesStorageClass, value: bindArgument(&k.StorageClass),
			Doc: "The class of the volume for /workspace and /root. Unset means the cluster's default."},
		{
			Name: "terminal.kubernetes_volume_size", Default: "10240", value: bindMegabytes(&k.VolumeMB),
			Doc: "The size of that volume, when it is created, in MB, or with a unit such as `50g`.",
		},
		{Name: KeyKubernetesRuntimeClass, value: bindArgument(&k.RuntimeClass), Doc: "The pod's RuntimeClass, such as one for gVisor or Kata."},
		{Name: KeyKubernetesNodeSelector, value: bindList(&k.NodeSelector, checkLabel),
			Doc: "Labels that the pod's node must have, as `name=value`."},
		{Name: "terminal.kubernetes_pull_secrets", value: bindList(&k.PullSecrets, nil),
			Doc: "Names of the secrets with which to pull the image."},
		{Name: KeyKubernetesStart, Default: "300", value: bindCount(&k.StartSeconds),
			Doc: "Seconds that a pod may wait for a node or a volume. Pulling its image does not count."},

		{Name: KeySingularityImage, Default: "docker://nikolaik/python-nodejs:python3.11-nodejs20", value: bindText(&t.Singularity.Image),
			Doc: "The image of the singularity backend, unless `docker_image` is set: a SIF file, a directory, or a URI such as `docker://debian`."},
		{Name: KeySingularityExtraArgs, Secret: true, value: bindProgramArguments(&t.Singularity.ExtraArgs),
			Doc: "Arguments for `apptainer exec`, after Berth's own, such as `--nv` for GPUs."},
		{Name: "terminal.scratch_dir", value: bindText(&t.Singularity.ScratchDir),
			Doc: "Where the singularity backend builds and caches images. Unset means `BERTH_HOME/cache`."},
	}
}

func checkLabel(pair string) error {
	if strings.Index(pair, "=") < 1 {
		return fmt.Errorf("each entry must be name=value, not %.80q", pair)
	}
	return nil
}
