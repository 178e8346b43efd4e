# The account of a `tnr collect` that was set up without the chart's hosts.enabled.
# Off OpenShift, first run `kubectl create namespace openshift-etcd`.
# That namespace is not in this file because `kubectl delete -f` would then take OpenShift's etcd with it.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: tnr-collect
  namespace: openshift-etcd
---
# The collector runs outside any pod, so it needs a token that does not expire.
apiVersion: v1
kind: Secret
type: kubernetes.io/service-account-token
metadata:
  name: tnr-collect-token
  namespace: openshift-etcd
  annotations:
    kubernetes.io/service-account.name: tnr-collect
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: tnr-collect
rules:
  - apiGroups: [etcd.openshift.io]
    resources: [pacemakerclusters]
    verbs: [get, create]
  - apiGroups: [etcd.openshift.io]
    resources: [pacemakerclusters/status]
    verbs: [update]
  # For addresses that corosync.conf does not give.
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: tnr-collect
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: tnr-collect
subjects:
  - kind: ServiceAccount
    name: tnr-collect
    namespace: openshift-etcd
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: tnr-collect
  namespace: openshift-etcd
rules:
  - apiGroups: [""]
    resources: [events]
    verbs: [get, create, patch]
  # To stand down where OpenShift collects.
  - apiGroups: [batch]
    resources: [cronjobs]
    resourceNames: [pacemaker-status-collector]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: tnr-collect
  namespace: openshift-etcd
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: tnr-collect
subjects:
  - kind: ServiceAccount
    name: tnr-collect
    namespace: openshift-etcd
