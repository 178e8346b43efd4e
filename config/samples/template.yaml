# Every field at its default. Not for Helm, whose chart makes this object. With install.yaml, Kustomize or OLM, apply it
# yourself, once in each namespace that has a health checker.
apiVersion: remediation.twonode.io/v1alpha1
kind: TwoNodeRemediationTemplate
metadata:
  name: power-cycle
  namespace: two-node-remediation
spec:
  template:
    spec:
      maxAttempts: 3
      whenExhausted: Stop
      budget: {cycles: 6, per: 24h}
      pacemaker: Required
      liveMember: GracefulThenForce
      releaseWorkloads: OutOfServiceTaint
      unhealthyConditions:
        - {type: Ready, status: "False"}
        - {type: Ready, status: Unknown}
      timeouts:
        boot: 20m
        gracefulShutdown: 10m
        powerOff: 2m
        powerOn: 5m
        handoff: 3m
        stable: 1m
        stale: 90s
        update: 1h
        hostBusy: 2h
