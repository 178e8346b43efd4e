# Makes the cluster edge-17 a site of this hub. Not run on ACM.
#
# This adds a label and an annotation to the Secret that holds the cluster's kubeconfig already, so apply it with
# `kubectl apply --server-side`. Hive and the installers keep both, but a reinstall makes a new Secret. Its name is:
#
#   kubectl -n edge-17 get clusterdeployment edge-17 -o jsonpath='{.spec.clusterMetadata.adminKubeconfigSecretRef.name}'
apiVersion: v1
kind: Secret
metadata:
  name: edge-17-admin-kubeconfig
  namespace: edge-17
  labels:
    remediation.twonode.io/site: edge-17
  annotations:
    # Leave this out if the hub should only watch the site, and never power its hosts on.
    remediation.twonode.io/rescue: ""
