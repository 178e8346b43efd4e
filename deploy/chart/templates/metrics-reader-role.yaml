{{- if .Values.metrics.secure -}}
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "tnr.metadata" (dict "root" $ "suffix" "metrics-reader" "namespace" "") }}
rules:
  - nonResourceURLs: [/metrics]
    verbs: [get]
{{- end }}
