#!/bin/sh
# Makes the guest node-a of a two-node cluster, and starts both nodes.
set -eu
cd "$(dirname "$0")"
install -m 644 corosync.conf /etc/corosync/
install -m 755 fence-agent.sh /usr/sbin/fence_redfish
install -D -m 755 service-agent.sh /usr/lib/ocf/resource.d/test/service
install -m 600 -o hacluster -g haclient cib.xml /var/lib/pacemaker/cib/
cp -a /var/lib/pacemaker /var/lib/pacemaker-of-peer
install -m 644 ./*.service /etc/systemd/system/
# The guest needs no generator, and they would slow down each reload of systemd.
rm /usr/lib/systemd/system-generators/*
# Unlike `enable`, this spares the slow update of their SysV scripts.
systemctl --no-reload add-wants multi-user.target network corosync pacemaker
systemctl start network
systemctl start pacemaker peer
