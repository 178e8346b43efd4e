#!/bin/sh
# The test itself. Only run.sh starts this, as process 1 of namespaces that end with it.
set -eu
[ $$ = 1 ] || { echo "start this through e2e/kubelet/run.sh" >&2 && exit 2; }
cd "$HOME"

# shellcheck source=e2e/kubelet/node.sh
. "$ROOT/e2e/kubelet/node.sh"
# shellcheck source=e2e/kubelet/site.sh
. "$ROOT/e2e/kubelet/site.sh"

say() { echo "$(date +%T) $*"; }

fail() {
    echo "FAILED: $*"
    tail -n 5 ./*.log | cut -c -300
    kubectl get pods,twonoderemediations,powerledgers -o wide --request-timeout=10s || true
    kubectl get events --request-timeout=10s || true
    kubectl logs -l app.kubernetes.io/name=two-node-remediation --tail=40 --request-timeout=10s || true
    exit 1
} >&2

# wait_for WHAT COMMAND...
wait_for() {
    what=$1 deadline=$(($(date +%s) + 120))
    shift
    until "$@" >last-try.log 2>&1; do
        [ "$(date +%s)" -lt $deadline ] || fail "waited two minutes for $what"
        sleep 1
    done
}

# prints EXPECTED COMMAND...
prints() {
    expected=$1
    shift
    actual=$("$@") || return
    [ "$actual" = "$expected" ] || { echo "$* printed '$actual', not '$expected'" && return 1; }
}

replica() { kubectl get pods --field-selector=spec.nodeName=node-a -o "jsonpath={.items[0].$1}"; }
taints_of_b() { kubectl get node node-b -o 'jsonpath={.spec.taints[*].key}'; }
scrape() { curl -s -o /dev/null -w '%{http_code}' --cacert ca.crt --oauth2-bearer "$1" https://127.0.0.1:8080/metrics; }
remediations() { kubectl get twonoderemediations -o 'jsonpath={.items[*].status.phase}'; }

isolate
build_pause_image
start_control_plane
start_kubelet
kubectl create namespace two-node-remediation >/dev/null
start_site
say 'node-a is Ready under a real kubelet'

# There is no pod network here, hence hostNetwork.
helm install two-node-remediation "$ROOT/deploy/chart" --namespace two-node-remediation \
    --set caBundle.configMap=company-ca,metrics.secure=true,metrics.certSecret=metrics-tls \
    --set hostNetwork=true,trigger.enabled=true,trigger.after=2s \
    --set template.spec.timeouts.boot=20s,template.spec.timeouts.stable=2s >helm.log 2>&1 || fail 'helm install'
wait_for 'a ready pod' prints true replica 'status.containerStatuses[0].ready'
pod=$(replica metadata.name)
say "$pod is Ready on the tainted control-plane node"

process=/proc/$(grep -lx tnr /proc/[0-9]*/comm | cut -d / -f 3)
prints 65532 stat -c %u "$process" || fail 'the user is wrong'
grep -q '^CapBnd:\s*0*$' "$process/status" || fail 'the container has capabilities'
grep -q '^[^ ]* / [^ ]* ro,' "$process/mounts" || fail 'the root is writable'
grep -q '^tmpfs /state ' "$process/mounts" || fail 'the state is not in memory'
say 'it runs as user 65532, with no capabilities and a read-only root'

# The pod has started without its certificate. The kubelet mounts it when the pod next changes.
certificate metrics 127.0.0.1
kubectl create secret tls metrics-tls --cert=metrics.crt --key=metrics.key >/dev/null
kubectl annotate pod "$pod" certificate=issued >/dev/null
wait_for 'a scrape with the right' prints 200 scrape "$token"
wait_for 'a scrape without the right' prints 403 scrape "$(kubectl create token default)"
say 'its metrics are served over TLS, and only with the right'

wait_for 'both BMCs to be probed' prints 2/2 kubectl get powerledger cluster -o 'jsonpath={.status.bmcsReady}'
kubectl exec "$pod" -- tnr check || fail 'tnr check in the pod'

report_b False first-boot
say 'node-b hangs'
wait_for 'the owed power-on to be saved' grep -rq node-b "$process/root/state"
wait_for 'the power cycle' prints Booting remediations
prints node.kubernetes.io/out-of-service taints_of_b || fail 'the workloads were not released'
report_b True second-boot
wait_for 'the remediation to be deleted' prints '' remediations
prints 'ForceOff On' resets || fail 'the BMC received other requests'
prints On power_of_b || fail 'node-b is not on'
prints '' taints_of_b || fail 'the taint stayed'
prints 0 replica 'status.containerStatuses[0].restartCount' || fail 'the container restarted'
kubectl logs "$pod"
say 'node-b was cycled once and has recovered'

# Process 1 of a container ignores SIGTERM unless it handles it, and would then last until the kill after 35 s.
helm uninstall two-node-remediation --namespace two-node-remediation >helm.log 2>&1 || fail 'helm uninstall'
kubectl wait --for=delete "pod/$pod" --timeout=30s >/dev/null || fail 'the pod did not stop on SIGTERM'
kubectl get powerledger cluster >/dev/null || fail 'the ledger went with the chart'
say 'uninstalled, and the ledger is kept: PASSED'
