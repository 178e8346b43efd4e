# Cluster API v1beta1, in the management cluster. Install with clusterAPI.namespaces={sites}.
# It names the template that the chart installs. Without Helm, make that from template.yaml.
apiVersion: cluster.x-k8s.io/v1beta1
kind: MachineHealthCheck
metadata:
  name: site-1-control-plane
  namespace: sites
spec:
  clusterName: site-1
  selector:
    matchLabels:
      cluster.x-k8s.io/control-plane: ""
  # One of two. The default allows both.
  maxUnhealthy: 1
  # Off. Bare metal can take longer than the default 10m, and tnr holds a Machine that has no Node.
  nodeStartupTimeout: 0s
  unhealthyConditions:
    - {type: Ready, status: "False", timeout: 5m}
    - {type: Ready, status: Unknown, timeout: 5m}
  # Misspelt, this field is dropped, and the Machine is replaced instead.
  remediationTemplate:
    apiVersion: remediation.twonode.io/v1alpha1
    kind: TwoNodeRemediationTemplate
    name: power-cycle
    namespace: sites
