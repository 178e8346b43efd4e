apiVersion: v1
kind: Service
{{ include "tnr.metadata" (dict "root" $) }}
spec:
  clusterIP: None
  # A replica that is not ready may still owe a power-on, so it is scraped too.
  publishNotReadyAddresses: true
  selector:
    {{- include "tnr.selector" . | nindent 4 }}
  ports:
    - {name: metrics, port: {{ .Values.ports.metrics }}, targetPort: metrics}
