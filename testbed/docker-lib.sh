# shellcheck shell=bash
# Installs and runs a Docker daemon, for docker.sh and image.sh. Needs lib.sh.

MOBY_VERSION=v2.0.0-beta.20 # the Go module of Docker 29
CONTAINERD_VERSION=v2.4.4

# install_docker DIR prints the directory of Docker 29's programs, which it builds once. Debian's runc is too old for it.
install_docker() {
	local bin=$1/tools/docker-$MOBY_VERSION-$CONTAINERD_VERSION conda_bin
	conda_bin=$(conda "$1" docker-cli docker-cli=29 docker-buildx runc) || exit
	if [ ! -e "$bin/.complete" ]; then
		echo "testbed: building Docker into $bin, which takes about five minutes" >&2
		export GOBIN=$bin CGO_ENABLED=0 GOGC=400 GOFLAGS="${GOFLAGS:-} -ldflags=-s -gcflags=all=-dwarf=false"
		go install github.com/moby/moby/v2/cmd/{dockerd,docker-proxy}@$MOBY_VERSION >&2 || die "cannot build dockerd $MOBY_VERSION"
		go install -tags no_cri,no_btrfs,no_devmapper,no_zfs,no_aufs \
			github.com/containerd/containerd/v2/cmd/{containerd,containerd-shim-runc-v2}@$CONTAINERD_VERSION >&2 ||
			die "cannot build containerd $CONTAINERD_VERSION"
		touch "$bin/.complete"
	fi
	ln -sf "$conda_bin"/{docker,docker-buildx,runc} "$bin/"
	echo "$bin"
}

# get_docker_bin DIR prints the directory of the programs that BERTH_TESTBED_DOCKER selects, or nothing for Debian's.
# BERTH_TESTBED_DOCKER_BIN, even if it is empty, overrides that, so that a second engine can use the programs of the first.
get_docker_bin() {
	if [ -v BERTH_TESTBED_DOCKER_BIN ]; then
		echo "$BERTH_TESTBED_DOCKER_BIN"
		return
	fi
	case ${BERTH_TESTBED_DOCKER:-latest} in
	latest) install_docker "$1" ;;
	debian) ;;
	*) die "BERTH_TESTBED_DOCKER is $BERTH_TESTBED_DOCKER; expected latest or debian" ;;
	esac
}

# configure_docker STATE_DIR BIN_DIR records the programs of an engine, and writes the settings of its client and containerd.
configure_docker() {
	mkdir -p "$1"/{client,config/cli-plugins}
	echo "$2" >"$1/bin-dir"
	echo '{}' >"$1/daemon.json"
	echo '{}' >"$1/config/config.json" # Podman reads DOCKER_CONFIG too, and fails without this file
	ln -sf "${2:-/usr/bin}/docker" "$1/client/"
	[ -n "$2" ] || return 0
	ln -sf "$2/docker-buildx" "$1/config/cli-plugins/"
	cat >"$1/containerd.toml" <<-END
		version = 3
		root = "$1/containerd/data"
		state = "$1/containerd/exec"
		disabled_plugins = ["io.containerd.nri.v1.nri", "io.containerd.internal.v1.opt"]
		[grpc]
		address = "$1/containerd.sock"
	END
	# With the machine's own containerd, which dockerd prefers, all engines would share one image store.
	echo "{\"containerd\": \"$1/containerd.sock\", \"features\": {\"containerd-snapshotter\": true}}" >"$1/daemon.json"
}

# use_docker STATE_DIR points this script's docker commands at an engine.
use_docker() { export PATH=$1/client:$PATH DOCKER_CONFIG=$1/config DOCKER_HOST=unix://$1/docker.sock; }

# start_docker STATE_DIR NETNS FLAG... starts a configured engine in a network namespace, with flags for dockerd.
# Only the daemons get BIN_DIR on their PATH: Podman and the Kubernetes node run Debian's containerd and runc.
start_docker() {
	local state=$1 bin launcher
	bin=$(cat "$state/bin-dir")
	launcher=(nsenter --net="$2" env "PATH=${bin:+$bin:}$PATH")
	shift 2
	if [ -n "$bin" ] && ! is_alive "$state/containerd"; then
		rm -f "$state/containerd.sock"
		spawn "$state/containerd" "${launcher[@]}" containerd --config "$state/containerd.toml"
		wait_until 60 "containerd (see $state/containerd.log)" test -S "$state/containerd.sock"
	fi
	spawn "$state/dockerd" "${launcher[@]}" dockerd --config-file "$state/daemon.json" \
		--data-root "$state/data" --exec-root "$state/exec" --pidfile "$state/pid" -H "unix://$state/docker.sock" "$@"
	wait_until 60 "dockerd (see $state/dockerd.log)" docker --host "unix://$state/docker.sock" version
}

# remove_docker STATE_DIR stops an engine and deletes its state.
remove_docker() {
	stop_daemon "$1/dockerd"
	stop_daemon "$1/containerd"
	unmount_below "$1"
	rm -rf --one-file-system "$1"
}
