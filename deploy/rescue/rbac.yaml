# The account of `tnr rescue --kubeconfig`, in the controller's namespace.
# The chart's hosts.enabled makes one of its own, so this is only for a service that was set up without it.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: tnr-rescue
  namespace: two-node-remediation
---
# The service runs outside any pod, so it needs a token that does not expire.
apiVersion: v1
kind: Secret
type: kubernetes.io/service-account-token
metadata:
  name: tnr-rescue-token
  namespace: two-node-remediation
  annotations:
    kubernetes.io/service-account.name: tnr-rescue
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: tnr-rescue
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: tnr-rescue
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: tnr-rescue}
subjects:
  - {kind: ServiceAccount, name: tnr-rescue, namespace: two-node-remediation}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: tnr-rescue
  namespace: two-node-remediation
rules:
  - apiGroups: [remediation.twonode.io]
    resources: [powerledgers]
    resourceNames: [cluster]
    verbs: [get]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, create, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: tnr-rescue
  namespace: two-node-remediation
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: tnr-rescue}
subjects:
  - {kind: ServiceAccount, name: tnr-rescue, namespace: two-node-remediation}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: tnr-rescue
  namespace: default
rules:
  - apiGroups: [""]
    resources: [events]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: tnr-rescue
  namespace: default
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: tnr-rescue}
subjects:
  - {kind: ServiceAccount, name: tnr-rescue, namespace: two-node-remediation}
