#!/bin/sh
# Prints the directory that holds prometheus and promtool. Unless they are on PATH, it first unpacks them into the
# user's cache, from Debian's package or else from Prometheus's own release. conda-forge's build has no promtool.
set -eu

if promtool=$(command -v promtool) && [ -x "${promtool%/*}/prometheus" ]; then
    echo "${promtool%/*}"
    exit
fi

# Package lists of our own, so that this needs no root.
from_debian() {
    command -v apt-get || return
    set -- -qq -o "Dir::State::Lists=$PWD/lists" -o "Dir::Cache=$PWD/cache"
    mkdir -p lists/partial cache && apt-get "$@" update && apt-get "$@" download prometheus &&
        dpkg-deb --extract prometheus_*.deb . && mv usr/bin/prometheus usr/bin/promtool ../bin/
}

from_release() {
    version=2.53.0
    name=prometheus-$version.linux-$(uname -m | sed 's/x86_64/amd64/; s/aarch64/arm64/')
    url=https://github.com/prometheus/prometheus/releases/download/v$version
    curl -fsSL --max-time 900 --remote-name-all "$url/$name.tar.gz" "$url/sha256sums.txt" &&
        sha256sum --check --ignore-missing sha256sums.txt &&
        tar -xzf "$name.tar.gz" -C ../bin --no-same-owner --strip-components=1 "$name/prometheus" "$name/promtool"
}

prefix=${XDG_CACHE_HOME:-$HOME/.cache}/two-node-remediation/prometheus
mkdir -p "$prefix/bin"
exec 9>"$prefix/lock"
flock 9
if [ ! -e "$prefix/complete" ]; then
    mkdir -p "$prefix/downloads"
    (cd "$prefix/downloads" && { from_debian || from_release; }) >&2 || {
        echo "install-prometheus: put prometheus and promtool on PATH, as with: apt-get install prometheus" >&2
        exit 1
    }
    rm -rf "$prefix/downloads"
    touch "$prefix/complete"
fi
echo "$prefix/bin"
