#!/bin/sh
# Renders the manifests that derive from the chart. With --check it writes nothing and fails if one is out of date.
set -eu
cd "$(dirname "$0")/.."

case ${1-} in
  "" | --check) mode=${1-} ;;
  *) echo "usage: generate.sh [--check]" >&2 && exit 2 ;;
esac
command -v helm >/dev/null || { echo "generate.sh needs helm on PATH" >&2 && exit 1; }
tmp=$(mktemp -d)
trap 'rm -rf "$tmp"' EXIT

# No template object: kubectl cannot apply a custom resource together with its CRD.
render() {
  helm template two-node-remediation deploy/chart --namespace two-node-remediation --set template.create=false "$@" \
    >"$tmp/rendered" 2>"$tmp/log" || { cat "$tmp/log" >&2 && exit 1; }
  # Helm's versions differ in blank lines.
  grep -v -e '^# Source: ' -e '^$' "$tmp/rendered" >"$tmp/body"
}

# Prints the documents of the last rendering that match a pattern.
documents() {
  awk -v pattern="$1" '
    function flush() { if (document ~ pattern) printf "%s", document; document = "" }
    /^---$/ { flush() }
    { document = document $0 "\n" }
    END { flush() }' "$tmp/body"
}

emit() {
  { echo "# Generated from deploy/chart by deploy/generate.sh. Do not edit." && cat; } >"$tmp/out"
  if [ "$mode" != --check ]; then
    cp "$tmp/out" "$1"
  elif ! diff -u "$1" "$tmp/out"; then
    echo "$1 is out of date: run deploy/generate.sh" >&2
    exit 1
  fi
}

# The Namespace and the CRDs go without the chart's label, so deleting by that label keeps the ledger.
render
{
  printf 'apiVersion: v1\nkind: Namespace\nmetadata:\n  name: two-node-remediation\n'
  for crd in crds/*.yaml; do
    echo ---
    grep -v -e '^---$' -e '^#' "$crd"
  done
  cat "$tmp/body"
} | emit deploy/install.yaml

render --values config/samples/values/openshift.yaml
documents '\n  namespace: "openshift-' | emit config/openshift/rbac.yaml

render --set serviceMonitor.enabled=true --set prometheusRule.enabled=true
documents 'apiVersion: monitoring.coreos.com/' | emit config/monitoring/monitoring.yaml
