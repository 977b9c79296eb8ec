#!/usr/bin/env bash
# The root file systems that native sandboxes run, and an apt repository of packages to install in them. Needs root.
#
#   rootfs.sh up DIR      build them in DIR/images, and print the variable that points there
#   rootfs.sh down DIR    nothing: they are a cache
set -euo pipefail
# shellcheck source=testbed/lib.sh
. "$(dirname "$0")/lib.sh"

top=$(realpath -m "$2")
packages=(sudo redis-server postgresql)

# build_repository DIR ROOTFS downloads the packages, with the dependencies that the tar ROOTFS lacks, and indexes them.
build_repository() {
	local staging_dir=$1.part package
	rm -rf "$staging_dir"
	mkdir -p "$staging_dir/partial"
	tar -xOf "$2" ./var/lib/dpkg/status >"$staging_dir/status"
	apt-get install -y -qq --download-only --no-install-recommends -o APT::Sandbox::User=root -o Debug::NoLocking=1 \
		-o "Dir::State::status=$staging_dir/status" -o "Dir::Cache::archives=$staging_dir" \
		-o Dir::Cache::pkgcache= -o Dir::Cache::srcpkgcache= "${packages[@]}"
	for package in "$staging_dir"/*.deb; do
		dpkg-deb --field "$package"
		printf 'Filename: ./%s\nSize: %s\nSHA256: %s\n\n' "${package##*/}" "$(stat -c %s "$package")" "$(sha256sum <"$package" | cut -c-64)"
	done >"$staging_dir/Packages"
	rm -r "$staging_dir/partial" "$staging_dir/status"
	chmod -R a+rX "$staging_dir"
	mv "$staging_dir" "$1"
}

case $1 in
up)
	rootfs "$top" busybox >/dev/null
	debian=$(rootfs "$top" debian)
	[ -d "$top/images/packages" ] || build_repository "$top/images/packages" "$debian" >&2
	echo "export BERTH_TEST_ROOTFS=$top/images"
	;;
down) ;;
*) die "usage: $0 up|down DIR" ;;
esac
