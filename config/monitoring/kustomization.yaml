# A ServiceMonitor and the alerts, to add to any of the other entry points. Needs the Prometheus Operator.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
  - monitoring.yaml
