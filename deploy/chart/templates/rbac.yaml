apiVersion: v1
kind: ServiceAccount
{{ include "tnr.metadata" (dict "root" $) }}
{{- include "tnr.grant" (dict "root" $ "suffix" "cluster" "namespace" "") }}
{{- include "tnr.grant" (dict "root" $ "suffix" "controller" "namespace" .Release.Namespace) }}
{{- include "tnr.grant" (dict "root" $ "suffix" "events" "namespace" "default") }}
{{- if .Values.metrics.secure }}
{{- include "tnr.grant" (dict "root" $ "suffix" "metrics-auth" "namespace" "") }}
{{- end }}
{{- range splitList "," (include "tnr.watched" .) }}
{{- include "tnr.grant" (dict "root" $ "suffix" "watch" "namespace" .) }}
{{- end }}
{{- if .Values.openshift.enabled }}
{{- include "tnr.grant" (dict "root" $ "suffix" "etcd" "namespace" "openshift-etcd") }}
{{- include "tnr.grant" (dict "root" $ "suffix" "machine-api" "namespace" "openshift-machine-api") }}
{{- end }}
{{- range .Values.clusterAPI.namespaces }}
{{- include "tnr.grant" (dict "root" $ "suffix" "cluster-api" "namespace" .) }}
{{- end }}
