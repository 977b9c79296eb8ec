#!/usr/bin/env bash
# A virtual machine with systemd, cgroup v2 and Debian 12's kernel, for the native backend. Needs root on amd64.
#
#   vm.sh build DIR   build the disk image, unless DIR has a current one
#   vm.sh up DIR      build, boot, and print the variables that point at the machine
#   vm.sh down DIR    power it off and discard its changes; the image stays
#
# The machine is emulated, so it needs no KVM. Its only connection is a forwarded SSH port on loopback.
set -euo pipefail
# shellcheck source=testbed/lib.sh
. "$(dirname "$0")/lib.sh"

D=$(realpath -m "$2")/vm
packages=systemd,systemd-sysv,dbus-user-session,libpam-systemd,openssh-server,uidmap,kmod,iproute2
packages+=,procps,python3,python3-venv,git,less,curl,ca-certificates

# install_kernel ROOT unpacks the cloud kernel, which boots from NVMe with no initrd.
install_kernel() {
	local package download_dir=$D/kernel
	package=$(apt-cache depends linux-image-cloud-amd64 | awk '$1 == "Depends:" {print $2; exit}')
	mkdir -p "$download_dir"
	(cd "$download_dir" && apt-get download -qq -o APT::Sandbox::User=root "$package" && dpkg-deb --extract ./*.deb .)
	mv "$download_dir"/boot/vmlinuz-* "$D/vmlinuz"
	mv "$download_dir/lib/modules" "$1/usr/lib/modules"
	chroot "$1" depmod "${package#linux-image-}"
	rm -r "$download_dir"
}

# configure_root ROOT adds the network, the user `tester` and the SSH key.
configure_root() {
	local root=$1 home
	echo vm >"$root/etc/hostname"
	echo '127.0.0.1 localhost vm' >"$root/etc/hosts"
	: >"$root/etc/resolv.conf"
	# The image has no udev, which takes long to start under emulation.
	cat >"$root/etc/systemd/system/network.service" <<-END
		[Service]
		Type=oneshot
		ExecStart=/bin/sh -ec 'modprobe -a virtio_pci virtio_net; ip address add 10.0.2.15/24 dev eth0; ip link set eth0 up'
		[Install]
		WantedBy=multi-user.target
	END
	systemctl --quiet --root "$root" enable network.service
	systemctl --quiet --root "$root" mask serial-getty@ttyS0.service getty.target timers.target
	chroot "$root" useradd --create-home --shell /bin/bash tester
	rm -f "$D/key"
	ssh-keygen -q -t ed25519 -N '' -f "$D/key"
	for home in root home/tester; do install -D -m 644 "$D/key.pub" "$root/$home/.ssh/authorized_keys"; done
	echo "vm $(cat "$root/etc/ssh/ssh_host_ed25519_key.pub")" >"$D/known_hosts"
}

build_image() {
	local stamp sources=/etc/apt/sources.list.d/debian.sources
	stamp=$({ echo "$packages"; declare -f install_kernel configure_root; } | sha256sum)
	[ "$(cat "$D/stamp" 2>/dev/null)" != "$stamp" ] || return 0
	[ -f $sources ] || sources=/etc/apt/sources.list
	unmount_below "$D"
	rm -rf --one-file-system "$D"
	mkdir -p "$D"
	mmdebstrap --quiet --variant=minbase --include="$packages" bookworm "$D/root" $sources
	install_kernel "$D/root"
	configure_root "$D/root"
	mke2fs -q -t ext4 -d "$D/root" "$D/root.img" 4G
	rm -rf --one-file-system "$D/root"
	echo "$stamp" >"$D/stamp"
}

boot() {
	local port
	port=$(free_port)
	cat >"$D/ssh_config" <<-END
		Host vm
		HostName 127.0.0.1
		Port $port
		HostKeyAlias vm
		UserKnownHostsFile $D/known_hosts
		IdentityFile $D/key
		IdentitiesOnly yes
		BatchMode yes
		KexAlgorithms curve25519-sha256
		ConnectTimeout 60
	END
	: >"$D/qemu.log"
	TMPDIR=$D spawn "$D/qemu" qemu-system-x86_64 -accel tcg -smp 1 -m 2048 -nodefaults -display none -serial stdio -no-reboot \
		-kernel "$D/vmlinuz" -append 'root=/dev/nvme0n1 rootwait rw console=ttyS0 quiet mitigations=off panic=-1' \
		-drive "file=$D/root.img,format=raw,if=none,id=root,snapshot=on" -device nvme,drive=root,serial=root \
		-netdev "user,id=net,restrict=on,hostfwd=tcp:127.0.0.1:$port-:22" -device virtio-net-pci,netdev=net,romfile=
	wait_until 600 "the machine (see $D/qemu.log)" ssh -F "$D/ssh_config" -o ConnectTimeout=10 tester@vm true
}

case $1 in
build) build_image >&2 ;;
up)
	if ! is_alive "$D/qemu"; then
		build_image >&2
		boot
	fi
	echo "export BERTH_TEST_VM=$D/ssh_config"
	;;
down) stop_daemon "$D/qemu" ;;
*) die "usage: $0 build|up|down DIR" ;;
esac
