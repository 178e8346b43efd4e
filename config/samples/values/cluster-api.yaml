# Helm values for a Cluster API management cluster whose Clusters are in the namespace `sites`.
clusterAPI:
  namespaces: [sites]
