# Helm values for OpenShift Two-Node with Fencing. On `platform: none`, add trigger.yaml.
openshift:
  enabled: true
  # As `oc get nodes` spells them.
  nodeNames: [master-0, master-1]
