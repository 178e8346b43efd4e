# For other distributions only: on OpenShift, NodeHealthCheck refuses the two-node topology.
# It names the template that the chart installs. Without Helm, make that from template.yaml.
apiVersion: remediation.medik8s.io/v1alpha1
kind: NodeHealthCheck
metadata:
  name: control-plane
spec:
  selector:
    matchExpressions:
      - {key: node-role.kubernetes.io/control-plane, operator: Exists}
  # One of two. The usual 51% rounds up to two, which means never.
  minHealthy: 1
  unhealthyConditions:
    - {type: Ready, status: "False", duration: 5m}
    - {type: Ready, status: Unknown, duration: 5m}
  # One step, for the sake of its timeout. With spec.remediationTemplate instead, NodeHealthCheck
  # stops the remediation after 30 minutes, which is time for one attempt.
  escalatingRemediations:
    - order: 0
      # The default attempts can take 2h20m, and time on hold counts too. The timeout also ends KeepTrying.
      timeout: 6h
      remediationTemplate:
        apiVersion: remediation.twonode.io/v1alpha1
        kind: TwoNodeRemediationTemplate
        name: power-cycle
        namespace: two-node-remediation
