#!/bin/sh
# Runs an image as the chart's pod under a real kubelet, through one remediation.
# Usage, as root: run.sh ARCHIVE. That is a docker-archive of the image under the chart's default name.
#
# A kubelet writes global sysctls, so everything runs in throw-away namespaces with no route out.
set -eu
root=$(cd "$(dirname "$0")/../.." && pwd)

fail() {
    echo "test-kubelet: $*" >&2
    exit 1
}

[ "$(id -u)" = 0 ] || fail "needs root, to make namespaces"
[ -f "${1-}" ] || fail "usage: run.sh ARCHIVE; make test-image builds one"
archive=$(realpath "$1")
for program in buildah containerd ctr crun busybox ip openssl curl unshare setpriv; do
    command -v $program >/dev/null ||
        fail "$program is missing: apt-get install buildah containerd crun busybox-static iproute2 openssl curl"
done
tools=$("$root/e2e/harness/install-tools.sh")
PATH=$tools:$PATH:/usr/sbin:/sbin
for program in kubelet kube-scheduler; do
    command -v $program >/dev/null || fail "$program is missing: put it on PATH, from the Kubernetes release in $tools"
done
sushy=$("$root/e2e/real/redfish/install-sushy-tools.sh")

state=$(mktemp -d "${TMPDIR:-/tmp}/tnr-kubelet.XXXXXX")
trap 'rm -rf "$state"' EXIT
trap 'exit 130' INT TERM
ln -s "$archive" "$state/two-node-remediation.tar"

host_settings() {
    (cd /proc/sys && cat vm/overcommit_memory vm/panic_on_oom kernel/panic kernel/panic_on_oops)
}
before=$(host_settings)
status=0
env -i PATH="$PATH" HOME="$state" ROOT="$root" SUSHY="${sushy%/*}" \
    timeout --foreground -s KILL 600 unshare --net --mount --pid --uts --ipc --fork --kill-child --mount-proc \
    setpriv --bounding-set=-sys_boot,-sys_module,-sys_time,-sys_rawio "$root/e2e/kubelet/scenario.sh" || status=$?
[ "$(host_settings)" = "$before" ] || fail "the host's sysctls changed"
exit $status
