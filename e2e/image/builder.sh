#!/bin/sh
# Lays out a stand-in for the Rust image from this machine: its toolchain, the Debian packages that compile and link,
# and the crates of Cargo.lock. With it the Containerfile compiles where no registry can be reached.
# Usage: builder.sh DIRECTORY, which then is a context for buildah.
set -eu
context=$1
rootfs=$context/rootfs
cd "$(dirname "$0")/../.."

packages=$(apt-cache depends --installed --recurse --important \
    gcc libc6-dev libc-bin bash dash coreutils grep ca-certificates | grep '^[a-z0-9]' | sort -u)

mkdir -p "$rootfs/usr/local" "$rootfs/cargo"
mkdir -m 1777 "$rootfs/tmp"
for directory in bin lib lib64 sbin; do
    mkdir -p "$rootfs/usr/$directory"
    ln -s "usr/$directory" "$rootfs/$directory"
done
{
    # An alternative that is not installed has no files.
    for package in $packages; do dpkg-query --listfiles "$package" 2>/dev/null || true; done
    echo /etc/ssl/certs/ca-certificates.crt
} | grep '^/' | grep -v '^/usr/share/' | sed -E 's,^/(bin|lib|lib64|sbin)/,/usr/\1/,' | sort -u |
    while read -r file; do [ -d "$file" ] || [ ! -e "$file" ] || echo "${file#/}"; done |
    tar -C / -c -T - | tar -C "$rootfs" -x
ln -s gcc "$rootfs/usr/bin/cc"

toolchain=$(rustc --print sysroot)
cp -a "$toolchain/bin" "$toolchain/lib" "$rootfs/usr/local/"

cargo vendor --locked --quiet "$rootfs/cargo/vendor" >/dev/null
cat >"$rootfs/cargo/config.toml" <<END
[source.crates-io]
replace-with = "vendor"
[source.vendor]
directory = "/cargo/vendor"
END

cat >"$context/Containerfile" <<END
FROM scratch
COPY rootfs /
ENV PATH=/usr/local/bin:/usr/bin CARGO_HOME=/cargo
END
