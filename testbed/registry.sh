#!/usr/bin/env bash
# Debian's docker-registry for tests, on a free port of the loopback, with TLS and a login. Needs root.
#
#   registry.sh up   DIR    start the server, and print the variable that points at it
#   registry.sh down DIR    stop it, and delete its state
#
# DIR/registry has its `address`, its certificate `ca.crt`, and in `config.json` the login as `docker login` stores it.
set -euo pipefail
# shellcheck source=testbed/lib.sh
. "$(dirname "$0")/lib.sh"

D=$(realpath -m "$2")/registry

configure_registry() {
	local address=127.0.0.1:$1 password
	password=$(openssl rand -hex 16)
	openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 365 -subj /CN=berth-test-registry \
		-addext subjectAltName=IP:127.0.0.1,DNS:localhost -keyout "$D/tls.key" -out "$D/ca.crt" 2>/dev/null
	htpasswd -Bbc -C 4 "$D/htpasswd" berth "$password" 2>/dev/null
	echo "$address" >"$D/address"
	jq -n --arg address "$address" --arg login "berth:$password" '{auths: {($address): {auth: ($login | @base64)}}}' >"$D/config.json"
	cat >"$D/config.yml" <<-E
		version: 0.1
		log: {level: warn, accesslog: {disabled: true}}
		storage: {filesystem: {rootdirectory: $D/data}, delete: {enabled: true}}
		http: {addr: "$address", relativeurls: true, tls: {certificate: $D/ca.crt, key: $D/tls.key}}
		auth: {htpasswd: {realm: berth-test, path: $D/htpasswd}}
	E
}

is_responding() { curl --silent --fail --noproxy '*' --cacert "$D/ca.crt" "https://$(cat "$D/address")/"; }

case $1 in
up)
	mkdir -p "$D"
	if ! is_alive "$D/registry"; then
		configure_registry "$(free_port)"
		spawn "$D/registry" docker-registry serve "$D/config.yml"
	fi
	wait_until 30 "the registry (see $D/registry.log)" is_responding
	echo "export BERTH_TEST_REGISTRY=$D"
	;;
down)
	[ -d "$D" ] || exit 0
	stop_daemon "$D/registry"
	rm -rf --one-file-system "$D"
	;;
*) die "usage: $0 up|down DIR" ;;
esac
