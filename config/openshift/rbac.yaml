# Generated from deploy/chart by deploy/generate.sh. Do not edit.
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: two-node-remediation-watch
  namespace: "openshift-machine-api"
  labels:
    app.kubernetes.io/name: two-node-remediation
rules:
  - apiGroups: [remediation.twonode.io]
    resources: [twonoderemediations]
    verbs: [get, list, watch, patch, delete]
  - apiGroups: [remediation.twonode.io]
    resources: [twonoderemediations/status]
    verbs: [patch]
  - apiGroups: [remediation.twonode.io]
    resources: [twonoderemediationtemplates]
    verbs: [get, list]
  - apiGroups: [remediation.twonode.io]
    resources: [powerledgers]
    verbs: [list, watch]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: two-node-remediation-etcd
  namespace: "openshift-etcd"
  labels:
    app.kubernetes.io/name: two-node-remediation
rules:
  - apiGroups: [""]
    resources: [events]
    verbs: [list]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [etcd-endpoints]
    verbs: [get]
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: ["fencing-credentials-master-0","fencing-credentials-master-1"]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: two-node-remediation-machine-api
  namespace: "openshift-machine-api"
  labels:
    app.kubernetes.io/name: two-node-remediation
rules:
  - apiGroups: [machine.openshift.io]
    resources: [machines]
    verbs: [get]
  - apiGroups: [machine.openshift.io]
    resources: [machinehealthchecks]
    verbs: [list]
  - apiGroups: [metal3.io]
    resources: [baremetalhosts]
    verbs: [get, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: two-node-remediation-watch
  namespace: "openshift-machine-api"
  labels:
    app.kubernetes.io/name: two-node-remediation
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: two-node-remediation-watch
subjects:
  - kind: ServiceAccount
    name: two-node-remediation
    namespace: "two-node-remediation"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: two-node-remediation-etcd
  namespace: "openshift-etcd"
  labels:
    app.kubernetes.io/name: two-node-remediation
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: two-node-remediation-etcd
subjects:
  - kind: ServiceAccount
    name: two-node-remediation
    namespace: "two-node-remediation"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: two-node-remediation-machine-api
  namespace: "openshift-machine-api"
  labels:
    app.kubernetes.io/name: two-node-remediation
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: two-node-remediation-machine-api
subjects:
  - kind: ServiceAccount
    name: two-node-remediation
    namespace: "two-node-remediation"
