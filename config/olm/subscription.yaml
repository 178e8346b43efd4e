# Installs the bundle from a catalog of yours. Apply rbac.yaml first; docs/install.md has the steps.
apiVersion: v1
kind: Namespace
metadata:
  name: two-node-remediation
---
apiVersion: operators.coreos.com/v1
kind: OperatorGroup
metadata:
  name: two-node-remediation
  namespace: two-node-remediation
spec:
  targetNamespaces: [two-node-remediation]
---
apiVersion: operators.coreos.com/v1alpha1
kind: Subscription
metadata:
  name: two-node-remediation
  namespace: two-node-remediation
spec:
  name: two-node-remediation
  channel: alpha
  source: my-catalog
  sourceNamespace: openshift-marketplace
  # An upgrade while a node is down may stop the only working replica.
  installPlanApproval: Manual
  config:
    env:
      # Remove this once you trust what the controller would do.
      - {name: TNR_DRY_RUN, value: "true"}
      # Only where there is no health checker, as on `platform: none`.
      - {name: TNR_TRIGGER_TEMPLATE, value: power-cycle}
