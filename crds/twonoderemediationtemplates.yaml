---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  labels:
    clusterctl.cluster.x-k8s.io: ""
    clusterctl.cluster.x-k8s.io/move: ""
  name: twonoderemediationtemplates.remediation.twonode.io
spec:
  group: remediation.twonode.io
  names:
    kind: TwoNodeRemediationTemplate
    listKind: TwoNodeRemediationTemplateList
    plural: twonoderemediationtemplates
    singular: twonoderemediationtemplate
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .spec.template.spec.maxAttempts
      name: Max attempts
      type: integer
    - jsonPath: .spec.template.spec.liveMember
      name: Live member
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: The template from which a health checker makes a TwoNodeRemediation.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            default: {}
            description: The remediations to make from this template.
            properties:
              template:
                default: {}
                description: What is copied into each remediation.
                properties:
                  metadata:
                    description: Labels and annotations for each remediation. NodeHealthCheck does not copy them.
                    properties:
                      annotations:
                        additionalProperties:
                          type: string
                        description: Annotations for each remediation.
                        type: object
                      labels:
                        additionalProperties:
                          type: string
                        description: Labels for each remediation.
                        type: object
                    type: object
                  spec:
                    default: {}
                    description: How the node is remediated. Every field has a default.
                    properties:
                      budget:
                        default: {}
                        description: >-
                          The limit on power-offs per host, over all remediations. A replaced host starts
                          afresh.
                        properties:
                          cycles:
                            default: 6
                            description: How many times the host may be powered off within the period.
                            format: int32
                            maximum: 100
                            minimum: 1
                            type: integer
                          per:
                            default: 24h
                            description: The length of the sliding period.
                            maxLength: 32
                            type: string
                            x-kubernetes-validations:
                            - message: must be a duration from 1s to 8760h, such as 90s or 1h30m
                              rule: >-
                                self.matches('^([0-9]+([.][0-9]+)?(ms|s|m|h))+$') && duration(self) >=
                                duration('1s') && duration(self) <= duration('8760h')
                        type: object
                      liveMember:
                        default: GracefulThenForce
                        description: >-
                          How a node that is still in the Pacemaker cluster is taken down.
                          GracefulThenForce asks for a shutdown and forces the host off if that is ignored. GracefulOnly
                          never forces. Force does at once. Never leaves such a node alone. Forcing one off
                          stops the API until Pacemaker has fenced the node.
                        enum:
                        - GracefulThenForce
                        - GracefulOnly
                        - Force
                        - Never
                        type: string
                      maxAttempts:
                        default: 3
                        description: The retry limit, first attempt included. 0 only observes.
                        format: int32
                        maximum: 100
                        minimum: 0
                        type: integer
                      pacemaker:
                        default: Required
                        description: >-
                          Required acts only on nodes that Pacemaker reports on. OptionalForWorkers also
                          acts on a Node that is not control-plane and that no PacemakerCluster lists.
                        enum:
                        - Required
                        - OptionalForWorkers
                        type: string
                      releaseWorkloads:
                        default: OutOfServiceTaint
                        description: >-
                          OutOfServiceTaint lets Kubernetes move pods and volumes once the BMC has read
                          Off. None leaves them where they are.
                        enum:
                        - OutOfServiceTaint
                        - None
                        type: string
                      timeouts:
                        default: {}
                        description: How long each step may take, as Go durations from 1s to 8760h.
                        properties:
                          boot:
                            default: 20m
                            description: How long a powered host may take to come back before it is powered off again.
                            maxLength: 32
                            type: string
                            x-kubernetes-validations:
                            - message: must be a duration from 1s to 8760h, such as 90s or 1h30m
                              rule: >-
                                self.matches('^([0-9]+([.][0-9]+)?(ms|s|m|h))+$') && duration(self) >=
                                duration('1s') && duration(self) <= duration('8760h')
                          gracefulShutdown:
                            default: 10m
                            description: How long a host may take to obey a graceful shutdown.
                            maxLength: 32
                            type: string
                            x-kubernetes-validations:
                            - message: must be a duration from 1s to 8760h, such as 90s or 1h30m
                              rule: >-
                                self.matches('^([0-9]+([.][0-9]+)?(ms|s|m|h))+$') && duration(self) >=
                                duration('1s') && duration(self) <= duration('8760h')
                          handoff:
                            default: 3m
                            description: How long Pacemaker gets to power on a member that tnr has powered off.
                            maxLength: 32
                            type: string
                            x-kubernetes-validations:
                            - message: must be a duration from 1s to 8760h, such as 90s or 1h30m
                              rule: >-
                                self.matches('^([0-9]+([.][0-9]+)?(ms|s|m|h))+$') && duration(self) >=
                                duration('1s') && duration(self) <= duration('8760h')
                          hostBusy:
                            default: 2h
                            description: >-
                              How long a power-off waits while the BMC shows firmware being written, somebody
                              in setup, or a boot that moves on. The host then gets its time to boot.
                            maxLength: 32
                            type: string
                            x-kubernetes-validations:
                            - message: must be a duration from 1s to 8760h, such as 90s or 1h30m
                              rule: >-
                                self.matches('^([0-9]+([.][0-9]+)?(ms|s|m|h))+$') && duration(self) >=
                                duration('1s') && duration(self) <= duration('8760h')
                          powerOff:
                            default: 2m
                            description: How long a host may take to go off after ForceOff.
                            maxLength: 32
                            type: string
                            x-kubernetes-validations:
                            - message: must be a duration from 1s to 8760h, such as 90s or 1h30m
                              rule: >-
                                self.matches('^([0-9]+([.][0-9]+)?(ms|s|m|h))+$') && duration(self) >=
                                duration('1s') && duration(self) <= duration('8760h')
                          powerOn:
                            default: 5m
                            description: >-
                              How long powering on may take. Then it is reported as failing, and tried on at
                              a slower pace.
                            maxLength: 32
                            type: string
                            x-kubernetes-validations:
                            - message: must be a duration from 1s to 8760h, such as 90s or 1h30m
                              rule: >-
                                self.matches('^([0-9]+([.][0-9]+)?(ms|s|m|h))+$') && duration(self) >=
                                duration('1s') && duration(self) <= duration('8760h')
                          stable:
                            default: 1m
                            description: How long the Node must be healthy to count as recovered.
                            maxLength: 32
                            type: string
                            x-kubernetes-validations:
                            - message: must be a duration from 1s to 8760h, such as 90s or 1h30m
                              rule: >-
                                self.matches('^([0-9]+([.][0-9]+)?(ms|s|m|h))+$') && duration(self) >=
                                duration('1s') && duration(self) <= duration('8760h')
                          stale:
                            default: 90s
                            description: >-
                              The age of the oldest Pacemaker sample to act on. OpenShift publishes one a
                              minute.
                            maxLength: 32
                            type: string
                            x-kubernetes-validations:
                            - message: must be a duration from 1s to 8760h, such as 90s or 1h30m
                              rule: >-
                                self.matches('^([0-9]+([.][0-9]+)?(ms|s|m|h))+$') && duration(self) >=
                                duration('1s') && duration(self) <= duration('8760h')
                          update:
                            default: 1h
                            description: How long a machine-config update excuses a node.
                            maxLength: 32
                            type: string
                            x-kubernetes-validations:
                            - message: must be a duration from 1s to 8760h, such as 90s or 1h30m
                              rule: >-
                                self.matches('^([0-9]+([.][0-9]+)?(ms|s|m|h))+$') && duration(self) >=
                                duration('1s') && duration(self) <= duration('8760h')
                        type: object
                      unhealthyConditions:
                        default:
                        - status: "False"
                          type: Ready
                        - status: Unknown
                          type: Ready
                        description: >-
                          The Node is unhealthy when any of these matches. Repeat the health checker's
                          list here if it has others.
                        items:
                          properties:
                            status:
                              description: The status that makes it unhealthy. In YAML, put "True" and "False" in quotes.
                              enum:
                              - "True"
                              - "False"
                              - Unknown
                              type: string
                            type:
                              description: The type of a Node condition, such as Ready.
                              maxLength: 316
                              minLength: 1
                              type: string
                          required:
                          - status
                          - type
                          type: object
                        maxItems: 32
                        minItems: 1
                        type: array
                      whenExhausted:
                        default: Stop
                        description: >-
                          What follows the last attempt. Stop leaves the host on and waits. KeepTrying
                          goes on as the budget allows. ReplaceMachine hands a Cluster API Machine to its
                          owner, and is Stop elsewhere.
                        enum:
                        - Stop
                        - KeepTrying
                        - ReplaceMachine
                        type: string
                    type: object
                type: object
            type: object
        type: object
    served: true
    storage: true
