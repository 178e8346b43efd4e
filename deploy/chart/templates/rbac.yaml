apiVersion: v1
kind: ServiceAccount
{{ include "tnr.metadata" (dict "root" $) }}
{{- include "tnr.grant" (dict "root" $ "suffix" "cluster" "namespace" "") }}
{{- include "tnr.grant" (dict "root" $ "suffix" "controller" "namespace" .Release.Namespace) }}
{{- include "tnr.grant" (dict "root" $ "suffix" "events" "namespace" "default") }}
{{- if .Values.metrics.secure }}
{{- include "tnr.grant" (dict "root" $ "suffix" "metrics-auth" "namespace" "") }}
{{- end }}
{{- $secretNamespaces := include "tnr.secretNamespaces" . | fromJsonArray }}
{{- range without (concat (splitList "," (include "tnr.watched" .)) $secretNamespaces) "*" | uniq }}
{{- include "tnr.grant" (dict "root" $ "suffix" "watch" "namespace" .) }}
{{- end }}
{{- if .Values.openshift.enabled }}
{{- include "tnr.grant" (dict "root" $ "suffix" "etcd" "namespace" "openshift-etcd") }}
{{- include "tnr.grant" (dict "root" $ "suffix" "machine-api" "namespace" "openshift-machine-api") }}
{{- end }}
{{- if has "*" $secretNamespaces }}
{{- include "tnr.grant" (dict "root" $ "suffix" "any-site" "namespace" "") }}
---
# It is bound in each namespace that has a site, as config/samples/acm/rights.yaml shows.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "tnr.metadata" (dict "root" $ "suffix" "site" "namespace" "") }}
rules:
  {{- include "tnr.rules.site" . | trim | nindent 2 }}
{{- else }}
{{- range $secretNamespaces }}
{{- include "tnr.grant" (dict "root" $ "suffix" "site" "namespace" .) }}
{{- end }}
{{- end }}
{{- range .Values.clusterAPI.namespaces }}
{{- include "tnr.grant" (dict "root" $ "suffix" "cluster-api" "namespace" .) }}
{{- end }}
