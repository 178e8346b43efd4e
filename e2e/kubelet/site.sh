# shellcheck shell=sh
# What is not real: node-b, whose kubelet and Pacemaker state this file reports, and both BMCs, played by sushy-tools.

uuid_b=5f0c2b1e-7a41-4c6d-9e38-2d8b6a4f1c07

start_bmcs() {
    certificate bmc 127.0.0.1
    "$SUSHY/python" -c 'import bcrypt; print("tnr:" + bcrypt.hashpw(b"secret", bcrypt.gensalt(4)).decode())' >htpasswd
    uuid_a=$(kubectl get node node-a -o 'jsonpath={.status.nodeInfo.systemUUID}' | tr -d -)
    uuid_a=$(echo "${uuid_a:-0b7d4e92c3a1486f8d25e6f1a9c30b54}" | sed -E 's/(.{8})(.{4})(.{4})(.{4})/\1-\2-\3-\4-/')
    cat >sushy.conf <<EOF
import types
from sushy_tools.emulator.resources.systems import fakedriver
fakedriver.random = types.SimpleNamespace(randint=lambda low, high: 4)  # Seconds that a change takes.
SUSHY_EMULATOR_LISTEN_IP = '127.0.0.1'
SUSHY_EMULATOR_LISTEN_PORT = 8443
SUSHY_EMULATOR_SSL_CERT = '$PWD/bmc.crt'
SUSHY_EMULATOR_SSL_KEY = '$PWD/bmc.key'
SUSHY_EMULATOR_AUTH_FILE = '$PWD/htpasswd'
SUSHY_EMULATOR_STATE_DIR = '$PWD/sushy'
SUSHY_EMULATOR_FAKE_SYSTEMS = [
    {'uuid': uuid, 'name': uuid, 'power_state': 'On', 'nics': []} for uuid in ('$uuid_a', '$uuid_b')]
EOF
    background bmc "$SUSHY/sushy-emulator" --fake --debug --config "$PWD/sushy.conf"
    wait_for sushy-tools curl -fs --cacert ca.crt https://127.0.0.1:8443/redfish/v1/
    kubectl create configmap company-ca --from-file=ca.crt >/dev/null
    for host in "node-a=$uuid_a" "node-b=$uuid_b"; do
        kubectl create secret generic "fencing-credentials-${host%=*}" \
            --from-literal="address=redfish+https://127.0.0.1:8443/redfish/v1/Systems/${host#*=}" \
            --from-literal=username=tnr --from-literal=password=secret >/dev/null
    done
}

# The reset types that the BMCs obeyed, in order. On and ForceOn are repeated until one shows, so a run of them is one.
resets() {
    sed -n 's/.*power state set to "\(.*\)".*/\1/p' bmc.log | xargs | sed -E 's/( On| ForceOn)+/ On/g'
}

power_of_b() {
    curl -fs --cacert ca.crt --user tnr:secret "https://127.0.0.1:8443/redfish/v1/Systems/$uuid_b" |
        sed -n 's/.*"PowerState": *"\([A-Za-z]*\)".*/\1/p'
}

now() { date -u +%Y-%m-%dT%H:%M:%SZ; }

# conditions STATUS TYPE...
conditions() {
    status=$1
    shift
    for type; do printf '{type: %s, status: "%s"},' "$type" "$status"; done
}

# member NAME ADDRESS ONLINE
member() {
    resource="$(conditions "$3" Healthy Managed Enabled Operational Active Started Schedulable) $(conditions True InService)"
    cat <<EOF
  - nodeName: $1
    addresses: [{type: InternalIP, address: $2}]
    conditions: [$(conditions "$3" Healthy Online) $(conditions True InService Active Ready Clean Member FencingAvailable)]
    resources: [{name: Kubelet, conditions: [$resource]}, {name: Etcd, conditions: [$resource]}]
EOF
}

publish_samples() {
    while sleep 2; do
        cat >sample.yaml <<EOF
status:
  lastUpdated: "$(now)"
  conditions: [$(conditions True InService NodeCountAsExpected)]
  nodes:
$(member node-a 10.77.1.11 True)
$(member node-b 10.77.1.12 "$(cat b-is-up)")
EOF
        kubectl patch pacemakercluster cluster --subresource=status --type=merge --patch-file=sample.yaml || true
    done
}

# report_b True|False BOOT_ID
report_b() {
    echo "$1" >b-is-up.new && mv b-is-up.new b-is-up
    kubectl patch node node-b --subresource=status --type=merge --patch "status: {
        nodeInfo: {systemUUID: $uuid_b, bootID: $2},
        conditions: [{type: Ready, status: '$1', lastTransitionTime: '$(now)'}]}" >/dev/null
}

start_site() {
    kubectl apply -f "$ROOT/src/pacemaker/crd.yaml" >/dev/null
    wait_for 'the PacemakerCluster CRD' kubectl get pacemakerclusters
    kubectl create -f - >/dev/null <<EOF
---
{apiVersion: etcd.openshift.io/v1, kind: PacemakerCluster, metadata: {name: cluster}}
EOF
    kubectl create -f - >/dev/null <<EOF
---
{apiVersion: v1, kind: Node, metadata: {name: node-b, labels: {node-role.kubernetes.io/control-plane: ""}}}
EOF
    report_b True first-boot
    background pacemaker publish_samples
    start_bmcs
}
