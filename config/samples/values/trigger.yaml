# Helm values for a cluster with no health checker: tnr itself remediates a Node that stays unhealthy.
trigger:
  enabled: true
  template: power-cycle
  after: 5m
