#!/bin/bash
# Prints the directory that holds the guest's `kernel` and `disk`: Debian 13 with Pacemaker 3, containerd and both D-Bus programs.
# Unless they are in the user's cache already, it first builds them, which needs root. Nothing is booted here.
set -euo pipefail
cd "$(dirname "$0")"

fail() {
    echo "$1" >&2
    exit 1
}

[ "$(uname -m)" = x86_64 ] || fail "The guest runs this machine's tnr, so this machine must be an x86_64."
for program in qemu-system-x86_64 socat mmdebstrap mkfs.ext4; do
    PATH=$PATH:/usr/sbin command -v "$program" >/dev/null ||
        fail "$program is missing: apt-get install --no-install-recommends qemu-system-x86 socat mmdebstrap e2fsprogs"
done

cache=${XDG_CACHE_HOME:-$HOME/.cache}/two-node-remediation
image=$cache/guest-$(cat build.sh agent.sh agent.service | sha256sum | cut -c 1-12)

build() {
    tree=$image/tree
    mkdir "$image"
    # The kernel needs no initramfs for an NVMe disk, but its package insists on a tool that makes one.
    mmdebstrap --quiet --variant=apt \
        --include=linux-image-cloud-amd64,tiny-initramfs,systemd-sysv,libnss-systemd,dbus,dbus-broker,iproute2 \
        --include=ca-certificates,corosync,pacemaker,pacemaker-cli-utils,containerd,crun trixie "$tree"

    echo node-a >"$tree/etc/hostname"
    install -m 755 agent.sh "$tree/usr/local/sbin/agent"
    install -m 644 agent.service "$tree/etc/systemd/system/"
    systemctl --quiet --root="$tree" enable agent
    systemctl --quiet --root="$tree" disable corosync pacemaker dbus-broker containerd
    # These would only spend the time of an emulated CPU, or wait for udev, which is not installed.
    systemctl --quiet --root="$tree" mask getty.target serial-getty@ttyS0.service timers.target e2scrub_reap.service \
        ldconfig.service logd.service systemd-journal-catalog-update.service

    cp "$tree"/boot/vmlinuz-* "$image/kernel"
    mkfs.ext4 -q -d "$tree" "$image/disk" 4G
    rm -rf --one-file-system "$tree"
}

mkdir -p "$cache"
exec 9>"$cache/guest.lock"
flock 9
if [ ! -e "$image/complete" ]; then
    [ "$(id -u)" = 0 ] || fail "Building the guest's image needs root."
    echo "Building the guest's image in $image" >&2
    rm -rf --one-file-system "$cache"/guest-*
    build >&2
    touch "$image/complete"
fi
echo "$image"
