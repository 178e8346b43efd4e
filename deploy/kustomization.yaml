# Kustomize reads no file outside a base's directory, so config/default reaches install.yaml through this.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - install.yaml
