{{/* Every right that the hosts' services and their installer have. hosts.yaml says where each set is granted. */}}

{{/* RBAC cannot name these Leases, since the chart does not know the nodes. */}}
{{- define "tnr.rules.collect-lease" }}
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [get, create, patch]
{{- end }}

{{- define "tnr.rules.rescue" }}
{{- include "tnr.rules.collect-lease" . }}
- apiGroups: [remediation.twonode.io]
  resources: [powerledgers]
  resourceNames: [cluster]
  verbs: [get]
{{- end }}

{{- define "tnr.rules.rescue-nodes" }}
- apiGroups: [""]
  resources: [nodes]
  verbs: [get]
{{- end }}

{{- define "tnr.rules.rescue-events" }}
- apiGroups: [""]
  resources: [events]
  verbs: [create]
{{- end }}

{{- define "tnr.rules.collect" }}
{{- include "tnr.rules.rescue-nodes" . }}
- apiGroups: [etcd.openshift.io]
  resources: [pacemakerclusters]
  verbs: [get, create]
- apiGroups: [etcd.openshift.io]
  resources: [pacemakerclusters/status]
  verbs: [update]
{{- end }}

{{- define "tnr.rules.collect-events" }}
{{- include "tnr.rules.installer-cronjob" . }}
- apiGroups: [""]
  resources: [events]
  verbs: [get, create, patch]
{{- end }}

{{/* Never on OpenShift, whose API servers find etcd by this ConfigMap. RBAC cannot limit `create` to a name. */}}
{{- define "tnr.rules.collect-voters" }}
- apiGroups: [""]
  resources: [configmaps]
  resourceNames: [etcd-endpoints]
  verbs: [get, update]
- apiGroups: [""]
  resources: [configmaps]
  verbs: [create]
{{- end }}

{{/* The installer hands each service its token, and deletes the Lease of one that it removes. */}}
{{- define "tnr.rules.installer" }}
{{- $name := include "tnr.fixedName" . }}
{{- include "tnr.rules.secrets" (list (print $name "-rescue-token") (print $name "-collect-token")) }}
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [delete]
{{- if include "tnr.isOpenShift" . }}
- apiGroups: [security.openshift.io]
  resources: [securitycontextconstraints]
  resourceNames: [privileged]
  verbs: [use]
{{- end }}
{{- end }}

{{/* These two show whether something else publishes Pacemaker's state. */}}
{{- define "tnr.rules.installer-sample" }}
- apiGroups: [etcd.openshift.io]
  resources: [pacemakerclusters]
  verbs: [get]
{{- end }}

{{- define "tnr.rules.installer-cronjob" }}
- apiGroups: [batch]
  resources: [cronjobs]
  resourceNames: [pacemaker-status-collector]
  verbs: [get]
{{- end }}
