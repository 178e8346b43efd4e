# Shows each cluster with the label topology=two-node as NonCompliant unless its own tnr is ready. Not run on ACM.
#
# A paused site and one in a dry run are not ready. Keep these objects out of a cluster's own namespace, where ACM
# deletes a Policy.
apiVersion: policy.open-cluster-management.io/v1
kind: Policy
metadata:
  name: two-node-remediation-ready
  namespace: policies
spec:
  disabled: false
  remediationAction: inform
  policy-templates:
    - objectDefinition:
        apiVersion: policy.open-cluster-management.io/v1
        kind: ConfigurationPolicy
        metadata:
          name: two-node-remediation-ready
        spec:
          remediationAction: inform
          severity: high
          object-templates:
            - complianceType: musthave
              objectDefinition:
                apiVersion: remediation.twonode.io/v1alpha1
                kind: PowerLedger
                metadata:
                  name: cluster
                  namespace: two-node-remediation
                status:
                  readiness:
                    ready: true
            # Replicas that have crashed cannot correct the ledger.
            - complianceType: musthave
              objectDefinition:
                apiVersion: apps/v1
                kind: Deployment
                metadata:
                  name: two-node-remediation
                  namespace: two-node-remediation
                status:
                  availableReplicas: 2
---
apiVersion: cluster.open-cluster-management.io/v1beta2
kind: ManagedClusterSetBinding
metadata:
  name: global
  namespace: policies
spec:
  clusterSet: global
---
apiVersion: cluster.open-cluster-management.io/v1beta1
kind: Placement
metadata:
  name: two-node-sites
  namespace: policies
spec:
  predicates:
    - requiredClusterSelector:
        labelSelector:
          matchLabels:
            topology: two-node
  # Without these, a site that is down drops out of the Policy.
  tolerations:
    - {key: cluster.open-cluster-management.io/unreachable, operator: Exists}
    - {key: cluster.open-cluster-management.io/unavailable, operator: Exists}
---
apiVersion: policy.open-cluster-management.io/v1
kind: PlacementBinding
metadata:
  name: two-node-remediation-ready
  namespace: policies
placementRef:
  apiGroup: cluster.open-cluster-management.io
  kind: Placement
  name: two-node-sites
subjects:
  - apiGroup: policy.open-cluster-management.io
    kind: Policy
    name: two-node-remediation-ready
