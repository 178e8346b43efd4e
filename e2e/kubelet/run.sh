#!/bin/sh
# Builds the image around a local binary, and runs the chart's pod under a real kubelet through one remediation.
# Usage, as root: [TNR_BINARY=target/debug/tnr] e2e/kubelet/run.sh
#
# A kubelet writes global sysctls, so everything runs in throw-away namespaces with no route out.
set -eu
root=$(cd "$(dirname "$0")/../.." && pwd)

fail() {
    echo "test-kubelet: $*" >&2
    exit 1
}

[ "$(id -u)" = 0 ] || fail "needs root, to make namespaces"
binary=${TNR_BINARY:-$root/target/debug/tnr}
[ -x "$binary" ] || fail "$binary is missing: cargo build"
for program in buildah containerd ctr crun busybox ip openssl curl unshare setpriv; do
    command -v $program >/dev/null ||
        fail "$program is missing: apt-get install buildah containerd crun busybox-static iproute2 openssl curl"
done
tools=$("$root/e2e/harness/install-tools.sh")
PATH=$tools:$PATH:/usr/sbin:/sbin
for program in kubelet kube-scheduler; do
    command -v $program >/dev/null || fail "$program is missing: put it on PATH, from the Kubernetes release in $tools"
done
sushy=$("$root/e2e/redfish/install-sushy-tools.sh")

state=$(mktemp -d "${TMPDIR:-/tmp}/tnr-kubelet.XXXXXX")
trap 'rm -rf "$state"' EXIT
trap 'exit 130' INT TERM
"$root/deploy/rootfs.sh" "$binary" "$state/image/rootfs"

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
