{{- $labels := dict "cluster.x-k8s.io/aggregate-to-manager" "true" "rbac.ext-remediation/aggregate-to-ext-remediation" "true" -}}
# Health checkers gain these rights by aggregation. A remediation can stop the API, so `edit` and `admin` do not.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
{{ include "tnr.metadata" (dict "root" $ "suffix" "checker" "namespace" "" "labels" $labels) }}
rules:
  - apiGroups: [remediation.twonode.io]
    resources: [twonoderemediationtemplates]
    verbs: [get, list, watch]
  - apiGroups: [remediation.twonode.io]
    resources: [twonoderemediations]
    verbs: [get, list, watch, create, update, delete]
