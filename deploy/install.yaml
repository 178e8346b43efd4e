# Generated from deploy/chart by deploy/generate.sh. Do not edit.
apiVersion: v1
kind: Namespace
metadata:
  name: two-node-remediation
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
              history:
                description: The last 20 things that happened, oldest first.
                items:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
              incidents:
                description: The last ten incidents, oldest first. `tnr history` prints them.
                items:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                type: array
              nodes:
                additionalProperties:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                description: "By node: recent cuts, a power-on still owed, transitions seen, the last BMC probe and the login back-off."
                type: object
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
              replicas:
                additionalProperties:
                  type: object
                  x-kubernetes-preserve-unknown-fields: true
                description: "By node: when the replica there last gave a sign of life."
                type: object
              rollCall:
                description: A count that `tnr check` raises, to see which replicas answer.
                format: int64
                type: integer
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
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: twonoderemediations.remediation.twonode.io
spec:
  group: remediation.twonode.io
  names:
    kind: TwoNodeRemediation
    listKind: TwoNodeRemediationList
    plural: twonoderemediations
    shortNames:
    - tnr
    singular: twonoderemediation
  scope: Namespaced
  versions:
  - additionalPrinterColumns:
    - jsonPath: .status.nodeName
      name: Node
      type: string
    - jsonPath: .status.phase
      name: Phase
      type: string
    - jsonPath: .status.attempts
      name: Attempts
      type: integer
    - jsonPath: .status.conditions[?(@.type=="Processing")].reason
      name: Reason
      type: string
    - jsonPath: .metadata.creationTimestamp
      name: Age
      type: date
    - jsonPath: .status.nextActionTime
      name: Next action
      priority: 1
      type: string
    name: v1alpha1
    schema:
      openAPIV3Schema:
        description: A request to bring one failed node back by power-cycling it through its BMC.
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
          spec:
            default: {}
            description: How the node is remediated. Every field has a default.
            properties:
              budget:
                default: {}
                description: >-
                  The limit on power cuts per host, over all remediations. A replaced host starts
                  afresh.
                properties:
                  cycles:
                    default: 6
                    description: How many times the host may be cut within the period.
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
                  GracefulThenForce asks for a shutdown and cuts the power if that is ignored. GracefulOnly never
                  cuts. Force cuts at once. Never leaves such a node alone. A cut stops the API
                  until Pacemaker has fenced the node.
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
                    description: How long a powered host may take to come back before it is cut again.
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
                    description: How long Pacemaker gets to power on a member that was cut.
                    maxLength: 32
                    type: string
                    x-kubernetes-validations:
                    - message: must be a duration from 1s to 8760h, such as 90s or 1h30m
                      rule: >-
                        self.matches('^([0-9]+([.][0-9]+)?(ms|s|m|h))+$') && duration(self) >=
                        duration('1s') && duration(self) <= duration('8760h')
                  powerOff:
                    default: 2m
                    description: How long a host may take to go off after a cut.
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
          status:
            description: Where the remediation stands, and why.
            properties:
              attempts:
                description: How many attempts have started.
                format: int32
                minimum: 0
                type: integer
              conditions:
                description: >-
                  Permitted is False during a hold, with the guard's name as its reason.
                  Processing is True while the remediation is open. Succeeded is Unknown while working,
                  True on recovery, and False when exhausted or told to stop.
                items:
                  properties:
                    lastTransitionTime:
                      description: When the status last changed.
                      format: date-time
                      type: string
                    message:
                      description: The evidence, and what would change it.
                      type: string
                    observedGeneration:
                      description: The generation of the spec that this condition describes.
                      format: int64
                      type: integer
                    reason:
                      description: The cause, as one word for programs.
                      type: string
                    status:
                      description: True, False or Unknown.
                      enum:
                      - "True"
                      - "False"
                      - Unknown
                      type: string
                    type:
                      description: Permitted, Processing or Succeeded.
                      type: string
                  required:
                  - lastTransitionTime
                  - message
                  - reason
                  - status
                  - type
                  type: object
                maxItems: 8
                type: array
                x-kubernetes-list-map-keys:
                - type
                x-kubernetes-list-type: map
              nextActionTime:
                description: When the present wait ends by itself, if it does.
                format: date-time
                type: string
              nodeName:
                description: The Node that is being remediated.
                type: string
              observedGeneration:
                description: The generation of the spec that this status describes.
                format: int64
                type: integer
              phase:
                description: "The current step. Holding means that a guard is in the way: see the Permitted condition."
                enum:
                - Holding
                - ShuttingDown
                - PoweringOff
                - HandedOff
                - PoweringOn
                - Booting
                - Recovered
                - Exhausted
                type: string
            type: object
        type: object
    served: true
    storage: true
    subresources:
      status: {}
---
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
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
                          The limit on power cuts per host, over all remediations. A replaced host starts
                          afresh.
                        properties:
                          cycles:
                            default: 6
                            description: How many times the host may be cut within the period.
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
                          GracefulThenForce asks for a shutdown and cuts the power if that is ignored. GracefulOnly never
                          cuts. Force cuts at once. Never leaves such a node alone. A cut stops the API
                          until Pacemaker has fenced the node.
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
                            description: How long a powered host may take to come back before it is cut again.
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
                            description: How long Pacemaker gets to power on a member that was cut.
                            maxLength: 32
                            type: string
                            x-kubernetes-validations:
                            - message: must be a duration from 1s to 8760h, such as 90s or 1h30m
                              rule: >-
                                self.matches('^([0-9]+([.][0-9]+)?(ms|s|m|h))+$') && duration(self) >=
                                duration('1s') && duration(self) <= duration('8760h')
                          powerOff:
                            default: 2m
                            description: How long a host may take to go off after a cut.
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
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: two-node-remediation
  namespace: "two-node-remediation"
  labels:
    app.kubernetes.io/name: two-node-remediation
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: two-node-remediation
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: two-node-remediation
  namespace: "two-node-remediation"
  labels:
    app.kubernetes.io/name: two-node-remediation
---
# Health checkers gain these rights by aggregation. A remediation can stop the API, so `edit` and `admin` do not.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: two-node-remediation-checker
  labels:
    app.kubernetes.io/name: two-node-remediation
    cluster.x-k8s.io/aggregate-to-manager: "true"
    rbac.ext-remediation/aggregate-to-ext-remediation: "true"
rules:
  - apiGroups: [remediation.twonode.io]
    resources: [twonoderemediationtemplates]
    verbs: [get, list, watch]
  - apiGroups: [remediation.twonode.io]
    resources: [twonoderemediations]
    verbs: [get, list, watch, create, update, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: two-node-remediation-cluster
  labels:
    app.kubernetes.io/name: two-node-remediation
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get, list, watch, patch]
  - apiGroups: [etcd.openshift.io]
    resources: [pacemakerclusters]
    verbs: [get, list, watch]
  - apiGroups: [remediation.medik8s.io]
    resources: [nodehealthchecks]
    verbs: [list]
  - apiGroups: [""]
    resources: [events]
    verbs: [list]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [etcd-endpoints]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: two-node-remediation-cluster
  labels:
    app.kubernetes.io/name: two-node-remediation
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: two-node-remediation-cluster
subjects:
  - kind: ServiceAccount
    name: two-node-remediation
    namespace: "two-node-remediation"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: two-node-remediation-controller
  namespace: "two-node-remediation"
  labels:
    app.kubernetes.io/name: two-node-remediation
rules:
  - apiGroups: [remediation.twonode.io]
    resources: [powerledgers]
    verbs: [get, create]
  - apiGroups: [remediation.twonode.io]
    resources: [powerledgers/status]
    verbs: [update]
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: two-node-remediation-events
  namespace: "default"
  labels:
    app.kubernetes.io/name: two-node-remediation
rules:
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: two-node-remediation-watch
  namespace: "two-node-remediation"
  labels:
    app.kubernetes.io/name: two-node-remediation
rules:
  - apiGroups: [remediation.twonode.io]
    resources: [twonoderemediations]
    verbs: [get, list, watch, patch, delete]
  - apiGroups: [remediation.twonode.io]
    resources: [twonoderemediations/status]
    verbs: [patch]
  - apiGroups: [remediation.twonode.io]
    resources: [twonoderemediationtemplates]
    verbs: [get, list]
  - apiGroups: [remediation.twonode.io]
    resources: [powerledgers]
    verbs: [list, watch]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: two-node-remediation-controller
  namespace: "two-node-remediation"
  labels:
    app.kubernetes.io/name: two-node-remediation
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: two-node-remediation-controller
subjects:
  - kind: ServiceAccount
    name: two-node-remediation
    namespace: "two-node-remediation"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: two-node-remediation-events
  namespace: "default"
  labels:
    app.kubernetes.io/name: two-node-remediation
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: two-node-remediation-events
subjects:
  - kind: ServiceAccount
    name: two-node-remediation
    namespace: "two-node-remediation"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: two-node-remediation-watch
  namespace: "two-node-remediation"
  labels:
    app.kubernetes.io/name: two-node-remediation
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: Role
  name: two-node-remediation-watch
subjects:
  - kind: ServiceAccount
    name: two-node-remediation
    namespace: "two-node-remediation"
---
apiVersion: v1
kind: Service
metadata:
  name: two-node-remediation
  namespace: "two-node-remediation"
  labels:
    app.kubernetes.io/name: two-node-remediation
spec:
  clusterIP: None
  # A replica that is not ready may still owe a power-on, so it is scraped too.
  publishNotReadyAddresses: true
  selector:
    app.kubernetes.io/name: two-node-remediation
  ports:
    - {name: metrics, port: 8080, targetPort: metrics}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: two-node-remediation
  namespace: "two-node-remediation"
  labels:
    app.kubernetes.io/name: two-node-remediation
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: two-node-remediation
  strategy:
    type: RollingUpdate
    # A third pod would have no node to run on.
    rollingUpdate:
      maxSurge: 0
      maxUnavailable: 1
  template:
    metadata:
      labels:
        app.kubernetes.io/name: two-node-remediation
    spec:
      serviceAccountName: two-node-remediation
      priorityClassName: system-cluster-critical
      # tnr takes up to 25 s to pay or hand over a power-on that it owes.
      terminationGracePeriodSeconds: 35
      enableServiceLinks: false
      affinity:
        podAntiAffinity:
          # Were it only preferred, a drain would leave both replicas on one node.
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels:
                  app.kubernetes.io/name: two-node-remediation
      tolerations:
        - {key: node-role.kubernetes.io/control-plane, operator: Exists, effect: NoSchedule}
        - {key: node-role.kubernetes.io/master, operator: Exists, effect: NoSchedule}
      # No user or group: OpenShift assigns them, and elsewhere the image names one.
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      containers:
        - name: tnr
          image: "localhost/two-node-remediation:0.1.0"
          # A site that has lost a node may have lost its registry too.
          imagePullPolicy: IfNotPresent
          args:
            - run
            - --watch-namespace=two-node-remediation
            - --state-dir=/state
            - --metrics-bind-address=:8080
            - --health-probe-bind-address=:8081
            - --log-format=text
            - --probe-interval=5m
          env:
            - name: POD_NAMESPACE
              valueFrom:
                fieldRef:
                  fieldPath: metadata.namespace
            - name: NODE_NAME
              valueFrom:
                fieldRef:
                  fieldPath: spec.nodeName
            - name: RUST_LOG
              value: "info"
          ports:
            - {name: metrics, containerPort: 8080}
            - {name: health, containerPort: 8081}
          # /healthz asks neither the API nor a BMC: an API outage is part of a remediation.
          livenessProbe:
            httpGet: {path: /healthz, port: health}
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: health}
            timeoutSeconds: 5
            periodSeconds: 5
          resources:
            requests:
              cpu: 10m
              memory: 32Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities:
              drop: [ALL]
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - {name: state, mountPath: /state}
      volumes:
        # In memory, because an owed power-on is kept here with the BMC's credentials.
        - name: state
          emptyDir:
            medium: Memory
            sizeLimit: 64Mi
