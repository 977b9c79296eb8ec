#!/bin/sh
# The first step of a template that starts from an image. It adds what E2B's SDKs expect: bash, the user `user` with sudo,
# and the programs that their helpers call.
set -eu

is_installed() { command -v "$1" >/dev/null; }

install_packages() {
	if is_installed apt-get; then
		apt-get update -qq -o Acquire::Retries=0 && DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends "$@"
	elif is_installed apk; then
		apk add --no-cache "$@"
	elif is_installed dnf; then
		# shellcheck disable=SC2046 # one word for each package
		dnf install -y -q $(echo "$@" | sed 's/iproute2/iproute/; s/procps/procps-ng/')
	elif is_installed pacman; then
		pacman -Sy --noconfirm --needed "$@"
	else
		return 1
	fi
}

for entry in bash:bash sudo:sudo curl:curl git:git ss:iproute2 pgrep:procps; do
	is_installed "${entry%:*}" || set -- "$@" "${entry#*:}"
done
if [ $# != 0 ] && ! install_packages ca-certificates "$@"; then
	echo "warning: these packages could not be installed: $*" >&2
fi
if ! is_installed bash; then
	echo "error: E2B's SDKs run every command with bash, which the image lacks" >&2
	exit 1
fi

if ! id user >/dev/null 2>&1; then
	if is_installed useradd; then useradd --create-home --shell /bin/bash user; else adduser -D -s /bin/bash user; fi
fi
mkdir -p /etc/sudoers.d
echo 'user ALL=(ALL:ALL) NOPASSWD: ALL' >/etc/sudoers.d/user
chmod 440 /etc/sudoers.d/user

# Commands run in a login shell, where /etc/profile would replace the image's PATH.
# shellcheck disable=SC2016 # the variable is for /etc/profile to expand
[ ! -f /etc/profile ] || sed -i 's/^\( *\(export \)\{0,1\}\)PATH="\(\/.*\)"$/\1PATH="${PATH:-\3}"/' /etc/profile
