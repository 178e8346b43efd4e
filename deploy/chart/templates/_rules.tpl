{{/* Every right that the controller has. rbac.yaml says where each set is granted. */}}

{{- define "tnr.rules.cluster" }}
- apiGroups: [""]
  resources: [nodes]
  verbs: [get, list, watch, patch]
- apiGroups: [etcd.openshift.io]
  resources: [pacemakerclusters]
  verbs: [get, list, watch]
- apiGroups: [remediation.medik8s.io]
  resources: [nodehealthchecks]
  verbs: [list]
{{- if not .Values.openshift.enabled }}
{{- /*
Off OpenShift the namespace openshift-etcd may not exist yet, so it cannot hold a Role. Creating it here
would let `kubectl delete -f` remove the real one from an OpenShift cluster.
*/}}
{{- include "tnr.rules.evidence" . }}
{{- end }}
{{- end }}

{{/* Pacemaker's fence Events and the list of etcd voters. */}}
{{- define "tnr.rules.evidence" }}
- apiGroups: [""]
  resources: [events]
  verbs: [list]
- apiGroups: [""]
  resources: [configmaps]
  resourceNames: [etcd-endpoints]
  verbs: [get]
{{- end }}

{{/* Asking who a scraper is, and whether it may read the metrics. */}}
{{- define "tnr.rules.metrics-auth" }}
- apiGroups: [authentication.k8s.io]
  resources: [tokenreviews]
  verbs: [create]
- apiGroups: [authorization.k8s.io]
  resources: [subjectaccessreviews]
  verbs: [create]
{{- end }}

{{- define "tnr.rules.watch" }}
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
{{- include "tnr.rules.events" . }}
{{- end }}

{{/* Also granted in the namespace default, which has the Events of Nodes. */}}
{{- define "tnr.rules.events" }}
- apiGroups: [events.k8s.io]
  resources: [events]
  verbs: [create]
{{- end }}

{{/* For a namespace that holds ledgers and BMC credentials. */}}
{{- define "tnr.rules.ledger" }}
- apiGroups: [remediation.twonode.io]
  resources: [powerledgers]
  verbs: [get, create, patch]
- apiGroups: [remediation.twonode.io]
  resources: [powerledgers/status]
  verbs: [update]
- apiGroups: [""]
  resources: [secrets]
  verbs: [get]
{{- end }}

{{- define "tnr.rules.controller" }}
{{- include "tnr.rules.ledger" . }}
- apiGroups: [coordination.k8s.io]
  resources: [leases]
  verbs: [list, create, patch, delete]
{{- if .Values.trigger.enabled }}
- apiGroups: [remediation.twonode.io]
  resources: [twonoderemediations]
  verbs: [create]
{{- end }}
{{- if and .Values.hostNetwork .Values.openshift.enabled }}
- apiGroups: [security.openshift.io]
  resources: [securitycontextconstraints]
  resourceNames: [hostnetwork-v2]
  verbs: [use]
{{- end }}
{{- end }}

{{/* Takes a list of names. An empty resourceNames would mean every Secret, so it gives no rule. */}}
{{- define "tnr.rules.secrets" }}
{{- with . }}
- apiGroups: [""]
  resources: [secrets]
  resourceNames: {{ toJson . }}
  verbs: [get]
{{- end }}
{{- end }}

{{- define "tnr.rules.hosts" }}
- apiGroups: [metal3.io]
  resources: [baremetalhosts]
  verbs: [get, patch]
{{- end }}

{{- define "tnr.rules.etcd" }}
{{- include "tnr.rules.evidence" . }}
{{- $names := .Values.openshift.fencingSecretNames | default list }}
{{- range .Values.openshift.nodeNames }}
{{- $names = append $names (print "fencing-credentials-" .) }}
{{- end }}
{{- include "tnr.rules.secrets" $names }}
{{- end }}

{{- define "tnr.rules.machine-api" }}
- apiGroups: [machine.openshift.io]
  resources: [machines]
  verbs: [get]
- apiGroups: [machine.openshift.io]
  resources: [machinehealthchecks]
  verbs: [list]
{{- include "tnr.rules.hosts" . }}
{{- include "tnr.rules.secrets" .Values.openshift.bmcSecretNames }}
{{- end }}

{{/* For a namespace whose labelled Secrets are sites. */}}
{{- define "tnr.rules.site" }}
{{- include "tnr.rules.ledger" . }}
- apiGroups: [""]
  resources: [secrets]
  verbs: [list]
- apiGroups: [metal3.io]
  resources: [baremetalhosts]
  verbs: [get, list]
{{- end }}

{{/* For a hub that looks for such namespaces itself. This gives no right to any Secret. */}}
{{- define "tnr.rules.any-site" }}
- apiGroups: [""]
  resources: [namespaces]
  verbs: [list]
{{- include "tnr.rules.watch" . }}
{{- end }}

{{- define "tnr.rules.cluster-api" }}
- apiGroups: [cluster.x-k8s.io]
  resources: [clusters, machinehealthchecks]
  verbs: [get, list]
- apiGroups: [cluster.x-k8s.io]
  resources: [machines]
  verbs: [get, list, patch]
- apiGroups: [cluster.x-k8s.io]
  resources: [machines/status]
  verbs: [patch]
- apiGroups: [infrastructure.cluster.x-k8s.io]
  resources: ["*"]
  verbs: [get]
{{- include "tnr.rules.hosts" . }}
{{- include "tnr.rules.ledger" . }}
{{- end }}
