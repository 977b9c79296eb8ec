#!/usr/bin/env bash
# E2B's JavaScript SDKs, with which tests drive `berth serve`, and an image that stands in for the template `base`. Needs root.
#
#   e2b.sh up   DIR    install them, and print the variable that points at the packages. It needs `rootfs.sh up` first
#   e2b.sh down DIR    delete the packages
set -euo pipefail
# shellcheck source=testbed/lib.sh
. "$(dirname "$0")/lib.sh"

top=$(realpath -m "$2")
# 2.31 is the release that the OpenAI Agents SDK pins. It uses the routes without /v2.
packages=(e2b@2.69.0 @e2b/code-interpreter@2.9.1 e2b-2.31@npm:e2b@2.31.0)

# build_template ARCHIVE writes an image of Debian with sudo, whose default user is `user`.
build_template() {
	local tree=$1.tree
	rm -rf "$tree"
	mkdir "$tree"
	tar -C "$tree" --numeric-owner -xf "$top/images/debian.tar"
	PATH=$IMAGE_PATH dpkg --root "$tree" --install "$top"/images/packages/sudo_*.deb >&2
	chroot "$tree" useradd --create-home --shell /bin/bash user
	echo 'user ALL=(ALL:ALL) NOPASSWD: ALL' >"$tree/etc/sudoers.d/user"
	chmod 440 "$tree/etc/sudoers.d/user"
	tar -C "$tree" --numeric-owner -cf "$1.layer" .
	image_archive "$1.layer" e2b-base '{"User": "user", "WorkingDir": "/home/user"}' >"$1.part"
	rm -r "$tree" "$1.layer"
	mv "$1.part" "$1"
}

case $1 in
up)
	[ -f "$top/images/e2b-base.tar" ] || build_template "$top/images/e2b-base.tar"
	npm install --prefix "$top/e2b" --silent --no-audit --no-fund --ignore-scripts --save-exact --prefer-offline "${packages[@]}" >&2
	echo "export BERTH_TEST_E2B=$top/e2b/node_modules"
	;;
down) rm -rf "$top/e2b" ;;
*) die "usage: $0 up|down DIR" ;;
esac
