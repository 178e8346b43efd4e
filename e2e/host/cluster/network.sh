#!/bin/sh
# Puts the guest, and a network namespace for its peer, on QEMU's network.
set -eu
modprobe virtio_net
ip netns add peer
ip link set eth0 up
ip link add lan-a link eth0 type macvlan mode bridge
ip link add lan-b link eth0 netns peer type macvlan mode bridge
ip address add 192.0.2.11/24 dev lan-a
ip link set lan-a up
ip -n peer address add 192.0.2.12/24 dev lan-b
ip -n peer link set lan-b up
ip -n peer link set lo up
