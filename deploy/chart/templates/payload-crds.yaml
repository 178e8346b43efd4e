{{- /*
Helm never templates crds/, but a release payload needs the feature set on the CRDs too. `helm install` has
created them before it renders, so they come out of `helm template` alone.
*/}}
{{- if and .Values.openshift.featureSets (not (.Capabilities.APIVersions.Has "remediation.twonode.io/v1alpha1")) }}
{{- $annotations := dict "release.openshift.io/feature-set" (join "," .Values.openshift.featureSets) }}
{{- range $path, $_ := .Files.Glob "crds/*.yaml" }}
---
{{ merge ($.Files.Get $path | fromYaml) (dict "metadata" (dict "annotations" $annotations)) | toYaml }}
{{- end }}
{{- end }}
