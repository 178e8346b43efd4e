#!/bin/sh
# Joins the architectures' images into one, and packs the chart, install.yaml and the OLM bundle that name it.
set -eu
cd "$(dirname "$0")/.."
# shellcheck source=release/common.sh
. release/common.sh
need buildah buildah
PATH=$(e2e/harness/install-tools.sh):$PATH
deploy/generate.sh --check
grep -qx "appVersion: $version" deploy/chart/Chart.yaml || fail "the chart is not for version $version"

private_buildah manifest create all >/dev/null
for part in "$images"/linux-*.tar; do
    [ -e "$part" ] || fail "there is no image to join: make dist-build"
    private_buildah manifest add all "oci-archive:$part" >/dev/null
done
rm -rf "$images/controller" "$images/bundle"
private_buildah manifest push --quiet --all --digestfile "$images/digest" all "oci:$images/controller"

# A disconnected site can mirror only an image that is named by its digest.
pin="s|localhost/$name:$version|$image@$(cat "$images/digest")|"
sed "$pin" deploy/install.yaml >"$files/install.yaml"

cp -R bundle "$tmp/"
sed -i "$pin" "$tmp"/bundle/manifests/*.clusterserviceversion.yaml
pack "$files/$name-bundle-$version.tar.gz" "$tmp" bundle
private_buildah build --quiet --tag localhost/bundle "$tmp/bundle" >/dev/null
private_buildah push --quiet localhost/bundle "oci:$images/bundle"

# The chart names the image by its tag, since a digest in its defaults would win over a user's image.tag.
cp -R deploy/chart "$tmp/"
cp LICENSE "$tmp/chart/"
url=$(printf %s "${RUNBOOK_URL-}" | sed 's/[&|\\]/\\&/g')
sed -i -e "s|repository: localhost/$name|repository: $image|" -e "s|runbookURL: \"\"|runbookURL: \"$url\"|" \
    "$tmp/chart/values.yaml"
helm lint --quiet --strict "$tmp/chart"
helm package --destination "$files" "$tmp/chart" >/dev/null

echo "$image" >"$images/name"
cd "$files"
rm -f SHA256SUMS
sha256sum -- * >"$tmp/SHA256SUMS"
mv "$tmp/SHA256SUMS" .
cat SHA256SUMS
