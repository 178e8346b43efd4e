# The chart with config/samples/values/openshift.yaml: nodes master-0 and master-1.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../default
  - ca-bundle.yaml
  - rbac.yaml
patches:
  - target: {kind: Deployment}
    patch: |
      - {op: test, path: /spec/template/spec/containers/0/args/1, value: --watch-namespace=two-node-remediation}
      - op: replace
        path: /spec/template/spec/containers/0/args/1
        value: --watch-namespace=two-node-remediation,openshift-machine-api
      - op: add
        path: /spec/template/spec/containers/0/env/-
        value: {name: SSL_CERT_DIR, value: /etc/tnr/ca-bundle}
      - op: add
        path: /spec/template/spec/containers/0/volumeMounts/-
        value: {name: ca-bundle, mountPath: /etc/tnr/ca-bundle, readOnly: true}
      - op: add
        path: /spec/template/spec/volumes/-
        value: {name: ca-bundle, configMap: {name: two-node-remediation-ca-bundle, optional: true}}
  # A Role in openshift-etcd replaces the two cluster-wide reads.
  - target: {kind: ClusterRole, name: two-node-remediation-cluster}
    patch: |
      - {op: test, path: /rules/3/resources, value: [events]}
      - {op: remove, path: /rules/3}
      - {op: test, path: /rules/3/resources, value: [configmaps]}
      - {op: remove, path: /rules/3}
