{{- /*
Takes `manifests`, the real chart's output with its CRDs, and `chart`, its Chart.yaml. Prints each file of
bundle/manifests after a comment with its name.
*/}}
{{- $chart := fromYaml .Values.chart }}
{{- $objects := list }}
{{- range splitList "\n---\n" .Values.manifests }}
{{- with fromYaml . }}
{{- $objects = append $objects . }}
{{- end }}
{{- end }}

{{- /* The roles of the controller's account. Any other, such as the checkers', goes into the bundle as it is. */}}
{{- $bound := list }}
{{- range $objects }}
{{- if hasSuffix "Binding" .kind }}
{{- $bound = append $bound .roleRef.name }}
{{- end }}
{{- end }}

{{- $rules := dict "Role" list "ClusterRole" list }}
{{- $deployment := dict }}
{{- $owned := list }}
{{- range $objects }}
{{- if ne (.metadata.namespace | default $.Release.Namespace) $.Release.Namespace }}
{{- /* OLM makes nothing in other namespaces. config/olm/rbac.yaml has these. */}}
{{- else if or (eq .kind "ServiceAccount") (hasSuffix "Binding" .kind) }}
{{- /* OLM makes these from the permissions. */}}
{{- else if and (hasKey $rules .kind) (has .metadata.name $bound) }}
{{- $_ := set $rules .kind (concat (get $rules .kind) .rules) }}
{{- else if eq .kind "Deployment" }}
{{- $deployment = . }}
{{- else }}
{{- $_ := unset .metadata "namespace" }}
---
# File: {{ .metadata.name }}.{{ lower .kind }}.yaml
{{ toYaml . }}
{{- end }}
{{- if eq .kind "CustomResourceDefinition" }}
{{- $version := first .spec.versions }}
{{- $owned = append $owned (dict
  "name" .metadata.name
  "version" $version.name
  "kind" .spec.names.kind
  "displayName" (snakecase .spec.names.kind | replace "_" " " | title)
  "description" $version.schema.openAPIV3Schema.description) }}
{{- end }}
{{- end }}

{{- /* A flag wins over its variable, so those that a Subscription may set must go. */}}
{{- $container := first $deployment.spec.template.spec.containers }}
{{- $args := list }}
{{- range $container.args }}
{{- if not (regexMatch "^--(watch-namespace|log-format|metrics-cert-dir|probe-interval|trigger-template|trigger-after)=" .) }}
{{- $args = append $args . }}
{{- end }}
{{- end }}
{{- $_ := set $container "args" $args }}
{{- $account := $deployment.spec.template.spec.serviceAccountName }}
---
# File: {{ $chart.name }}.clusterserviceversion.yaml
apiVersion: operators.coreos.com/v1alpha1
kind: ClusterServiceVersion
metadata:
  name: {{ $chart.name }}.v{{ $chart.appVersion }}
  annotations:
    alm-examples: |-
      {{- .Files.Get "examples.yaml" | fromYamlArray | toPrettyJson | nindent 6 }}
    capabilities: Basic Install
    categories: OpenShift Optional
    containerImage: {{ $container.image }}
    description: {{ $chart.description }}
    features.operators.openshift.io/disconnected: "true"
    features.operators.openshift.io/fips-compliant: "false"
    features.operators.openshift.io/proxy-aware: "false"
    features.operators.openshift.io/tls-profiles: "false"
    features.operators.openshift.io/token-auth-aws: "false"
    features.operators.openshift.io/token-auth-azure: "false"
    features.operators.openshift.io/token-auth-gcp: "false"
    olm.skipRange: "<{{ $chart.appVersion }}"
    operatorframework.io/suggested-namespace: {{ .Release.Namespace }}
    operators.operatorframework.io/internal-objects: '["powerledgers.remediation.twonode.io"]'
  labels:
    operatorframework.io/arch.amd64: supported
    operatorframework.io/arch.arm64: supported
    operatorframework.io/os.linux: supported
spec:
  displayName: Two-Node Remediation
  description: |
    {{- .Files.Get "description.md" | trim | nindent 4 }}
  version: {{ $chart.appVersion }}
  maturity: alpha
  minKubeVersion: 1.28.0
  provider:
    name: {{ $chart.name }}
  keywords:
    {{- toYaml $chart.keywords | nindent 4 }}
  # In any other mode OLM would copy `permissions` to other namespaces, and with them the right to get every Secret.
  installModes:
    - {type: OwnNamespace, supported: true}
    - {type: SingleNamespace, supported: false}
    - {type: MultiNamespace, supported: false}
    - {type: AllNamespaces, supported: false}
  relatedImages:
    - name: {{ $container.name }}
      image: {{ $container.image }}
  customresourcedefinitions:
    owned:
      {{- toYaml $owned | nindent 6 }}
  install:
    strategy: deployment
    spec:
      clusterPermissions:
        - serviceAccountName: {{ $account }}
          rules:
            {{- toYaml $rules.ClusterRole | nindent 12 }}
      permissions:
        - serviceAccountName: {{ $account }}
          rules:
            {{- toYaml $rules.Role | nindent 12 }}
      deployments:
        - name: {{ $deployment.metadata.name }}
          label:
            {{- toYaml $deployment.metadata.labels | nindent 12 }}
          spec:
            {{- toYaml $deployment.spec | nindent 12 }}
