{{- $annotations := dict }}
{{- if and .Values.metrics.secure (not .Values.metrics.certSecret) }}
{{- $annotations = dict "service.beta.openshift.io/serving-cert-secret-name" (include "tnr.metricsCertSecret" .) }}
{{- end -}}
apiVersion: v1
kind: Service
{{ include "tnr.metadata" (dict "root" $ "annotations" $annotations) }}
spec:
  clusterIP: None
  # A replica that is not ready may still owe a power-on, so it is scraped too.
  publishNotReadyAddresses: true
  selector:
    {{- include "tnr.selector" . | nindent 4 }}
  ports:
    - {name: metrics, port: {{ .Values.ports.metrics }}, targetPort: metrics}
