#!/bin/sh
# Prints the path of a program that checks or packages this project: actionlint, cargo-cyclonedx or cargo-deny.
# Unless it is there already, it first installs a pinned version into the user's cache.
set -eu

tool=${1-}
case $tool in
actionlint) version=1.7.12 ;;
cargo-cyclonedx) version=0.5.10 ;;
cargo-deny) version=0.19.0 ;;
*) echo "usage: install-tool.sh actionlint|cargo-cyclonedx|cargo-deny" >&2 && exit 2 ;;
esac
cache=${XDG_CACHE_HOME:-$HOME/.cache}/two-node-remediation
prefix=$cache/$tool-$version

download_actionlint() (
    name=actionlint_${version}_linux_$(uname -m | sed 's/x86_64/amd64/; s/aarch64/arm64/').tar.gz
    sums=actionlint_${version}_checksums.txt
    url=https://github.com/rhysd/actionlint/releases/download/v$version
    mkdir -p "$prefix/bin"
    cd "$prefix"
    curl -fsSL --max-time 900 --remote-name-all "$url/$name" "$url/$sums"
    sha256sum --check --ignore-missing "$sums"
    tar -xzf "$name" -C bin --no-same-owner actionlint
)

install_tool() {
    # conda-forge has no cargo-cyclonedx.
    if [ "$tool" != cargo-cyclonedx ] && conda=$(command -v micromamba || command -v conda); then
        "$conda" create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge "$tool=$version"
    elif [ "$tool" = actionlint ]; then
        download_actionlint
    else
        cargo install --locked "$tool" --version "$version" --root "$prefix"
    fi
}

mkdir -p "$cache"
exec 9>"$cache/$tool.lock"
flock 9
if [ ! -e "$prefix/complete" ]; then
    echo "Installing $tool $version into $prefix" >&2
    rm -rf "$prefix"
    install_tool >&2
    touch "$prefix/complete"
fi
echo "$prefix/bin/$tool"
