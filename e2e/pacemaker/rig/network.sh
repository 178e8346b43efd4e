#!/bin/sh
# Process 1 of a case: builds its network, which has no route out, and then runs the arguments.
set -eu
[ $$ = 1 ] || { echo "network.sh runs only as process 1 of a rig" >&2; exit 1; }

mount -t tmpfs tmpfs /run
ip link set lo up
ip link add switch address 02:77:00:00:00:01 type bridge
ip address add 10.77.0.1/24 dev switch
ip link set switch up
for host in node-a:11 node-b:12; do
  name=${host%:*}
  ip netns add "$name"
  ip link add "$name" master switch type veth peer name eth0 netns "$name"
  ip -n "$name" address add "10.77.0.${host#*:}/24" dev eth0
  ip -n "$name" link set eth0 up
  ip -n "$name" link set lo up
done

# Not exec: process 1 has to reap what a power cut leaves behind.
"$@"
