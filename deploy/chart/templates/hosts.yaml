{{- /* All that `tnr rescue` and `tnr collect` need: their accounts, and the pods that put them on the hosts. */}}
{{- if .Values.hosts.enabled }}
{{- $name := include "tnr.fixedName" . }}
{{- $own := .Release.Namespace }}
{{- $isOpenShift := include "tnr.isOpenShift" . }}
{{- $hasCollector := not (lookup "batch/v1" "CronJob" "openshift-etcd" "pacemaker-status-collector") }}
{{- $listsVoters := and (not $isOpenShift) .Values.hosts.etcd.endpoint }}

{{- /*
The namespace and the CRD have OpenShift's names. So they are made only where they cannot be OpenShift's, and nothing
ever deletes them. That takes a cluster's own list of APIs, which unlike Helm's built-in one has kinds in it. Argo CD
passes that list, but its `lookup` finds nothing. What this release has made stays in it, or a rollback would fail.
*/}}
{{- $apis := .Capabilities.APIVersions }}
{{- $knowsCluster := $apis.Has "apps/v1/Deployment" }}
{{- $keep := dict "helm.sh/resource-policy" "keep" "argocd.argoproj.io/sync-options" "Prune=false,Delete=false" "argocd.argoproj.io/compare-options" "IgnoreExtraneous" }}
{{- $namespace := lookup "v1" "Namespace" "" "openshift-etcd" }}
{{- $isOurs := eq .Release.Name (dig "metadata" "annotations" "meta.helm.sh/release-name" "" $namespace) }}
{{- if or $isOurs (and $knowsCluster (not $isOpenShift) (not $namespace)) }}
---
{{ dict "apiVersion" "v1" "kind" "Namespace" "metadata" (dict "name" "openshift-etcd" "annotations" $keep) | toYaml }}
{{- end }}
{{- $crd := lookup "apiextensions.k8s.io/v1" "CustomResourceDefinition" "" "pacemakerclusters.etcd.openshift.io" }}
{{- $isOurs = eq .Release.Name (dig "metadata" "annotations" "meta.helm.sh/release-name" "" $crd) }}
{{- $mayBeOpenShifts := and $isOpenShift (or ($apis.Has "etcd.openshift.io/v1") ($apis.Has "etcd.openshift.io/v1alpha1")) }}
{{- if and $hasCollector (or $isOurs (and $knowsCluster (not $mayBeOpenShifts) (not $crd))) }}
---
{{ merge (.Files.Get "pacemaker-crd.yaml" | fromYaml) (dict "metadata" (dict "annotations" $keep)) | toYaml }}
{{- end }}

{{- range ternary (list "rescue" "collect") (list "rescue") $hasCollector }}
---
apiVersion: v1
kind: ServiceAccount
{{ include "tnr.metadata" (dict "root" $ "suffix" .) }}
---
# The service runs outside any pod, so it needs a token that does not expire.
apiVersion: v1
kind: Secret
type: kubernetes.io/service-account-token
{{ include "tnr.metadata" (dict "root" $ "suffix" (print . "-token") "annotations" (dict "kubernetes.io/service-account.name" (print $name "-" .))) }}
{{- end }}
{{- include "tnr.grant" (dict "root" $ "account" "rescue" "suffix" "rescue" "namespace" $own) }}
{{- include "tnr.grant" (dict "root" $ "account" "rescue" "suffix" "rescue-nodes" "namespace" "") }}
{{- include "tnr.grant" (dict "root" $ "account" "rescue" "suffix" "rescue-events" "namespace" "default") }}
{{- if $hasCollector }}
{{- include "tnr.grant" (dict "root" $ "account" "collect" "suffix" "collect-lease" "namespace" $own) }}
{{- include "tnr.grant" (dict "root" $ "account" "collect" "suffix" "collect" "namespace" "") }}
{{- include "tnr.grant" (dict "root" $ "account" "collect" "suffix" "collect-events" "namespace" "openshift-etcd") }}
{{- if $listsVoters }}
{{- include "tnr.grant" (dict "root" $ "account" "collect" "suffix" "collect-voters" "namespace" "openshift-etcd") }}
{{- end }}
{{- end }}

{{- if ne .Values.hosts.action "none" }}
---
apiVersion: v1
kind: ServiceAccount
{{ include "tnr.metadata" (dict "root" $ "suffix" "installer") }}
{{- include "tnr.grant" (dict "root" $ "account" "installer" "suffix" "installer" "namespace" $own) }}
{{- include "tnr.grant" (dict "root" $ "account" "installer" "suffix" "installer-sample" "namespace" "") }}
{{- include "tnr.grant" (dict "root" $ "account" "installer" "suffix" "installer-cronjob" "namespace" "openshift-etcd") }}
{{- /* Not the controller's label, or these pods would count in its anti-affinity, its Service and its disruption budget. */}}
{{- $selector := dict "app.kubernetes.io/name" (print $name "-hosts") }}
---
apiVersion: apps/v1
kind: DaemonSet
{{ include "tnr.metadata" (dict "root" $ "suffix" "hosts") }}
spec:
  selector:
    matchLabels:
      {{- toYaml $selector | nindent 6 }}
  # A pod is Ready only once its host's services run, so a release that fails on one host never reaches the other.
  updateStrategy:
    type: RollingUpdate
    rollingUpdate:
      maxSurge: 0
      maxUnavailable: 1
  minReadySeconds: 30
  template:
    metadata:
      labels:
        {{- merge (deepCopy $selector) (.Values.commonLabels | default dict) | toYaml | nindent 8 }}
      {{- with merge (ternary (dict "openshift.io/required-scc" "privileged") (dict) (not (empty $isOpenShift))) (.Values.commonAnnotations | default dict) }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      serviceAccountName: {{ $name }}-installer
      {{- with .Values.priorityClassName }}
      priorityClassName: {{ quote . }}
      {{- end }}
      # An install that has begun is finished, or undone, before the pod stops.
      terminationGracePeriodSeconds: 300
      enableServiceLinks: false
      # systemctl refuses to talk to a systemd whose process it cannot see.
      hostPID: true
      # The services' accounts are tried from where the services will use them.
      hostNetwork: true
      {{- with .Values.imagePullSecrets }}
      imagePullSecrets:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- with .Values.hosts.nodeSelector }}
      nodeSelector:
        {{- toYaml . | nindent 8 }}
      {{- else }}
      # Distributions give this label different values.
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
              - matchExpressions:
                  - {key: node-role.kubernetes.io/control-plane, operator: Exists}
      {{- end }}
      {{- include "tnr.tolerations" . | nindent 6 }}
      # Only this container is privileged, and it ends when its work is done.
      initContainers:
        - name: {{ .Values.hosts.action }}
          image: {{ include "tnr.image" . }}
          imagePullPolicy: IfNotPresent
          args:
            - host
            - {{ .Values.hosts.action }}
            - --root=/host
            - --namespace={{ $own }}
            {{- if eq .Values.hosts.action "install" }}
            {{- if .Values.dryRun }}
            - --rescue-dry-run
            {{- end }}
            {{- $hosts := .Values.hosts }}
            {{- $flags := dict "api-server" $hosts.apiServer "rescue-after" $hosts.rescueAfter "kubelet-resource" $hosts.kubeletResource "etcd-resource" $hosts.etcdResource }}
            {{- range $key, $value := ternary $hosts.etcd (dict) (not (empty $listsVoters)) }}
            {{- $_ := set $flags (print "etcd-" $key) $value }}
            {{- end }}
            {{- range $flag, $value := $flags }}
            {{- with $value }}
            - {{ print "--" $flag "=" . | quote }}
            {{- end }}
            {{- end }}
            {{- end }}
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef:
                  fieldPath: spec.nodeName
          resources:
            requests: {cpu: 1m, memory: 8Mi}
          securityContext:
            privileged: true
            runAsUser: 0
            runAsGroup: 0
            readOnlyRootFilesystem: true
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - {name: host, mountPath: /host, mountPropagation: HostToContainer}
      containers:
        - name: done
          image: {{ include "tnr.image" . }}
          imagePullPolicy: IfNotPresent
          args: [host, wait]
          resources:
            requests: {cpu: 1m, memory: 8Mi}
          securityContext:
            runAsNonRoot: true
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
            seccompProfile:
              type: RuntimeDefault
          # This hides the account's token, which only the other container needs.
          volumeMounts:
            - {name: nothing, mountPath: /var/run/secrets/kubernetes.io/serviceaccount, readOnly: true}
      volumes:
        - name: host
          hostPath: {path: /, type: Directory}
        - name: nothing
          emptyDir: {}
{{- end }}
{{- end }}
