# One for each node, named after it. docs/bmc.md explains the keys.
apiVersion: v1
kind: Secret
metadata:
  name: fencing-credentials-master-0
  namespace: two-node-remediation
stringData:
  address: redfish+https://192.0.2.10/redfish/v1/Systems/1
  # Not Pacemaker's account: failed logins here could lock it.
  username: tnr
  password: change-me
  # For a factory certificate, pin the value that `tnr check` prints:
  # fingerprint: ...
