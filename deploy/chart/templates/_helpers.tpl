{{/*
Names are fixed, not taken from the release: a second installation would keep a ledger of its own and
could cut the other node, so it is better that it collides with the first.
*/}}
{{- define "tnr.name" -}}two-node-remediation{{- end }}

{{- define "tnr.selector" -}}
app.kubernetes.io/name: {{ include "tnr.name" . }}
{{- end }}

{{/* Takes root, and optionally suffix or name, namespace ("" for none) and labels. */}}
{{- define "tnr.metadata" -}}
{{- $namespace := ternary .namespace .root.Release.Namespace (hasKey . "namespace") -}}
metadata:
  name: {{ .name | default (list (include "tnr.name" .) .suffix | compact | join "-") }}
  {{- with $namespace }}
  namespace: {{ quote . }}
  {{- end }}
  labels:
    {{- include "tnr.selector" . | nindent 4 }}
    {{- with .labels }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
  {{- with .root.Values.openshift.featureSets }}
  annotations:
    release.openshift.io/feature-set: {{ join "," . }}
  {{- end }}
{{- end }}

{{/* The watched namespaces, joined with commas. */}}
{{- define "tnr.watched" -}}
{{- $machineAPI := ternary (list "openshift-machine-api") (list) .Values.openshift.enabled -}}
{{- concat (list .Release.Namespace) $machineAPI .Values.clusterAPI.namespaces | uniq | join "," -}}
{{- end }}

{{/*
Gives the controller the rules in "tnr.rules.<suffix>". Takes root, suffix and namespace ("" for cluster-wide).
*/}}
{{- define "tnr.grant" }}
{{- $kind := ternary "ClusterRole" "Role" (empty .namespace) }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
{{ include "tnr.metadata" . }}
rules:
  {{- include (print "tnr.rules." .suffix) .root | trim | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
{{ include "tnr.metadata" . }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $kind }}
  name: {{ include "tnr.name" . }}-{{ .suffix }}
subjects:
  - kind: ServiceAccount
    name: {{ include "tnr.name" . }}
    namespace: {{ quote .root.Release.Namespace }}
{{- end }}
