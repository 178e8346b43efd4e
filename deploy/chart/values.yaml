# The chart of a release names its image. Otherwise build one from deploy/Containerfile, and name it here.
image:
  repository: localhost/two-node-remediation
  # Defaults to the chart's appVersion.
  tag: ""
  # Wins over the tag. Mirroring by ImageDigestMirrorSet needs it.
  digest: ""
imagePullSecrets: []

# One for each node, so that one outlives either node. Only a single-node management cluster wants 1.
replicas: 2

# The TwoNodeRemediationTemplate `power-cycle`, made in every watched namespace.
template:
  create: true
  # The remediation's spec: kubectl explain twonoderemediation.spec
  spec: {}

# For clusters with no health checker: remediate a Node that stays unhealthy.
trigger:
  enabled: false
  template: power-cycle
  after: 5m

# The services on both hosts: `tnr rescue`, and `tnr collect` where nothing else publishes Pacemaker's state.
hosts:
  # A privileged pod on each host installs and upgrades them. They run on without it.
  enabled: false
  # What that pod does: install or uninstall. With none there is no pod, and you run `tnr host install` yourself.
  action: install
  # The nodes that run Pacemaker. Empty means the control-plane nodes.
  nodeSelector: {}
  # Where the hosts reach the API while either node is down. Empty means the address of the Service `kubernetes`.
  apiServer: ""
  # How long a host that boots alone waits before it powers its peer on.
  rescueAfter: 5m
  # The Pacemaker primitives that run the kubelet and etcd.
  kubeletResource: kubelet
  etcdResource: etcd
  # Off OpenShift, where the collector asks for etcd's voters. The paths are the hosts', and these are kubeadm's.
  etcd:
    endpoint: https://127.0.0.1:2379
    ca: /etc/kubernetes/pki/etcd/ca.crt
    cert: /etc/kubernetes/pki/etcd/healthcheck-client.crt
    key: /etc/kubernetes/pki/etcd/healthcheck-client.key

# Report what would be done, and start no attempt. With hosts.enabled, this holds for `tnr rescue` too.
dryRun: false

# Switch nothing, as after `tnr pause`: true, or a text that says why. On a hub, this holds the hub, and not the
# installations at its sites. It takes effect as the pods are replaced.
paused: false

# How often each site's BMCs and readiness are probed.
probeInterval: 5m

openshift:
  # Serve MachineHealthChecks in openshift-machine-api, and use Pacemaker's fencing credentials.
  enabled: false
  # Grants `get` on openshift-etcd/fencing-credentials-<node> for exactly these nodes.
  nodeNames: []
  # Further Secrets in openshift-etcd: those named after a MAC address's hash, and those that only their BMC's UUID
  # matches with a node.
  fencingSecretNames: []
  # BareMetalHost credentials in openshift-machine-api, for nodes with no fencing Secret.
  bmcSecretNames: []
  # For a release payload: sets release.openshift.io/feature-set on every manifest.
  featureSets: []

clusterAPI:
  # Namespaces whose Clusters are served. Grants `get` on their Secrets. A remediation there never means a Node of
  # this cluster.
  namespaces: []
  # For Clusters annotated remediation.twonode.io/rescue: how long a host of an unreachable site must be off.
  rescueAfter: 5m

# For a hub without Cluster API, such as ACM's.
fleet:
  # Namespaces whose Secrets with the label remediation.twonode.io/site are sites. Grants `get` and `list` on their
  # Secrets. With ["*"], it is each namespace in which you bind the ClusterRole two-node-remediation-site.
  namespaces: []
  # The same setting as clusterAPI.rescueAfter, over which it wins.
  rescueAfter: ""

caBundle:
  # A ConfigMap of PEM certificates: further authorities for the BMCs. With openshift.enabled, the default is the
  # cluster's trusted bundle. That has a company's authority only if the cluster Proxy's spec.trustedCA names it.
  configMap: ""

# For BMCs that only the host's routes reach. The namespace must then allow privileged pods.
hostNetwork: false
# Change them if hostNetwork makes them collide.
ports:
  metrics: 8080
  health: 8081

log:
  # text or json
  format: text
  # A RUST_LOG filter.
  level: info

# No memory limit: being killed while a host is off delays its power-on. Raise the request for a fleet.
resources:
  requests:
    cpu: 10m
    memory: 32Mi
# It must leave a node for each replica.
nodeSelector: {}
# Added to those for the control-plane taints.
tolerations: []
# "" for none.
priorityClassName: system-cluster-critical

# On every object but the CRDs, and on the pods.
commonLabels: {}
commonAnnotations: {}
podLabels: {}
podAnnotations: {}

extraEnv: []
extraVolumes: []
extraVolumeMounts: []

metrics:
  # Serve them over TLS, and only to accounts that may get /metrics.
  secure: false
  # A Secret with tls.crt and tls.key, and for the ServiceMonitor ca.crt. With openshift.enabled, the default is a
  # serving certificate from OpenShift.
  certSecret: ""

# Both need the Prometheus Operator's CRDs.
serviceMonitor:
  enabled: false
  labels: {}
prometheusRule:
  enabled: false
  labels: {}
  # The URL of docs/runbooks.md. Each alert then has a runbook_url to its section.
  runbookURL: ""

networkPolicy:
  enabled: false
  # NetworkPolicy peers that may scrape. Empty allows any.
  metricsFrom: []
  # TCP ports of the API servers and the BMCs. DNS is always allowed.
  egressPorts: [443, 6443]
