#!/usr/bin/env bash
# Starts and stops the real engines that the tests use. Needs root on Debian 12.
#
#   testbed.sh install          install the packages that the engines need
#   testbed.sh up [ENGINE...]   start them, and write the variables for the tests to DIR/env
#   testbed.sh down             stop them
#
# DIR is $BERTH_TESTBED, by default /var/tmp/berth-testbed.
set -euo pipefail
here=$(dirname "$0")
# shellcheck source=testbed/lib.sh
. "$here/lib.sh"

dir=${BERTH_TESTBED:-/var/tmp/berth-testbed}
engines=(rootfs docker podman ssh image kubernetes apptainer mcpclient agents chromium registry python node e2b)
packages=(docker.io mmdebstrap busybox-static iptables iproute2)
packages+=(openssh-server openssh-client procps python3 git git-lfs containerd runc containernetworking-plugins socat openssl curl jq)
packages+=(direnv systemd)
packages+=(podman uidmap)
packages+=(docker-registry apache2-utils)
packages+=(python3-pip python3-pygit2 chromium)
command -v javac >/dev/null || packages+=(default-jdk-headless)
command -v npm >/dev/null || packages+=(npm) # Debian's conflicts with the one that comes with Node.js

[ "$(id -u)" = 0 ] || die "needs root"
case ${1:-} in
install)
	apt-get update -qq
	DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "${packages[@]}" >/dev/null
	;;
up)
	shift
	[ $# = 0 ] || engines=("$@")
	mkdir -p "$dir"
	for engine in "${engines[@]}"; do
		"$here/$engine.sh" up "$dir" >"$dir/$engine.part"
		mv "$dir/$engine.part" "$dir/$engine.env"
	done
	cat "$dir"/*.env >"$dir/env"
	echo "The engines are up. Point the tests at them with:  . $dir/env"
	;;
down)
	for engine in "${engines[@]}"; do "$here/$engine.sh" down "$dir"; done
	rm -f "$dir"/*.env "$dir/env"
	;;
*) die "usage: $0 install|up|down" ;;
esac
