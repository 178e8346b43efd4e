#!/bin/sh
# Builds the parts of a release that are for this machine's architecture: the host binary, its SBOM and the image.
set -eu
cd "$(dirname "$0")/.."
# shellcheck source=release/common.sh
. release/common.sh
need buildah buildah
need readelf binutils

# RHEL 9's, which OpenShift's hosts have.
oldest_glibc=2.34
arch=$(uname -m | sed 's/x86_64/amd64/; s/aarch64/arm64/')
package=tnr-$version-linux-$arch

cargo build --release --locked --bin tnr
binary=${CARGO_TARGET_DIR:-target}/release/tnr
needed=$(readelf --version-info "$binary" | sed -n 's/.*Name: GLIBC_\([0-9][0-9.]*\).*/\1/p' | sort -V | tail -n 1)
[ -n "$needed" ] || fail "$binary does not link glibc"
printf '%s\n' "$needed" $oldest_glibc | sort -V --check=quiet ||
    fail "$binary needs glibc $needed, and RHEL 9 has $oldest_glibc; build it on Debian 12"

install -D -t "$tmp/$package" "$binary"
install -m 644 -t "$tmp/$package" LICENSE deploy/collect/tnr-collect.service deploy/rescue/tnr-rescue.service
pack "$files/$package.tar.gz" "$tmp" "$package"

cyclonedx=$(.ci/install-tool.sh cargo-cyclonedx)
"$cyclonedx" cyclonedx --format json --spec-version 1.5 --override-filename "$package.cdx"
mv "$package.cdx.json" "$files/"

deploy/rootfs.sh "$binary" "$tmp/context/rootfs"
private_buildah build --quiet --file deploy/Containerfile --target local --tag localhost/part \
    --label "org.opencontainers.image.version=$version" \
    --label "org.opencontainers.image.revision=$(git rev-parse HEAD)" "$tmp/context" >/dev/null
rm -f "$images/linux-$arch.tar"
private_buildah push --quiet localhost/part "oci-archive:$images/linux-$arch.tar"
