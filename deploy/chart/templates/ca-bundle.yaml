{{- if and .Values.openshift.enabled (not .Values.caBundle.configMap) }}
{{- $labels := dict "config.openshift.io/inject-trusted-cabundle" "true" -}}
# OpenShift fills this with the authorities that the cluster trusts.
apiVersion: v1
kind: ConfigMap
{{ include "tnr.metadata" (dict "root" $ "name" (include "tnr.caBundle" .) "labels" $labels) }}
{{- end }}
