# Cluster API v1beta2, in the management cluster. Install with clusterAPI.namespaces={sites}.
# It names the template that the chart installs. Without Helm, make that from template.yaml.
apiVersion: cluster.x-k8s.io/v1beta2
kind: MachineHealthCheck
metadata:
  name: site-1-control-plane
  namespace: sites
spec:
  clusterName: site-1
  selector:
    matchLabels:
      cluster.x-k8s.io/control-plane: ""
  checks:
    # Off. Bare metal can take longer than the default 10m, and tnr holds a Machine that has no Node.
    nodeStartupTimeoutSeconds: 0
    unhealthyNodeConditions:
      - {type: Ready, status: "False", timeoutSeconds: 300}
      - {type: Ready, status: Unknown, timeoutSeconds: 300}
  remediation:
    # One of two. The default allows both.
    triggerIf:
      unhealthyLessThanOrEqualTo: 1
    # Misspelt, this field is dropped, and the Machine is replaced instead.
    templateRef:
      apiVersion: remediation.twonode.io/v1alpha1
      kind: TwoNodeRemediationTemplate
      name: power-cycle
