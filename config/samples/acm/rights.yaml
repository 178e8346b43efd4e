# Lets a hub that was installed with ../values/acm.yaml look after the site in the namespace edge-17. Not run on ACM.
#
# The hub can then read every Secret there: the cluster's administrator kubeconfig and password, its pull secret, and
# its BMC credentials. It can read none in a namespace without this binding.
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: two-node-remediation-site
  namespace: edge-17
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: two-node-remediation-site
subjects:
  - kind: ServiceAccount
    name: two-node-remediation
    namespace: two-node-remediation
