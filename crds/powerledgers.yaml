---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: powerledgers.remediation.twonode.io
spec:
  group: remediation.twonode.io
  names:
    kind: PowerLedger
    listKind: PowerLedgerList
    plural: powerledgers
    singular: powerledger
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.bmcsReady
      name: BMCs ready
      type: string
    - jsonPath: .status.attempt.node
      name: Node
      type: string
    - jsonPath: .status.attempt.phase
      name: Phase
      type: string
    - jsonPath: .status.attempt.driver
      name: Driver
      type: string
    - jsonPath: .status.readiness.ready
      name: Ready
      type: boolean
    - jsonPath: .status.readiness.reason
      name: Reason
      type: string
    - jsonPath: .status.probedAt
      name: Probed
      type: date
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.readiness.message
      name: Message
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: >-
          The lock, the budget, the owed power-ons, the readiness and the incidents of
          one cluster.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          status:
            description: What tnr remembers about one cluster. Only tnr writes it.
            properties:
              attempt:
                description: "The attempt in flight: its node, remediation and phase, and the replica that drives it."
                type: object
                x-kubernetes-preserve-unknown-fields: true
              bmcsReady:
                description: How many of the probed BMCs are ready, such as 2/2.
                type: string
              dryRun:
                description: True while every replica runs with --dry-run.
                type: boolean
              fleetNamespaces:
                description: Those of them that reach only remote sites, and no Node of this cluster.
                items:
                  type: string
                type: array
              history:
                description: The last 20 things that happened, oldest first.
                items:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
              incidents:
                description: >-
                  The last ten incidents of the control plane and the last eight of workers,
                  oldest first. `tnr history` prints them.
                items:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
              nodes:
                additionalProperties:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                description: "By node: recent power-offs, a power-on still owed, transitions seen, the last BMC probe and the login back-off."
                type: object
              paused:
                description: The --paused of the replica that started last, if it has that flag.
                type: string
              pauses:
                description: The last ten pauses, oldest first. `tnr history` prints them.
                items:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
              probeInterval:
                description: The --probe-interval of the replica that started last.
                type: string
              probedAt:
                description: When the site was last probed.
                type: string
              readiness:
                description: >-
                  Whether the site is ready, why not, and what would follow each kind of failure
                  of each node.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              triggerAfter:
                description: The --trigger-after that goes with it.
                type: string
              triggerTemplate:
                description: The --trigger-template of the replica that started last, if it has one.
                type: string
              watchNamespaces:
                description: The namespaces in which the replica that started last honours remediations.
                items:
                  type: string
                type: array
            type: object
            x-kubernetes-preserve-unknown-fields: true
        type: object
    served: true
    storage: true
    subresources:
      status: {}
