# The chart with config/samples/values/trigger.yaml. Apply config/samples/template.yaml after it.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../default
patches:
  - target: {kind: Deployment}
    patch: |
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: --trigger-template=power-cycle}
      - {op: add, path: /spec/template/spec/containers/0/args/-, value: --trigger-after=5m}
  - target: {kind: Role, name: two-node-remediation-controller}
    patch: |
      - op: add
        path: /rules/-
        value: {apiGroups: [remediation.twonode.io], resources: [twonoderemediations], verbs: [create]}
