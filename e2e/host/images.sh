#!/bin/sh
# Wraps a binary in three images, and leaves them in a folder: the chart's default, a later one whose binary differs, and
# one that holds a pod's namespaces. Usage, as root: images.sh BINARY FOLDER
set -eu
binary=$1 folder=$2
cd "$(dirname "$0")/../.."
command -v buildah >/dev/null || { echo "buildah is missing: apt-get install buildah" >&2 && exit 1; }
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
private_buildah() { buildah --storage-driver vfs --root "$work/store" --runroot "$work/run" "$@"; }
name=localhost/two-node-remediation
version=$(sed -n 's/^appVersion: //p' deploy/chart/Chart.yaml)

cp "$binary" "$work/tnr"
for tag in "$version" later; do
    deploy/rootfs.sh "$work/tnr" "$work/$tag/rootfs"
    private_buildah build --quiet --isolation chroot -f deploy/Containerfile --target local -t "$name:$tag" "$work/$tag"
    echo later >>"$work/tnr"
done
container=$(private_buildah from --pull-never "$name:$version")
private_buildah config --cmd 'host wait' "$container"
private_buildah commit --quiet "$container" "$name:pause"
for tag in "$version" later pause; do
    private_buildah push --quiet "$name:$tag" "docker-archive:$folder/image-$tag.tar:$name:$tag"
done
