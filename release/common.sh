# shellcheck shell=sh disable=SC2034
# What the steps of a release share. They run in the repository's root; docs/development/releasing.md describes them.

fail() {
    echo "${0##*/}: $*" >&2
    exit 1
}

# need PROGRAM DEBIAN_PACKAGE
need() {
    command -v "$1" >/dev/null || fail "$1 is missing: apt-get install $2"
}

# pack ARCHIVE DIRECTORY NAME: the same files give the same archive, whoever packs them.
pack() {
    tar --sort=name --mtime="$commit_time" --owner=0 --group=0 --numeric-owner -czf "$1" -C "$2" "$3"
}

name=two-node-remediation
version=$(sed -n 's/^version = "\(.*\)"/\1/p' Cargo.toml)
commit_time=$(git log -1 --format=%cI)
[ "${TAG:-v$version}" = "v$version" ] || fail "the tag is $TAG, but Cargo.toml has version $version"
image=${IMAGE:-localhost/$name}
echo "$image" | grep -Eqx '[a-z0-9.:-]+(/[a-z0-9._-]+)+' ||
    fail "IMAGE is $image; it must be REGISTRY/NAME in lower case, without a tag"

# What is attached to the release, and what goes to the registry.
files=$PWD/dist/files
images=$PWD/dist/images
mkdir -p "$files" "$images"

tmp=$(mktemp -d)
trap 'rm -rf "$tmp"' EXIT
trap 'exit 130' INT TERM

# With a store of its own, buildah leaves nothing behind and needs no overlay file system.
private_buildah() {
    buildah --root "$tmp/store" --runroot "$tmp/run" --storage-driver vfs "$@"
}
