# The chart with config/samples/values/openshift.yaml: nodes master-0 and master-1.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../default
  - rbac.yaml
patches:
  - target: {kind: Deployment}
    patch: |
      - {op: test, path: /spec/template/spec/containers/0/args/1, value: --watch-namespace=two-node-remediation}
      - op: replace
        path: /spec/template/spec/containers/0/args/1
        value: --watch-namespace=two-node-remediation,openshift-machine-api
  # A Role in openshift-etcd replaces the two cluster-wide reads.
  - target: {kind: ClusterRole, name: two-node-remediation-cluster}
    patch: |
      - {op: test, path: /rules/3/resources, value: [events]}
      - {op: remove, path: /rules/3}
      - {op: test, path: /rules/3/resources, value: [configmaps]}
      - {op: remove, path: /rules/3}
