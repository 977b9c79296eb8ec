#!/usr/bin/env bash
# Berth's own image, built from the Dockerfile with BuildKit into the engine of docker.sh. Needs root; pulls no image.
#
#   image.sh up   DIR    build berth-test/runtime, the stage that has everything but the binary
#   image.sh full DIR    build every stage as berth-test/berth, with this machine's Go; takes minutes
#   image.sh down DIR    nothing: the images go with the engine
#
# The tests add the binary under test to berth-test/runtime, so they never run a stale one.
# BERTH_TEST_IMAGE_BASE names another base image, and BERTH_TEST_IMAGE_ENGINE another engine.
set -euo pipefail
# shellcheck source=testbed/lib.sh
. "$(dirname "$0")/lib.sh"
# shellcheck source=testbed/docker-lib.sh
. "$(dirname "$0")/docker-lib.sh"

top=$(realpath -m "$2")
D=$top/image
source=$(realpath "$(dirname "$0")/..")
target=${BERTH_TEST_IMAGE_ENGINE:-unix://$top/docker/docker.sock}
base=${BERTH_TEST_IMAGE_BASE:-berth-test/debian}
stamp=$(sha256sum <"$source/Dockerfile" | cut -c1-16)
export DOCKER_BUILDKIT=1 PATH=$top/docker/client:$PATH

builder() { docker --host "unix://$D/docker.sock" "$@"; }

clear_builder() { remove_docker "$D"; }

# The tests' engine has no route to the package mirror. This one shares the machine's
# network, makes no bridge or firewall rule, and lasts only for the build.
start_builder() {
	local bin
	bin=$(cat "$top/docker/bin-dir" 2>/dev/null || get_docker_bin "$top")
	clear_builder
	trap clear_builder EXIT
	configure_docker "$D" "$bin"
	use_docker "$D"
	start_docker "$D" /proc/self/ns/net --bridge=none --iptables=false --ip6tables=false --ip-forward=false --ip-masq=false
	docker --host "$target" save "$base" | builder load >/dev/null
}

# build TAG FLAG... builds the Dockerfile, and hands the image to the tests' engine.
build() {
	local tag=$1
	shift
	builder build --network host --build-arg "BASE=$base" --label "berth-dockerfile=$stamp" --tag "$tag" "$@" "$source" >"$top/image.log" 2>&1 ||
		die "the image did not build: $(tail -20 "$top/image.log")"
	builder save "$tag" | docker --host "$target" load >/dev/null
}

case $1 in
up)
	built=$(docker --host "$target" image inspect --format '{{index .Config.Labels "berth-dockerfile"}}' berth-test/runtime 2>/dev/null || true)
	if [ "$built" != "$stamp" ]; then
		start_builder
		build berth-test/runtime --target runtime
	fi
	echo "export BERTH_TEST_IMAGE=1"
	;;
full)
	start_builder
	mkdir "$D/go"
	cp -aL "$(go env GOROOT)" "$D/go/go"
	cp /etc/ssl/certs/ca-certificates.crt "$D/go/"
	builder build --network host --tag berth-test/go --file - "$D/go" >"$top/image.log" 2>&1 <<-END
		FROM $base
		RUN apt-get update -qq && apt-get install -y -qq --no-install-recommends make
		COPY go /usr/local/go
		COPY ca-certificates.crt /etc/ssl/certs/
		ENV PATH=/usr/local/go/bin:\$PATH GOPROXY=$(go env GOPROXY)
	END
	build berth-test/berth --build-arg BUILDER=berth-test/go
	;;
down) clear_builder ;;
*) die "usage: $0 up|full|down DIR" ;;
esac
