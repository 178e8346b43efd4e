{{- /* The rules for values that values.schema.json cannot state, or cannot explain. This renders nothing. */}}

{{- if eq (int .Values.ports.metrics) (int .Values.ports.health) }}
{{- fail "ports.metrics and ports.health must differ" }}
{{- end }}

{{- if and .Values.metrics.secure (not .Values.metrics.certSecret) (not .Values.openshift.enabled) }}
{{- fail "metrics.secure needs metrics.certSecret, unless openshift.enabled has OpenShift issue the certificate" }}
{{- end }}

{{- if and .Values.metrics.certSecret (not .Values.metrics.secure) }}
{{- fail "metrics.certSecret needs metrics.secure=true; without it the metrics are open to all" }}
{{- end }}

{{- if and (eq .Values.hosts.action "uninstall") (not .Values.hosts.enabled) }}
{{- fail "hosts.action=uninstall needs hosts.enabled=true, or no pod would remove the services; if they are gone already, set hosts.action=install" }}
{{- end }}

{{- if and (has "*" (include "tnr.secretNamespaces" . | fromJsonArray)) .Values.clusterAPI.namespaces }}
{{- fail "fleet.namespaces={*} cannot be combined with clusterAPI.namespaces; name the fleet's namespaces instead" }}
{{- end }}

{{- range .Values.tolerations }}
{{- if and (has (.key | default "") (list "" "node.kubernetes.io/out-of-service")) (has (.effect | default "") (list "" "NoExecute")) }}
{{- fail "tolerations must not cover node.kubernetes.io/out-of-service, or the pod of a host that is off is never replaced; name each taint by its key" }}
{{- end }}
{{- end }}

{{- /* A wrong NODE_NAME would let a replica cut its own node, and a setting needs the rights that its value grants. */}}
{{- range .Values.extraEnv }}
{{- if or (has .name (list "NODE_NAME" "POD_NAMESPACE" "RUST_LOG" "SSL_CERT_DIR")) (hasPrefix "TNR_" .name) }}
{{- fail (print "extraEnv must not set " .name "; the chart's other values decide that") }}
{{- end }}
{{- end }}
