#!/usr/bin/env bash
# Runs the tests that are too slow for CI. Needs root on Debian 12, on amd64.
#
#   extended.sh [vm|layers|disk|docker|targets|evaluation|e2b|upgrade]   run one suite, or by default all
#
#   vm       the native backend in a virtual machine with systemd, cgroup v2 and Linux 6.1, as an unprivileged user
#   layers   a chain of 500 forks, and a long run of random snapshot operations, which BERTH_TEST_SEED repeats
#   disk     operations that write much, with many amounts of free disk space
#   docker   the Docker backend and the conformance suite on Debian's Docker 20.10
#   targets  the conformance suite on the targets that .ci/run omits or narrows
#   evaluation  the SDKs' examples, with 200 attempts on native and a few on Kubernetes
#   e2b      200 sandboxes at once, through E2B's SDK
#   upgrade  the sandboxes, profiles and boards that the released commit's binary creates, used with the current one
#
# Each suite starts its engine and stops it again. Images are cached in $BERTH_TESTBED, by default /var/tmp/berth-testbed.
set -euo pipefail
here=$(realpath "$(dirname "$0")")
# shellcheck source=testbed/lib.sh
. "$here/lib.sh"
cd "$here/.."

dir=${BERTH_TESTBED:-/var/tmp/berth-testbed}

test_vm() {
	trap '"$here/vm.sh" down "$dir"' EXIT
	variables=$("$here/rootfs.sh" up "$dir" && "$here/vm.sh" up "$dir")
	eval "$variables"
	go test -tags vm -count=1 -timeout 40m -v ./internal/backend/native/vm
}

test_layers() {
	BERTH_TEST_FORKS=500 BERTH_TEST_STEPS=500 BERTH_TEST_SEED=${BERTH_TEST_SEED:-$RANDOM} \
		go test -count=1 -timeout 40m -run 'TestChainOfForks|TestRandomOperationsMatchAPlainCopy' ./internal/backend/native
}

test_disk() {
	variables=$("$here/rootfs.sh" up "$dir")
	eval "$variables"
	go test -tags fulldisk -count=1 -timeout 40m ./internal/fulldisk
}

test_docker() {
	# Tests that need another engine skip, and do not use the ones of `make testbed`.
	unset "${!BERTH_TEST_@}"
	engine_dir=$dir/old
	mkdir -p "$dir/images" "$engine_dir"
	ln -sfn "$dir/images" "$engine_dir/images"
	trap '"$here/docker.sh" down "$engine_dir"' EXIT
	variables=$(BERTH_TESTBED_DOCKER=debian "$here/docker.sh" up "$engine_dir")
	eval "$variables"
	export BERTH_TEST_TARGETS=docker,docker-busybox,docker-stdio
	go test -count=1 -timeout 40m ./internal/backend/docker ./internal/backend/conformance
}

test_targets() {
	unset "${!BERTH_TEST_@}"
	trap '"$here/testbed.sh" down' EXIT
	"$here/testbed.sh" up rootfs docker podman ssh kubernetes apptainer
	# shellcheck source=/dev/null
	. "$dir/env"
	BERTH_TEST_TARGETS=modal,modal-managed,daytona,podman,docker-stdio,docker-busybox,kubernetes,singularity \
		go test -count=1 -timeout 90m -parallel 4 ./internal/{backend/conformance,cli,hostenv,kanban/scenarios}
	BERTH_TEST_TARGETS=podman-rootless go test -count=1 -timeout 40m -run TestRootlessPodman ./internal/backend/conformance
}

test_e2b() {
	variables=$("$here/rootfs.sh" up "$dir" && "$here/e2b.sh" up "$dir")
	eval "$variables"
	BERTH_TEST_E2B_SANDBOXES=200 go test -count=1 -timeout 20m -v -run TestManySandboxesAtOnce ./internal/e2b
}

test_evaluation() {
	unset "${!BERTH_TEST_@}"
	trap '"$here/testbed.sh" down' EXIT
	"$here/testbed.sh" up kubernetes python node
	# shellcheck source=/dev/null
	. "$dir/env"
	BERTH_TEST_STRICT=1 BERTH_TEST_EVALUATIONS=native:200,kubernetes:6 go test -count=1 -timeout 40m -run Example ./internal/sdktest
}

test_upgrade() {
	unset "${!BERTH_TEST_@}"
	release_dir=$(mktemp -d)
	trap '"$here/testbed.sh" down; rm -rf "$release_dir"' EXIT
	chmod 755 "$release_dir" # unprivileged users run it too
	git archive "$(sed -n 's/^RELEASE := //p' Makefile)" | tar -x -C "$release_dir"
	make -C "$release_dir" build GUESTS=linux-amd64 VERSION=released
	"$here/testbed.sh" up rootfs docker podman ssh kubernetes apptainer
	# shellcheck source=/dev/null
	. "$dir/env"
	BERTH_TEST_STRICT=1 go test -tags upgrade -count=1 -timeout 40m ./internal/testbed/upgrade -released "$release_dir/bin/berth"
}

[ "$(id -u)" = 0 ] || die "needs root"
case $#:${1:-} in
1:vm) test_vm ;;
1:layers) test_layers ;;
1:disk) test_disk ;;
1:docker) test_docker ;;
1:targets) test_targets ;;
1:evaluation) test_evaluation ;;
1:e2b) test_e2b ;;
1:upgrade) test_upgrade ;;
0:)
	status=0
	for suite in vm layers disk docker targets evaluation e2b upgrade; do "$here/extended.sh" "$suite" || status=1; done
	exit $status
	;;
*) die "usage: $0 [vm|layers|disk|docker|targets|evaluation|e2b|upgrade]" ;;
esac
