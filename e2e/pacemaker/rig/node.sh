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
  cat /proc/sys/kernel/random/uuid >"$2/run/boot-id"
  mount --bind "$2/run/boot-id" /proc/sys/kernel/random/boot_id
  mount -t sysfs sysfs /sys
  mount -o remount,bind,ro /sys
  [ ! -e /proc/sysrq-trigger ] || mount --bind /dev/null /proc/sysrq-trigger

  touch "$2/run/tnr"
  mount --bind "$3" "$2/run/tnr"
  mkdir "$2/run/disk"
  mount --bind "$2/disk" "$2/run/disk"
  mount -t tmpfs -o mode=755 tmpfs /usr/lib/ocf/resource.d
  for agent in etcd kubelet; do
    install -D "$(dirname "$0")/$agent-agent.sh" "/usr/lib/ocf/resource.d/rig/$agent"
  done
  mount --bind "$2/../etc" /etc/corosync
  mount --bind "$2/corosync" /var/lib/corosync
  mount --bind "$2/pacemaker" /var/lib/pacemaker
  mount --bind "$2/disk" /var/log/pacemaker
  mount -t tmpfs -o mode=1777 tmpfs /dev/shm
  mount --rbind "$2/run" /run
  mkdir /run/lock /run/resource-agents /run/tnr-run
  exec env -i PATH="$PATH" NODE_NAME="$1" TZ=IST-5:30 \
    PCMK_fail_fast=no PCMK_logfacility=none PCMK_logfile=/var/log/pacemaker/pacemaker.log \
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

# service SUBCOMMAND [WRAPPER...]: keeps it running, from when the rig has written its arguments.
service() {
  local subcommand=$1 arguments
  shift
  until [ -e "/etc/corosync/$subcommand.args" ]; do sleep 0.5; done
  mapfile -t arguments <"/etc/corosync/$subcommand.args"
  while :; do
    "$@" /run/tnr "$subcommand" "${arguments[@]}" >>"/run/disk/$subcommand.log" 2>&1 || sleep 2
  done
}
# The rights that the systemd units give.
unprivileged=(setpriv --reuid=nobody --regid=nogroup --groups=haclient --no-new-privs)
service collect "${unprivileged[@]}" &
service rescue "${unprivileged[@]}" &
service run &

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
