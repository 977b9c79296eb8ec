#!/usr/bin/env bash
# A real Kubernetes node for tests, with the images that they need. Needs root; pulls no image.
#
#   kubernetes.sh up   DIR    start it, and print the variables that point at it
#   kubernetes.sh down DIR    stop it and delete its state
#
# The API is on a free port of the loopback. All else stays in the node's own
# namespaces and cgroups; see kubernetes-node.sh. Tests act as a service account
# that has only what deploy/kubernetes/rbac.yaml gives it.
set -euo pipefail
here=$(dirname "$(realpath "$0")")
# shellcheck source=testbed/lib.sh
. "$here/lib.sh"

top=$(realpath -m "$2")
D=$top/kubernetes

admin() { "$BIN/kubectl" --kubeconfig "$D/admin.json" --cache-dir "$D/cache" "$@"; }

# kubeconfig PORT USER_JSON
kubeconfig() {
	jq -n --arg server "https://127.0.0.1:$1" --arg ca "$D/pki/ca.crt" --argjson user "$2" '{
		apiVersion: "v1", kind: "Config", "current-context": "testbed",
		clusters: [{name: "testbed", cluster: {server: $server, "certificate-authority": $ca}}],
		users: [{name: "testbed", user: $user}],
		contexts: [{name: "testbed", context: {cluster: "testbed", user: "testbed", namespace: "berth"}}]}'
}

# certificate NAME SUBJECT EXTENSIONS
certificate() {
	openssl req -new -key "$D/pki/$1.key" -subj "$2" |
		openssl x509 -req -CA "$D/pki/ca.crt" -CAkey "$D/pki/ca.key" -days 30 -extfile <(printf '%b\n' "$3") -out "$D/pki/$1.crt" 2>/dev/null
}

make_keys() {
	local key
	mkdir -p "$D/pki"
	for key in ca server admin accounts; do openssl ecparam -name prime256v1 -genkey -noout -out "$D/pki/$key.key"; done
	openssl req -x509 -key "$D/pki/ca.key" -subj /CN=testbed -days 30 -out "$D/pki/ca.crt"
	certificate server /CN=server 'extendedKeyUsage=serverAuth\nsubjectAltName=IP:127.0.0.1,IP:10.250.0.1,IP:10.96.0.1'
	certificate admin /O=system:masters/CN=admin extendedKeyUsage=clientAuth
}

# load ROOTFS NAME CONFIG_JSON
load() { image_archive "$1" "docker.io/berth-test/$2" "$3" | ctr -a "$D/containerd.sock" -n k8s.io images import - >/dev/null; }

node_ready() {
	is_alive "$D/node" || return 0 # there is no use in waiting
	[ "$(admin get nodes -o 'jsonpath={..conditions[?(@.type=="Ready")].status}{..spec.taints}')" = True ]
}

start() {
	local port user namespace busybox debian
	busybox=$(rootfs "$top" busybox) debian=$(rootfs "$top" debian) port=$(free_port)
	mkdir -p "$D"
	make_keys
	user=$(jq -n --arg p "$D/pki/admin" '{"client-certificate": ($p + ".crt"), "client-key": ($p + ".key")}')
	kubeconfig 6443 "$user" >"$D/inner.json"
	kubeconfig "$port" "$user" >"$D/admin.json"
	spawn "$D/node" env -i PATH="$BIN:$PATH" HOME="$D" "$here/kubernetes-node.sh" enter "$D"
	spawn "$D/relay" socat "TCP-LISTEN:$port,bind=127.0.0.1,reuseaddr,fork,nodelay" "UNIX-CONNECT:$D/api.sock"

	wait_until 60 "containerd (see $D/node.log)" ctr -a "$D/containerd.sock" version
	load "$busybox" pause '{"Cmd": ["sh", "-c", "trap exit TERM INT; while :; do sleep 86400 & wait; done"]}'
	load "$busybox" busybox '{}'
	load "$busybox" nonroot '{"User": "1234:1234", "WorkingDir": "/opt", "Entrypoint": ["/bin/false"]}'
	load "$debian" debian '{}'
	wait_until 300 "the node (see $D/log)" node_ready
	is_alive "$D/node" || die "the node ended: $(tail -3 "$D/node.log")"

	admin apply -f - >/dev/null <<-E
		{"apiVersion": "storage.k8s.io/v1", "kind": "StorageClass", "provisioner": "kubernetes.io/host-path",
		 "metadata": {"name": "standard", "annotations": {"storageclass.kubernetes.io/is-default-class": "true"}}}
		{"apiVersion": "node.k8s.io/v1", "kind": "RuntimeClass", "metadata": {"name": "runc"}, "handler": "runc"}
	E
	admin apply -f "$here/../deploy/kubernetes/rbac.yaml" >/dev/null
	# In this second namespace, nothing enforces a NetworkPolicy.
	sed 's/^\( *namespace:\| \{2\}name:\) berth$/\1 unenforced/' "$here/../deploy/kubernetes/rbac.yaml" | admin apply -f - >/dev/null
	admin --namespace unenforced create rolebinding tests --role unenforced --serviceaccount berth:berth >/dev/null
	for namespace in berth unenforced; do
		wait_until 60 "the namespace $namespace" admin --namespace $namespace get serviceaccount default
	done
	kubeconfig "$port" "$(jq -n --arg token "$(admin create token berth --duration 720h)" '{token: $token}')" >"$D/user.json"
}

stop() {
	local group
	[ -d "$D" ] || return 0
	stop_daemon "$D/relay"
	kill_namespace "$D/node"
	[ ! -f "$D/cgroups" ] || while read -r group; do
		[ ! -d "$group" ] || wait_until 30 "$group to empty" find "$group" -depth -type d -delete
	done <"$D/cgroups"
	rm -rf --one-file-system "$D"
}

case $1 in
up)
	case $D in /run/* | /tmp/* | /var/lib/* | /var/log/*) die "the node cannot see $D; set BERTH_TESTBED to another place" ;; esac
	BIN=$(conda "$top" kubernetes kubernetes-{server,node,client}=1.34 etcd)
	if ! is_alive "$D/node" || [ ! -s "$D/user.json" ]; then
		stop
		start
	fi
	mkdir -p "$D/bin"
	ln -sf "$BIN/kubectl" "$D/bin/"
	echo "export PATH=$D/bin:\$PATH KUBECACHEDIR=$D/cache"
	echo "export BERTH_TEST_KUBERNETES=$D"
	;;
down) stop ;;
*) die "usage: $0 up|down DIR" ;;
esac
