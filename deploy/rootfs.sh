#!/bin/sh
# Lays out the image's whole file system: tnr, the libraries that it links and this machine's CA roots.
set -eu

fail() {
  echo "rootfs.sh: $*" >&2
  exit 1
}

[ $# -eq 2 ] || fail "usage: rootfs.sh BINARY DIRECTORY"
binary=$1 root=$2
[ -x "$binary" ] || fail "$binary is not a program; build it with cargo build --release --locked"
# Whatever else a directory holds would end up in the image.
[ ! -e "$root" ] || fail "$root exists; remove it first"

for roots in /etc/ssl/certs/ca-certificates.crt /etc/pki/tls/certs/ca-bundle.crt ""; do
  [ ! -s "$roots" ] || break
done
[ -n "$roots" ] || fail "no CA bundle found; install ca-certificates"

libraries=$(ldd "$binary") || fail "ldd cannot read $binary"
case $libraries in *"not found"*) fail "$binary needs a library that is missing: $libraries" ;; esac

umask 022
install -D -m 755 "$binary" "$root/usr/bin/tnr"
install -D -m 644 "$roots" "$root/etc/ssl/certs/ca-certificates.crt"
install -D -m 644 "$(dirname "$0")/../LICENSE" "$root/licenses/LICENSE"
echo "$libraries" | grep -o '/[^ ]*' | while read -r library; do
  install -D -m 755 "$library" "$root$library"
done
