{{/*
Names are fixed, not taken from the release: a second installation in one cluster is a mistake, so it is better that it
collides with the first. A parent chart called tnr would replace a template called "tnr.name".
*/}}
{{- define "tnr.fixedName" -}}two-node-remediation{{- end }}

{{- define "tnr.selector" -}}
app.kubernetes.io/name: {{ include "tnr.fixedName" . }}
{{- end }}

{{/* The labels and annotations of an object or a pod. Takes root, and optionally labels and annotations. */}}
{{- define "tnr.labelsAndAnnotations" -}}
{{- $labels := merge (include "tnr.selector" . | fromYaml) (.labels | default dict) (.root.Values.commonLabels | default dict) -}}
labels:
  {{- toYaml $labels | nindent 2 }}
{{- with merge (dict) (.annotations | default dict) (.root.Values.commonAnnotations | default dict) }}
annotations:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}

{{/* Takes root, and optionally suffix or name, namespace ("" for none), labels and annotations. */}}
{{- define "tnr.metadata" -}}
{{- $namespace := ternary .namespace .root.Release.Namespace (hasKey . "namespace") -}}
{{- $annotations := deepCopy (.annotations | default dict) -}}
{{- with .root.Values.openshift.featureSets }}
{{- $_ := set $annotations "release.openshift.io/feature-set" (join "," .) }}
{{- end -}}
metadata:
  name: {{ .name | default (list (include "tnr.fixedName" .) .suffix | compact | join "-") }}
  {{- with $namespace }}
  namespace: {{ quote . }}
  {{- end }}
  {{- include "tnr.labelsAndAnnotations" (dict "root" .root "labels" .labels "annotations" $annotations) | nindent 2 }}
{{- end }}

{{/* Empty unless the values or the cluster's APIs say that it is. */}}
{{- define "tnr.isOpenShift" -}}
{{- if or .Values.openshift.enabled (.Capabilities.APIVersions.Has "operator.openshift.io/v1") }}true{{ end -}}
{{- end }}

{{- define "tnr.image" -}}
{{- with .Values.image -}}
{{ ternary (print .repository ":" (.tag | default $.Chart.AppVersion)) (print .repository "@" .digest) (empty .digest) | quote }}
{{- end -}}
{{- end }}

{{- define "tnr.tolerations" -}}
tolerations:
  - {key: node-role.kubernetes.io/control-plane, operator: Exists, effect: NoSchedule}
  - {key: node-role.kubernetes.io/master, operator: Exists, effect: NoSchedule}
  {{- with .Values.tolerations }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
{{- end }}

{{/* The Secret with the metrics' certificate. Empty if they are served over plain HTTP. */}}
{{- define "tnr.metricsCertSecret" -}}
{{- if .Values.metrics.secure -}}
{{- .Values.metrics.certSecret | default (print (include "tnr.fixedName" .) "-metrics-tls") -}}
{{- end -}}
{{- end }}

{{/* The ConfigMap with further authorities for the BMCs' certificates. Empty if there is none. */}}
{{- define "tnr.caBundle" -}}
{{- $injected := ternary (print (include "tnr.fixedName" .) "-ca-bundle") "" .Values.openshift.enabled -}}
{{- .Values.caBundle.configMap | default $injected -}}
{{- end }}

{{/* The namespaces whose labelled Secrets are sites, as a JSON list. */}}
{{- define "tnr.secretNamespaces" -}}
{{- (.Values.fleet).namespaces | default list | toJson -}}
{{- end }}

{{/* The namespaces in which remediations are made, joined with commas. */}}
{{- define "tnr.watched" -}}
{{- $machineAPI := ternary (list "openshift-machine-api") (list) .Values.openshift.enabled -}}
{{- concat (list .Release.Namespace) $machineAPI (.Values.clusterAPI.namespaces | default list) | uniq | join "," -}}
{{- end }}

{{/*
Grants the rules in "tnr.rules.<suffix>". Takes root, suffix and namespace ("" for cluster-wide), and the suffix of an
account unless it is the controller's.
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
  name: {{ include "tnr.fixedName" . }}-{{ .suffix }}
subjects:
  - kind: ServiceAccount
    name: {{ list (include "tnr.fixedName" .) .account | compact | join "-" }}
    namespace: {{ quote .root.Release.Namespace }}
{{- end }}
