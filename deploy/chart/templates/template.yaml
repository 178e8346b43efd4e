{{- if .Values.template.create }}
{{- range splitList "," (include "tnr.watched" .) }}
---
apiVersion: remediation.twonode.io/v1alpha1
kind: TwoNodeRemediationTemplate
{{ include "tnr.metadata" (dict "root" $ "name" "power-cycle" "namespace" .) }}
spec:
  template:
    spec:
      {{- toYaml $.Values.template.spec | nindent 6 }}
{{- end }}
{{- end }}
