# shellcheck shell=sh
# One real node, node-a: its namespaces, images, control plane and kubelet. Files go in the current directory.

# The `kubernetes` Service's own address, so that in-cluster credentials work with no kube-proxy.
api=10.96.0.1
node_ip=10.77.1.11

# background NAME COMMAND...
background() {
    name=$1
    shift
    "$@" >"$name.log" 2>&1 &
}

# Keeps the kubelet and the runtime away from the host's cgroups, sysctls and state directories.
isolate() {
    hostname node-a
    ip link set lo up
    ip link add eth0 type veth peer name peer0
    ip addr add $node_ip/24 dev eth0
    ip addr add $api/32 dev eth0
    ip link set eth0 up
    ip link set peer0 up

    # crun refuses a hybrid hierarchy.
    ! mountpoint -q /sys/fs/cgroup/unified || umount /sys/fs/cgroup/unified
    cgroups=$(awk '$3 ~ /^cgroup/ { print $2 }' /proc/mounts)
    for path in $cgroups /sys; do mount -o remount,bind,ro "$path"; done
    mount --bind /proc/sys /proc/sys
    mount -o remount,bind,ro /proc/sys
    [ ! -e /proc/sysrq-trigger ] || mount --bind /dev/null /proc/sysrq-trigger
    # The kubelet insists on these values, so it reads them from stand-in files.
    for setting in vm/overcommit_memory=1 vm/panic_on_oom=0 kernel/panic=10 kernel/panic_on_oops=1 \
        kernel/keys/root_maxkeys=1000000 kernel/keys/root_maxbytes=25000000; do
        file=sysctl-$(basename "${setting%=*}")
        echo "${setting#*=}" >"$file"
        mount --bind "$file" "/proc/sys/${setting%=*}"
    done
    for path in /run /var/lib /var/log /var/tmp; do
        case $PWD/ in "$path"/*) ;; *) mount -t tmpfs tmpfs $path ;; esac
    done
    mount --make-rshared /
}

# Leaves the image that holds a pod's namespaces in pause.tar.
build_pause_image() {
    mkdir pause
    cp "$(command -v busybox)" pause/
    printf 'FROM scratch\nCOPY busybox /\nUSER 65532\nENTRYPOINT ["/busybox", "sleep", "86400"]\n' >pause/Containerfile
    buildah --storage-driver vfs build --quiet --pull-never --isolation chroot --tag localhost/pause:test pause >/dev/null
    buildah --storage-driver vfs push --quiet localhost/pause:test "docker-archive:$PWD/pause.tar:localhost/pause:test"
}

# certificate NAME ADDRESS
certificate() {
    new='openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -days 1'
    [ -e ca.crt ] || $new -subj /CN=test-ca -keyout ca.key -out ca.crt 2>>openssl.log
    $new -subj "/CN=$1" -CA ca.crt -CAkey ca.key -keyout "$1.key" -out "$1.crt" \
        -addext basicConstraints=critical,CA:FALSE -addext "subjectAltName=IP:$2" 2>>openssl.log
}

start_control_plane() {
    certificate api $api
    openssl ecparam -name prime256v1 -genkey -noout -out accounts.key
    token=$(openssl rand -hex 16)
    echo "$token,admin,admin,system:masters" >tokens.csv
    export KUBECONFIG="$PWD/kubeconfig"
    cat >"$KUBECONFIG" <<EOF
apiVersion: v1
kind: Config
current-context: test
clusters: [{name: test, cluster: {server: "https://$api", certificate-authority: $PWD/ca.crt}}]
users: [{name: test, user: {token: "$token"}}]
contexts: [{name: test, context: {cluster: test, user: test, namespace: two-node-remediation}}]
EOF
    background etcd etcd --data-dir etcd --unsafe-no-fsync
    wait_for etcd curl -fs http://127.0.0.1:2379/health
    background kube-apiserver kube-apiserver --etcd-servers=http://127.0.0.1:2379 --feature-gates=WatchList=false \
        --bind-address=$api --advertise-address=$api --secure-port=443 --endpoint-reconciler-type=none \
        --service-cluster-ip-range=10.96.0.0/24 --tls-cert-file=api.crt --tls-private-key-file=api.key \
        --token-auth-file=tokens.csv --authorization-mode=RBAC --service-account-issuer=https://localhost \
        --service-account-key-file=accounts.key --service-account-signing-key-file=accounts.key \
        --kubelet-preferred-address-types=InternalIP --disable-admission-plugins=TaintNodesByCondition
    wait_for kube-apiserver kubectl get --raw /readyz
    background kube-controller-manager kube-controller-manager --kubeconfig="$KUBECONFIG" --leader-elect=false \
        --secure-port=0 --root-ca-file=ca.crt --flex-volume-plugin-dir="$PWD/flex" \
        --controllers=garbagecollector,serviceaccount,root-ca-cert-publisher,deployment,replicaset
    background kube-scheduler kube-scheduler --kubeconfig="$KUBECONFIG" --leader-elect=false --secure-port=0
}

# No cgroups are made, so resource limits are not enforced.
start_kubelet() {
    printf '#!/bin/sh\nexec %s --cgroup-manager=disabled "$@"\n' "$(command -v crun)" >crun-without-cgroups
    chmod +x crun-without-cgroups
    mkdir cni
    echo '{"cniVersion": "0.3.1", "name": "none", "plugins": [{"type": "loopback"}]}' >cni/10.conflist
    cat >containerd.toml <<EOF
version = 2
root = "$PWD/containerd"
disabled_plugins = ["io.containerd.internal.v1.opt", "io.containerd.snapshotter.v1.aufs"]
[plugins."io.containerd.grpc.v1.cri"]
  sandbox_image = "localhost/pause:test"
  disable_cgroup = true
  disable_apparmor = true
  restrict_oom_score_adj = true
  cni.conf_dir = "$PWD/cni"
[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
  runtime_type = "io.containerd.runc.v2"
  options.BinaryName = "$PWD/crun-without-cgroups"
EOF
    # Anonymous access is acceptable only because this network namespace has no route out.
    cat >kubelet.yaml <<EOF
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
address: $node_ip
cgroupsPerQOS: false
enforceNodeAllocatable: []
failSwapOn: false
protectKernelDefaults: true
oomScoreAdj: 0
makeIPTablesUtilChains: false
resolvConf: ""
volumePluginDir: $PWD/flex
imageGCHighThresholdPercent: 100
evictionHard: {memory.available: 1Mi}
authentication: {anonymous: {enabled: true}, webhook: {enabled: false}}
authorization: {mode: AlwaysAllow}
containerRuntimeEndpoint: unix:///run/containerd/containerd.sock
registerWithTaints: [{key: node-role.kubernetes.io/control-plane, effect: NoSchedule}]
EOF
    background containerd containerd --config containerd.toml
    wait_for containerd test -S /run/containerd/containerd.sock
    for image in pause two-node-remediation; do ctr -n k8s.io images import $image.tar >/dev/null; done
    background kubelet kubelet --config kubelet.yaml --kubeconfig "$KUBECONFIG" --node-ip $node_ip --root-dir "$PWD/kubelet"
    wait_for 'node-a to be Ready' kubectl wait --for=condition=Ready --timeout=0 node/node-a
    kubectl label node node-a node-role.kubernetes.io/control-plane= >/dev/null
}
