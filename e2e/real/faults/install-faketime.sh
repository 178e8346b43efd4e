#!/bin/sh
# Prints the path of libfaketime. If the system has none, it unpacks the distribution's package into the user's cache,
# which needs no root.
set -eu

cache=${XDG_CACHE_HOME:-$HOME/.cache}/two-node-remediation/libfaketime

# print_from PREFIX: ends the script if the library is there.
print_from() {
    for folder in "$1"/lib/*/faketime "$1"/lib*/faketime; do
        if [ -f "$folder/libfaketimeMT.so.1" ]; then
            echo "$folder/libfaketimeMT.so.1"
            exit
        fi
    done
}

print_from /usr
print_from "$cache/usr"
mkdir -p "$cache"
if (cd "$cache" && apt-get download libfaketime && dpkg-deb --extract libfaketime_*.deb .) >&2; then
    print_from "$cache/usr"
fi
echo "libfaketime is missing: sudo apt-get update && sudo apt-get install libfaketime" >&2
exit 1
