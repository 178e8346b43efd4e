# The CRDs and the controller. Name your image in a kustomization over this one: docs/install.md.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - ../../deploy
