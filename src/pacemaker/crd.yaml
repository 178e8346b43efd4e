# For clusters where `tnr collect` reports on Pacemaker. OpenShift 4.22 and later bring their own
# CRD of this name: do not apply this one there.
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: pacemakerclusters.etcd.openshift.io
spec:
  group: etcd.openshift.io
  scope: Cluster
  names:
    kind: PacemakerCluster
    plural: pacemakerclusters
    singular: pacemakercluster
  versions:
    - name: v1
      served: true
      storage: true
      subresources:
        status: {}
      additionalPrinterColumns:
        - name: Healthy
          type: string
          jsonPath: .status.conditions[?(@.type=="Healthy")].status
        - name: Sampled
          type: date
          jsonPath: .status.lastUpdated
      schema:
        openAPIV3Schema:
          description: The latest sample of a two-node Pacemaker cluster. A True condition is always good.
          type: object
          x-kubernetes-validations:
            - rule: self.metadata.name == 'cluster'
              message: the only PacemakerCluster is called "cluster"
          properties:
            status:
              type: object
              required: [lastUpdated, conditions, nodes]
              properties:
                lastUpdated:
                  description: When the collector began to read this sample, on its own clock.
                  type: string
                  format: date-time
                  x-kubernetes-validations:
                    - rule: self >= oldSelf
                      message: an older sample cannot replace a newer one
                conditions:
                  description: Healthy, InService and NodeCountAsExpected.
                  type: array
                  maxItems: 8
                  items: &condition
                    type: object
                    required: [type, status]
                    properties:
                      type: {type: string}
                      status: {type: string, enum: ["True", "False", Unknown]}
                      reason: {type: string}
                      message: {type: string}
                      lastTransitionTime:
                        description: The time of the sample, not of a change.
                        type: string
                        format: date-time
                nodes:
                  description: The configured nodes, online or not.
                  type: array
                  maxItems: 5
                  items:
                    type: object
                    required: [nodeName, addresses, conditions, resources]
                    properties:
                      nodeName:
                        description: The node's name, in both Pacemaker and Kubernetes.
                        type: string
                      addresses:
                        description: The first is the node's etcd peer address.
                        type: array
                        maxItems: 8
                        items:
                          type: object
                          required: [address]
                          properties:
                            type: {type: string}
                            address: {type: string}
                      conditions:
                        description: Healthy, Online, InService, Active, Ready, Clean, Member, FencingAvailable and FencingHealthy.
                        type: array
                        maxItems: 16
                        items: *condition
                      resources:
                        description: The node's instances of Kubelet and Etcd.
                        type: array
                        maxItems: 8
                        items:
                          type: object
                          required: [name, conditions]
                          properties:
                            name: {type: string}
                            conditions: &resourceConditions
                              description: Healthy, InService, Managed, Enabled, Operational, Active, Started and Schedulable.
                              type: array
                              maxItems: 16
                              items: *condition
                      fencingAgents:
                        description: The devices that fence this node, wherever they run.
                        type: array
                        maxItems: 8
                        items:
                          type: object
                          required: [name, conditions]
                          properties:
                            name: {type: string}
                            method: {type: string}
                            conditions: *resourceConditions
