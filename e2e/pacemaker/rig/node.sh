#!/bin/bash
# Process 1 of a host, in namespaces of its own. Arguments: its name, its folder, the tnr binary.
# SIGUSR1 is the power button.
set -eu
[ $$ = 1 ] || { echo "node.sh runs only as process 1 of a rig's host" >&2; exit 1; }

if [ "$1" != --confined ]; then
  echo "$1" >/proc/sys/kernel/hostname
  # Pacemaker reboots its machine on some failures, so a host here gets no means to do that.
  mount --bind /proc/sys /proc/sys
  mount -o remount,bind,ro /proc/sys
  mount -t sysfs sysfs /sys
  mount -o remount,bind,ro /sys
  [ ! -e /proc/sysrq-trigger ] || mount --bind /dev/null /proc/sysrq-trigger

  touch "$2/run/tnr"
  mount --bind "$3" "$2/run/tnr"
  mount --bind "$2/../etc" /etc/corosync
  mount --bind "$2/corosync" /var/lib/corosync
  mount --bind "$2/pacemaker" /var/lib/pacemaker
  mount --bind "$2/log" /var/log/pacemaker
  mount -t tmpfs -o mode=1777 tmpfs /dev/shm
  mount --rbind "$2/run" /run
  mkdir /run/lock /run/resource-agents
  exec env -i PATH=/usr/sbin:/usr/bin:/sbin:/bin TZ=IST-5:30 \
    PCMK_fail_fast=no PCMK_logfacility=none PCMK_logfile=/var/log/pacemaker/pacemaker.log \
    REQUESTS_CA_BUNDLE=/etc/corosync/bmc.crt \
    setpriv --bounding-set=-sys_boot,-sys_module,-sys_time,-sys_rawio --inh-caps=-all \
    /bin/bash "$0" --confined
fi

# A namespace boots so fast that it would hide a second power cut.
sleep 3
while [ -e /run/hung ]; do sleep 0.2; done

# On a busy machine a starved corosync loses its token, and the host is fenced for nothing.
nice -n -10 corosync -f &
corosync=$!
until corosync-cmapctl -g totem.cluster_name >/dev/null 2>&1; do sleep 0.2; done
pacemakerd &
pacemaker=$!
# With the rights that the systemd unit gives it.
setpriv --reuid=nobody --regid=haclient --clear-groups \
  /run/tnr collect --interval 2s --kubeconfig /etc/corosync/kubeconfig &

shut_down() {
  kill "$pacemaker" && wait "$pacemaker"
  kill "$corosync" && wait "$corosync"
  exit
}
trap shut_down USR1
set +e
while :; do
  sleep 3600 &
  wait $!
done
