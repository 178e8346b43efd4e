#!/bin/sh
# Builds the image with the manual's own command, and checks that both spellings of the local form give the same image.
# Usage, as root on Debian: run.sh ARCHIVE. It leaves the manual's image in that file.
#
# buildah gets a store of its own and no network, so it can use only the builder that builder.sh lays out.
set -eu

fail() {
    echo "test-image: $*" >&2
    exit 1
}

[ $# -eq 1 ] || fail "usage: run.sh ARCHIVE"
archive=$(realpath -m "$1")
cd "$(dirname "$0")/../.."
[ "$(id -u)" = 0 ] || fail "needs root, to make namespaces"
command -v buildah >/dev/null || fail "buildah is missing: apt-get install buildah"

state=$(mktemp -d "${TMPDIR:-/tmp}/tnr-image.XXXXXX")
trap 'rm -rf "$state"' EXIT
trap 'exit 130' INT TERM
export BUILDAH_ISOLATION=chroot CONTAINERS_STORAGE_CONF="$state/storage.conf"
printf '[storage]\ndriver = "vfs"\ngraphroot = "%s"\nrunroot = "%s"\n' "$state/store" "$state/run" >"$state/storage.conf"

offline() { unshare --net --mount "$@"; }

# settings IMAGE: its user, environment, command and labels.
settings() { buildah inspect --type image --format '{{.OCIv1.Config}}' "$1"; }

# assert_runs IMAGE
assert_runs() {
    container=$(buildah from --quiet --pull-never "$1")
    offline buildah run "$container" tnr --version | grep '^tnr ' || fail "$1 does not run tnr"
}

e2e/image/builder.sh "$state/builder"
builder=docker.io/library/rust:$(sed -n 's/^rust-version = "\(.*\)"/\1/p' Cargo.toml)-bookworm
offline buildah build --quiet --tag "$builder" "$state/builder" >/dev/null
rm -rf "$state/builder"

IMAGE=localhost/two-node-remediation
export IMAGE
command=$(sed -n 's/^ *\(buildah build .*\) && buildah push .*/\1/p' docs/operations.md)
[ -n "$command" ] || fail "docs/operations.md has no buildah command"
echo "$command"
offline sh -c "$command"
built=$IMAGE:$(sed -n 's/^appVersion: //p' deploy/chart/Chart.yaml)
assert_runs "$built"

# With the builder gone, a local form that tried to compile would fail.
buildah rmi "$builder" >/dev/null
deploy/rootfs.sh "$(buildah mount "$container")/usr/bin/tnr" "$state/local/rootfs"
offline buildah build --quiet -f deploy/Containerfile -t localhost/local --target=local "$state/local" >/dev/null
assert_runs localhost/local
[ "$(settings localhost/local)" = "$(settings "$built")" ] || fail "--target=local gives other settings"

buildah push --quiet "$built" "docker-archive:$state/image.tar:$built"
mkdir -p "$(dirname "$archive")"
mv "$state/image.tar" "$archive"
echo "The manual's command built $built: PASSED"
