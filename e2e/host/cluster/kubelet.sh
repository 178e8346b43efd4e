#!/bin/sh
# Starts containerd and a kubelet in the guest, with the images and the kubeconfig in /root. There is no pod network.
set -eu
cd /root
mkdir -p /etc/cni/net.d
echo '{"cniVersion": "0.3.1", "name": "none", "plugins": [{"type": "loopback"}]}' >/etc/cni/net.d/10.conflist
cat >/etc/containerd/config.toml <<'END'
version = 2
[plugins."io.containerd.grpc.v1.cri"]
  sandbox_image = "localhost/two-node-remediation:pause"
  disable_apparmor = true
[plugins."io.containerd.grpc.v1.cri".containerd.runtimes.runc]
  runtime_type = "io.containerd.runc.v2"
  options.BinaryName = "/usr/bin/crun"
END
cat >kubelet.yaml <<'END'
apiVersion: kubelet.config.k8s.io/v1beta1
kind: KubeletConfiguration
makeIPTablesUtilChains: false
resolvConf: ""
imageGCHighThresholdPercent: 100
evictionHard: {memory.available: 1Mi}
END
systemctl start containerd
for image in image-*.tar; do ctr -n k8s.io images import "$image"; done
systemd-run --unit kubelet /root/kubelet --config /root/kubelet.yaml --kubeconfig /root/admin.kubeconfig --node-ip 192.0.2.11
