#!/usr/bin/env bash
# A real sshd for tests, on a free port of the loopback. Needs root.
#
#   ssh.sh up   DIR    start the server, and print the variables that point at it
#   ssh.sh down DIR    stop it, with all that it started, and delete its state
#
# Its account exists only in its own mount namespace. It has its own keys, and
# the client's configuration names a known_hosts beside them.
set -euo pipefail
# shellcheck source=testbed/lib.sh
. "$(dirname "$0")/lib.sh"

D=$(realpath -m "$2")/ssh
ACCOUNT=4322

configure() {
	local key
	for key in host_key client_key; do [ -f "$D/$key" ] || ssh-keygen -q -t ed25519 -N '' -C '' -f "$D/$key"; done
	install -d -o $ACCOUNT -g $ACCOUNT "$D/home"
	# Real accounts print things at login.
	# shellcheck disable=SC2016
	echo '[ -z "${BASH_EXECUTION_STRING-}" ] || echo "Welcome to the test host"' >"$D/home/.bashrc"
	mkdir -p "$D/etc"
	{ grep -E '^(root|sshd):' /etc/passwd && echo "berth:*:$ACCOUNT:$ACCOUNT::$D/home:/bin/bash"; } >"$D/etc/passwd"
	{ cat /etc/group && echo "berth:x:$ACCOUNT:"; } >"$D/etc/group"
	cat >"$D/sshd_config" <<-E
		ListenAddress 127.0.0.1:$1
		HostKey $D/host_key
		AuthorizedKeysFile $D/client_key.pub
		AllowUsers berth
		PasswordAuthentication no
		KbdInteractiveAuthentication no
		StrictModes no
		MaxStartups 100
		PidFile none
	E
	cat >"$D/config" <<-E
		Host testbed
		HostName 127.0.0.1
		Port $1
		User berth
		IdentityFile $D/client_key
		IdentitiesOnly yes
		IdentityAgent none
		UserKnownHostsFile $D/known_hosts
		GlobalKnownHostsFile none
		ConnectTimeout 60
	E
}

case $1 in
up)
	mkdir -p "$D"
	if ! is_alive "$D/sshd"; then
		configure "$(free_port)"
		spawn "$D/sshd" unshare --mount --pid --fork --kill-child --mount-proc "$(realpath "$0")" serve "$2"
	fi
	wait_until 30 "sshd (see $D/sshd.log)" ssh -F "$D/config" -o BatchMode=yes -o StrictHostKeyChecking=accept-new testbed true
	echo "export BERTH_TEST_SSH=$D"
	;;
serve) # as PID 1, so that it takes every guest with it
	# A mount on the file itself would be dropped when the machine gains a user.
	mount -t overlay -o "lowerdir=$D/etc:/etc" overlay /etc
	mount -t tmpfs -o mode=755 tmpfs /run
	mkdir /run/sshd
	"$(command -v sshd)" -D -e -f "$D/sshd_config" &
	wait
	;;
down)
	[ -d "$D" ] || exit 0
	kill_namespace "$D/sshd"
	rm -rf --one-file-system "$D"
	;;
*) die "usage: $0 up|down DIR" ;;
esac
