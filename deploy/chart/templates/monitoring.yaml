{{- if .Values.serviceMonitor.enabled }}
{{- $scraper := print (include "tnr.fixedName" .) "-scraper" }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
{{ include "tnr.metadata" (dict "root" $ "labels" .Values.serviceMonitor.labels) }}
spec:
  selector:
    matchLabels:
      {{- include "tnr.selector" . | nindent 6 }}
  endpoints:
    {{- if not .Values.metrics.secure }}
    - {port: metrics, interval: 30s}
    {{- else }}
    - port: metrics
      interval: 30s
      scheme: https
      authorization:
        credentials: {name: {{ $scraper }}, key: token}
      tlsConfig:
        serverName: {{ include "tnr.fixedName" . }}.{{ .Release.Namespace }}.svc
        ca:
          {{- with .Values.metrics.certSecret }}
          secret: {name: {{ quote . }}, key: ca.crt}
          {{- else }}
          configMap: {name: openshift-service-ca.crt, key: service-ca.crt}
          {{- end }}
---
# OpenShift's user-workload monitoring refuses to send Prometheus's own token, so the scrape has an account of its own.
apiVersion: v1
kind: ServiceAccount
{{ include "tnr.metadata" (dict "root" $ "name" $scraper) }}
automountServiceAccountToken: false
---
apiVersion: v1
kind: Secret
{{ include "tnr.metadata" (dict "root" $ "name" $scraper "annotations" (dict "kubernetes.io/service-account.name" $scraper)) }}
type: kubernetes.io/service-account-token
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
{{ include "tnr.metadata" (dict "root" $ "name" $scraper "namespace" "") }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{ include "tnr.fixedName" . }}-metrics-reader
subjects:
  - kind: ServiceAccount
    name: {{ $scraper }}
    namespace: {{ quote .Release.Namespace }}
    {{- end }}
{{- end }}
{{- if .Values.prometheusRule.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
{{ include "tnr.metadata" (dict "root" $ "labels" .Values.prometheusRule.labels) }}
spec:
  {{- $alerts := .Files.Get "alerts.yaml" | trim }}
  {{- with .Values.prometheusRule.runbookURL }}
  {{- /* Each `runbook` gets a `runbook_url` below it, with the same anchor. */}}
  {{- $link := printf "${0}\n${1}runbook_url: \"%s${2}\"" (replace "$" "$$" .) }}
  {{- $alerts = regexReplaceAll "( +)runbook: [^#]+(#[a-z]+)" $alerts $link }}
  {{- end }}
  {{- $alerts | nindent 2 }}
{{- end }}
