# shellcheck shell=bash
# Shared by the scripts that start real engines for tests.

export PATH=$PATH:/usr/sbin:/sbin
IMAGE_PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin

die() {
	echo "testbed: $*" >&2
	exit 1
}

# wait_until SECONDS WHAT COMMAND... repeats the command until it succeeds.
wait_until() {
	local end=$((SECONDS + $1)) what=$2
	shift 2
	until "$@" >/dev/null 2>&1; do
		[ $SECONDS -lt $end ] || die "timed out waiting for $what"
		sleep 0.1
	done
}

start_time() { sed 's/.*) //' "/proc/$1/stat" 2>/dev/null | awk '$1 != "Z" {print $20}'; }

# spawn NAME COMMAND... starts a daemon that logs to NAME.log. NAME.id holds its
# PID and start time, so that a recycled PID is never taken for it.
spawn() {
	local name=$1
	shift
	setsid "$@" </dev/null >>"$name.log" 2>&1 &
	echo "$! $(start_time $!)" >"$name.id"
}

is_alive() {
	local pid since
	[ -f "$1.id" ] && read -r pid since <"$1.id" && [ -n "$since" ] && [ "$(start_time "$pid")" = "$since" ]
}

has_exited() { ! is_alive "$1"; }

# stop_daemon NAME ends a daemon that spawn started.
stop_daemon() {
	is_alive "$1" || return 0
	kill "$(cut -d' ' -f1 "$1.id")"
	wait_until 60 "$1 to end" has_exited "$1"
}

# kill_namespace NAME ends a spawned `unshare --pid --fork`, and all in its namespace.
kill_namespace() {
	is_alive "$1" || return 0
	kill -KILL "$(pgrep -P "$(cut -d' ' -f1 "$1.id")")"
	wait_until 60 "$1 to end" has_exited "$1"
}

# free_port prints a TCP port on which nothing listens.
free_port() {
	local port
	while port=$((20000 + RANDOM % 10000)) && ss -Htan "sport = :$port" | grep -q .; do :; done
	echo $port
}

# conda DIR NAME PACKAGE... installs from conda-forge once, and prints the directory of the programs.
conda() {
	local prefix=$1/tools/$2
	shift 2
	if [ ! -e "$prefix/.complete" ]; then
		command -v micromamba >/dev/null || die "needs micromamba, to install $*"
		micromamba create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge "$@" >&2 || die "cannot install $*"
		touch "$prefix/.complete"
	fi
	echo "$prefix/bin"
}

unmount_below() {
	awk -v dir="$1/" 'index($2, dir) == 1 {print $2}' /proc/mounts | sort -r | xargs -r -n1 umount -l
}

# rootfs DIR debian|busybox prints the path of a root filesystem archive, which it builds once.
rootfs() {
	local archive=$1/images/$2.tar tree sources
	if [ ! -f "$archive" ]; then
		mkdir -p "$1/images"
		case $2 in
		debian)
			sources=/etc/apt/sources.list.d/debian.sources
			[ -f $sources ] || sources=/etc/apt/sources.list
			mmdebstrap --quiet --variant=minbase --format=tar \
				--include=procps,python3,python3-venv,git,less,curl,ca-certificates bookworm "$archive.part" $sources >&2
			;;
		busybox)
			tree=$(mktemp -d)
			mkdir -p "$tree"/{bin,etc,root,tmp,home,opt,var/tmp}
			cp "$(command -v busybox)" "$tree/bin/"
			busybox --list | grep -vx busybox | xargs -I{} ln -s busybox "$tree/bin/{}"
			echo 'root:x:0:0:root:/root:/bin/sh' >"$tree/etc/passwd"
			echo 'root:x:0:' >"$tree/etc/group"
			chmod -R go+rX "$tree"
			chmod 1777 "$tree/tmp" "$tree/var/tmp"
			tar -C "$tree" -cf "$archive.part" .
			rm -r "$tree"
			;;
		esac
		mv "$archive.part" "$archive"
	fi
	echo "$archive"
}

# image_archive ROOTFS NAME CONFIG_JSON prints an image of one layer, as `docker save` would.
image_archive() {
	local tree
	tree=$(mktemp -d)
	ln -s "$1" "$tree/layer.tar"
	jq -n --arg arch "$(dpkg --print-architecture)" --arg path "PATH=$IMAGE_PATH" --argjson config "$3" --arg sum "$(sha256sum <"$1" | cut -c-64)" \
		'{architecture: $arch, os: "linux", config: ({Env: [$path]} + $config), rootfs: {type: "layers", diff_ids: ["sha256:" + $sum]}}' >"$tree/config.json"
	jq -n --arg name "$2:latest" '[{Config: "config.json", RepoTags: [$name], Layers: ["layer.tar"]}]' >"$tree/manifest.json"
	tar -C "$tree" -ch manifest.json config.json layer.tar
	rm -r "$tree"
}
