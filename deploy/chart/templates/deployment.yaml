{{- $metricsCertSecret := include "tnr.metricsCertSecret" . }}
{{- $caBundle := include "tnr.caBundle" . }}
{{- $fleet := concat (.Values.clusterAPI.namespaces | default list) (include "tnr.secretNamespaces" . | fromJsonArray) | uniq }}
{{- $paused := .Values.paused | default "" | toString | trim -}}
apiVersion: apps/v1
kind: Deployment
{{ include "tnr.metadata" (dict "root" $) }}
spec:
  replicas: {{ .Values.replicas }}
  selector:
    matchLabels:
      {{- include "tnr.selector" . | nindent 6 }}
  strategy:
    type: RollingUpdate
    # A third pod would have no node to run on.
    rollingUpdate:
      maxSurge: 0
      maxUnavailable: 1
  template:
    metadata:
      {{- include "tnr.labelsAndAnnotations" (dict "root" $ "labels" .Values.podLabels "annotations" .Values.podAnnotations) | nindent 6 }}
    spec:
      serviceAccountName: {{ include "tnr.fixedName" . }}
      {{- with .Values.priorityClassName }}
      priorityClassName: {{ quote . }}
      {{- end }}
      # tnr takes up to 25 s to send or hand over a power-on that it owes.
      terminationGracePeriodSeconds: 35
      enableServiceLinks: false
      {{- if .Values.hostNetwork }}
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      {{- end }}
      {{- with .Values.imagePullSecrets }}
      imagePullSecrets:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- with .Values.nodeSelector }}
      nodeSelector:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      affinity:
        podAntiAffinity:
          # Were it only preferred, a drain would leave both replicas on one node.
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels:
                  {{- include "tnr.selector" . | nindent 18 }}
              {{- if semverCompare ">=1.31-0" .Capabilities.KubeVersion.Version }}
              # While a node is down, an old and a new replica must be able to share the other. Then the old one
              # stays until the new one works, and comes back if a rollout has stopped it too soon.
              matchLabelKeys: [pod-template-hash]
              {{- end }}
      {{- include "tnr.tolerations" . | nindent 6 }}
      # No user or group: OpenShift assigns them, and elsewhere the image names one.
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: tnr
          image: {{ include "tnr.image" . }}
          # A site that has lost a node may have lost its registry too.
          imagePullPolicy: IfNotPresent
          args:
            - run
            - --watch-namespace={{ include "tnr.watched" . }}
            {{- with $fleet }}
            - --fleet-namespace={{ join "," . }}
            {{- end }}
            - --state-dir=/state
            - --metrics-bind-address=:{{ .Values.ports.metrics }}
            - --health-probe-bind-address=:{{ .Values.ports.health }}
            - --log-format={{ .Values.log.format }}
            {{- if $metricsCertSecret }}
            - --metrics-cert-dir=/etc/tnr/metrics-tls
            {{- end }}
            {{- with .Values.probeInterval }}
            - --probe-interval={{ . }}
            {{- end }}
            {{- with and $fleet (or (.Values.fleet).rescueAfter .Values.clusterAPI.rescueAfter) }}
            - --rescue-after={{ . }}
            {{- end }}
            {{- if .Values.trigger.enabled }}
            - --trigger-template={{ .Values.trigger.template }}
            - --trigger-after={{ .Values.trigger.after }}
            {{- end }}
            {{- if .Values.dryRun }}
            - --dry-run
            {{- end }}
            {{- if not (has (lower $paused) (list "" "false")) }}
            - {{ print "--paused=" (ternary "the chart has paused=true" $paused (eq (lower $paused) "true")) | quote }}
            {{- end }}
          env:
            - name: POD_NAMESPACE
              valueFrom:
                fieldRef:
                  fieldPath: metadata.namespace
            - name: NODE_NAME
              valueFrom:
                fieldRef:
                  fieldPath: spec.nodeName
            - name: RUST_LOG
              value: {{ quote .Values.log.level }}
            {{- if $caBundle }}
            - name: SSL_CERT_DIR
              value: /etc/tnr/ca-bundle
            {{- end }}
            {{- with .Values.extraEnv }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - {name: metrics, containerPort: {{ .Values.ports.metrics }}}
            - {name: health, containerPort: {{ .Values.ports.health }}}
          # /healthz asks neither the API nor a BMC: an API outage is part of a remediation.
          livenessProbe:
            httpGet: {path: /healthz, port: health}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: health}
            timeoutSeconds: 5
            periodSeconds: 5
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - {name: state, mountPath: /state}
            {{- if $caBundle }}
            - {name: ca-bundle, mountPath: /etc/tnr/ca-bundle, readOnly: true}
            {{- end }}
            {{- if $metricsCertSecret }}
            - {name: metrics-tls, mountPath: /etc/tnr/metrics-tls, readOnly: true}
            {{- end }}
            {{- with .Values.extraVolumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      volumes:
        # In memory, because an owed power-on is kept here with the BMC's credentials.
        - name: state
          emptyDir:
            medium: Memory
            sizeLimit: 64Mi
        {{- /* Both are optional, so that a replica starts and sends what is owed without them. */}}
        {{- with $caBundle }}
        - name: ca-bundle
          configMap: {name: {{ quote . }}, optional: true}
        {{- end }}
        {{- with $metricsCertSecret }}
        - name: metrics-tls
          secret: {secretName: {{ quote . }}, optional: true}
        {{- end }}
        {{- with .Values.extraVolumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
{{ include "tnr.metadata" (dict "root" $) }}
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "tnr.selector" . | nindent 6 }}
