# What `tnr collect --etcd-endpoint` needs besides rbac.yaml.
# Do not apply it on OpenShift, whose API servers find etcd by this ConfigMap.
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: tnr-collect-voters
  namespace: openshift-etcd
rules:
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [etcd-endpoints]
    verbs: [get, update]
  # RBAC cannot limit this verb to a name.
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: tnr-collect-voters
  namespace: openshift-etcd
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: tnr-collect-voters
subjects:
  - kind: ServiceAccount
    name: tnr-collect
    namespace: openshift-etcd
