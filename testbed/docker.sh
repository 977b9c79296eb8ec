#!/usr/bin/env bash
# A real Docker engine for tests, with the images that they need. Needs root; pulls no image.
#
#   docker.sh up DIR      start the engine, and print the variables that point at it
#   docker.sh down DIR    stop it and delete its state
#   docker.sh restart DIR stop it and its containers, and start it again
#
# It is Docker 29 with the containerd store and BuildKit, or with BERTH_TESTBED_DOCKER=debian Debian's Docker 20.10.
# The engine has a network namespace of its own, so its bridge and firewall rules stay off the machine.
set -euo pipefail
# shellcheck source=testbed/lib.sh
. "$(dirname "$0")/lib.sh"
# shellcheck source=testbed/docker-lib.sh
. "$(dirname "$0")/docker-lib.sh"

top=$(realpath -m "$2")
D=$top/docker
use_docker "$D"

start_engine() {
	[ -e "$D/netns" ] || { touch "$D/netns" && unshare --net="$D/netns" ip link set lo up; }
	start_docker "$D" "$D/netns"
	# Tests also run as an unprivileged user.
	chmod 666 "$D/docker.sock"
}

case $1 in
up)
	bin=$(get_docker_bin "$top")
	if [ -d "$D/data" ] && [ "$(cat "$D/bin-dir" 2>/dev/null)" != "$bin" ]; then
		die "$D holds the state of another version of Docker; run \`$0 down $top\`, or use another directory"
	fi
	configure_docker "$D" "$bin"
	is_alive "$D/dockerd" || start_engine
	for image in ${BERTH_TESTBED_IMAGES:-debian busybox}; do
		docker image inspect "berth-test/$image" >/dev/null 2>&1 ||
			docker import -c "ENV PATH=$IMAGE_PATH" -c 'CMD ["sh"]' "$(rootfs "$top" "$image")" "berth-test/$image" >/dev/null
	done
	echo "export DOCKER_HOST=$DOCKER_HOST"
	echo "export PATH=$D/client:\$PATH DOCKER_CONFIG=$DOCKER_CONFIG"
	echo "export BERTH_TEST_DOCKER=1"
	echo "export BERTH_TEST_DOCKER_BIN=$bin"
	echo "export BERTH_TEST_DOCKER_NETNS=$D/netns"
	;;
restart)
	stop_daemon "$D/dockerd"
	start_engine
	;;
down)
	[ -d "$D" ] || exit 0
	if is_alive "$D/dockerd"; then docker ps -aq | xargs -r docker rm -f >/dev/null; fi
	remove_docker "$D"
	;;
*) die "usage: $0 up|down|restart DIR" ;;
esac
