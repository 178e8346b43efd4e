# What the console offers in its form for each kind. The remediation names no real Node, so a hasty click cuts nothing.
- apiVersion: remediation.twonode.io/v1alpha1
  kind: TwoNodeRemediationTemplate
  metadata: {name: power-cycle}
  spec:
    template:
      spec: {maxAttempts: 3}
- apiVersion: remediation.twonode.io/v1alpha1
  kind: TwoNodeRemediation
  metadata: {name: name-of-the-node}
  spec: {maxAttempts: 1}
- apiVersion: remediation.twonode.io/v1alpha1
  kind: PowerLedger
  metadata: {name: cluster}
