# OpenShift with `platform: baremetal`. Install with openshift.enabled=true.
# It names the template that the chart installs. Without Helm, make that from template.yaml.
apiVersion: machine.openshift.io/v1beta1
kind: MachineHealthCheck
metadata:
  name: control-plane
  namespace: openshift-machine-api
spec:
  selector:
    matchLabels:
      machine.openshift.io/cluster-api-machine-role: master
  # One of two. 40% rounds down to none, and the default allows both.
  maxUnhealthy: 1
  # Off. Bare metal can take longer than the default 10m, and tnr holds a Machine that has no Node.
  nodeStartupTimeout: "0"
  unhealthyConditions:
    - {type: Ready, status: "False", timeout: 5m}
    - {type: Ready, status: Unknown, timeout: 5m}
  # Misspelt, this field is dropped, and the checker deletes the Machine instead.
  remediationTemplate:
    apiVersion: remediation.twonode.io/v1alpha1
    kind: TwoNodeRemediationTemplate
    name: power-cycle
    namespace: openshift-machine-api
