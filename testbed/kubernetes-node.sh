#!/usr/bin/env bash
# The inside of the node that kubernetes.sh starts: etcd, the control plane, the
# kubelet, kube-proxy and containerd, in network, mount, PID and cgroup namespaces
# of their own. The machine's routes, firewall and sysctls stay as they are.
set -euo pipefail
# shellcheck source=testbed/lib.sh
. "$(dirname "$0")/lib.sh"

D=$2
NODE=10.250.0.1 PODS=10.244.0.0/24 SERVICES=10.96.0.0/24
score=$(cat /proc/self/oom_score_adj) # which root may be unable to lower

# hierarchies prints MOUNTPOINT TYPE CONTROLLERS PATH for each cgroup of this process.
hierarchies() {
	local controllers path
	while IFS=: read -r _ controllers path; do
		awk -v c="$controllers" -v p="$path" '
			c == "" && $3 == "cgroup2" { print $2, $3, "-", p; exit }
			c != "" && $3 == "cgroup" && index("," $4 ",", "," c ",") { print $2, $3, c, p; exit }' /proc/mounts
	done </proc/self/cgroup
}

enter() {
	local point controllers path group
	hierarchies >"$D/hierarchies"
	while read -r point _ controllers path; do
		group=$point${path%/}/berth-testbed-$$
		mkdir "$group"
		echo "$group" >>"$D/cgroups"
		[ "$controllers" != cpuset ] || cp "$group"/../cpuset.{cpus,mems} "$group/"
		# The whole node would otherwise get as much of a busy machine as one process does.
		[ ! -e "$group/cpu.shares" ] || echo 8192 >"$group/cpu.shares"
		[ ! -e "$group/cpu.weight" ] || echo 800 >"$group/cpu.weight"
		echo $$ >"$group/cgroup.procs"
	done <"$D/hierarchies"
	exec unshare --net --mount --pid --uts --ipc --cgroup --fork --kill-child --mount-proc "$0" init "$D"
}

mount_all() {
	local point type controllers name
	umount -Rl /sys
	mount -t sysfs sysfs /sys
	mount -t tmpfs -o mode=755 tmpfs /sys/fs/cgroup
	while read -r point type controllers _; do
		mkdir -p "$point"
		mount -t "$type" -o "${controllers/#-/rw}" "$type" "$point"
	done <"$D/hierarchies"
	mount -o remount,bind,ro /sys

	# The kubelet would set these for the whole machine. It sees files that already hold its values.
	mkdir -p "$D/sysctl"
	for name in vm kernel fs; do mount --bind -o ro /proc/sys/$name /proc/sys/$name; done
	for name in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
		kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
		echo "${name#*=}" >"$D/sysctl/${name##*/}"
		mount --bind "$D/sysctl/${name##*/}" "/proc/sys/${name%=*}"
	done

	mkdir -p "$D"/{cni,plugins}
	cp "$(dirname "$0")/kubernetes-policy.sh" "$D/plugins/policy"
	ln -sf /usr/lib/cni/{bridge,host-local,loopback} "$D/plugins/"
	# The components have these paths built in. Volumes are made in /tmp.
	mount -t tmpfs -o mode=755 tmpfs /run
	for name in var/lib var/log tmp; do mkdir -p "$D/root/$name" && mount --bind "$D/root/$name" /$name; done
	mount --make-rshared /
}

configure() {
	cat >"$D/containerd.toml" <<-E
		version = 2
		root = "$D/containerd"
		disabled_plugins = ["io.containerd.internal.v1.opt", "io.containerd.snapshotter.v1.aufs", "io.containerd.snapshotter.v1.zfs"]
		grpc.address = "$D/containerd.sock"
		[plugins."io.containerd.grpc.v1.cri"]
		sandbox_image = "docker.io/berth-test/pause:latest"
		restrict_oom_score_adj = true
		disable_apparmor = true
		cni = {bin_dir = "$D/plugins", conf_dir = "$D/cni"}
	E
	cat >"$D/cni/testbed.conflist" <<-E
		{"cniVersion": "1.0.0", "name": "testbed", "plugins": [
		 {"type": "bridge", "bridge": "cni0", "isDefaultGateway": true, "ipam": {"type": "host-local", "subnet": "$PODS"}},
		 {"type": "policy"}]}
	E
	# It never evicts a pod or collects an image, which could not be pulled again.
	cat >"$D/kubelet.yaml" <<-E
		apiVersion: kubelet.config.k8s.io/v1beta1
		kind: KubeletConfiguration
		containerRuntimeEndpoint: unix://$D/containerd.sock
		authentication: {anonymous: {enabled: false}, x509: {clientCAFile: "$D/pki/ca.crt"}}
		tlsCertFile: $D/pki/server.crt
		tlsPrivateKeyFile: $D/pki/server.key
		cgroupDriver: cgroupfs
		failCgroupV1: false
		failSwapOn: false
		oomScoreAdj: $score
		podPidsLimit: 2048
		resolvConf: ""
		clusterDNS: [127.0.0.1]
		volumePluginDir: $D/volume-plugins
		evictionHard: {memory.available: "0%", nodefs.available: "0%", nodefs.inodesFree: "0%", imagefs.available: "0%"}
		imageGCHighThresholdPercent: 100
	E
}

run() { "$@" >"$D/log/$1.log" 2>&1 & }

# init is PID 1, so the kernel ends every process and drops every mount and link with it.
init() {
	local pki=$D/pki client=(--kubeconfig "$D/inner.json") etcd=http://127.0.0.1:2379
	hostname testbed
	mount_all
	ip link set lo up
	ip link add node0 up type bridge
	ip address add $NODE/24 dev node0
	ip route add $SERVICES dev node0
	configure

	mkdir -p "$D/log"
	run containerd --config "$D/containerd.toml"
	run etcd --data-dir /run/etcd --listen-client-urls $etcd --advertise-client-urls $etcd --listen-peer-urls http://127.0.0.1:2380 \
		--initial-advertise-peer-urls http://127.0.0.1:2380 --initial-cluster default=http://127.0.0.1:2380
	# The watch cache needs a newer etcd than conda-forge may have.
	run kube-apiserver --etcd-servers $etcd --watch-cache=false --advertise-address $NODE --service-cluster-ip-range $SERVICES \
		--authorization-mode RBAC --client-ca-file "$pki/ca.crt" --tls-cert-file "$pki/server.crt" --tls-private-key-file "$pki/server.key" \
		--service-account-issuer https://kubernetes.default.svc --service-account-key-file "$pki/accounts.key" \
		--service-account-signing-key-file "$pki/accounts.key" --kubelet-preferred-address-types InternalIP \
		--kubelet-certificate-authority "$pki/ca.crt" --kubelet-client-certificate "$pki/admin.crt" --kubelet-client-key "$pki/admin.key"
	run socat "UNIX-LISTEN:$D/api.sock,fork" TCP:127.0.0.1:6443,nodelay
	wait_until 240 "the API server" curl -fsS --cacert "$pki/ca.crt" https://127.0.0.1:6443/readyz
	run kube-controller-manager "${client[@]}" --leader-elect=false --secure-port 0 --kube-api-qps 200 --kube-api-burst 400 \
		--enable-hostpath-provisioner --root-ca-file "$pki/ca.crt" --service-account-private-key-file "$pki/accounts.key" \
		--flex-volume-plugin-dir "$D/volume-plugins"
	run kube-scheduler "${client[@]}" --leader-elect=false --secure-port 0
	run kubelet "${client[@]}" --config "$D/kubelet.yaml" --node-ip $NODE
	run kube-proxy "${client[@]}" --cluster-cidr $PODS --oom-score-adj "$score" --conntrack-max-per-core 0 \
		--conntrack-tcp-timeout-established 0 --conntrack-tcp-timeout-close-wait 0
	wait -n || true
	die "a component ended; see $D/log"
}

case $1 in
enter | init) "$1" ;;
*) die "only kubernetes.sh runs this" ;;
esac
