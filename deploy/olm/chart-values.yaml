# The values with which the real chart is rendered for the bundle and for config/olm/rbac.yaml. A Subscription cannot add
# rights, so all that it can turn on is on here. templates/bundle.yaml takes the flags away again.
openshift:
  enabled: true
  nodeNames: [master-0, master-1]
trigger:
  enabled: true
metrics:
  secure: true
