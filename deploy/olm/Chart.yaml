# Not for installing: deploy/generate.sh renders it, to turn the real chart's manifests into an OLM bundle's.
apiVersion: v2
name: olm
version: 0.0.0
