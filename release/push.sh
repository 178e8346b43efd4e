#!/bin/sh
# Pushes the image, the bundle's image and the chart to the registry that they were assembled for. Log in first.
set -eu
cd "$(dirname "$0")/.."
IMAGE=$(cat dist/images/name) || { echo "push.sh: nothing is assembled: make dist" >&2 && exit 1; }
# shellcheck source=release/common.sh
. release/common.sh
need skopeo skopeo
PATH=$(e2e/harness/install-tools.sh):$PATH

# install.yaml and the bundle already hold the digest, so it must not change on the way.
skopeo copy --all --preserve-digests "oci:$images/controller" "docker://$image:$version"
skopeo copy "oci:$images/bundle" "docker://$image-bundle:$version"
helm push "$files/$name-$version.tgz" "oci://${image%/*}/charts"
