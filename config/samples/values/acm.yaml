# Helm values for an ACM hub, where each cluster has a namespace of its own. Nothing here has been run on ACM.
# The hub may read the Secrets of a namespace only once ../acm/rights.yaml has been applied there.
fleet:
  namespaces: ["*"]
