#!/bin/sh
# Prints the directory that holds cargo-deny.
# Unless it is there already, it first installs a pinned version into the user's cache.
set -eu

version=0.19.0
cache=${XDG_CACHE_HOME:-$HOME/.cache}/two-node-remediation
prefix=$cache/cargo-deny-$version

install_cargo_deny() {
    if conda=$(command -v micromamba || command -v conda); then
        "$conda" create --yes --quiet --prefix "$prefix" --override-channels --channel conda-forge \
            "cargo-deny=$version"
    else
        cargo install --locked cargo-deny --version "$version" --root "$prefix"
    fi
}

mkdir -p "$cache"
exec 9>"$cache/cargo-deny.lock"
flock 9
if [ ! -e "$prefix/complete" ]; then
    echo "Installing cargo-deny $version into $prefix" >&2
    rm -rf "$prefix"
    install_cargo_deny >&2
    touch "$prefix/complete"
fi
echo "$prefix/bin"
