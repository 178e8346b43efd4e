#!/bin/sh
# Prints the path of sushy-emulator, after installing the pinned version into the user's cache if need be.
set -eu

version=2.2.0
cache=${XDG_CACHE_HOME:-$HOME/.cache}/two-node-remediation
venv=$cache/sushy-tools-$version

mkdir -p "$cache"
exec 9>"$venv.lock"
flock 9
if [ ! -e "$venv/complete" ]; then
    echo "Installing sushy-tools $version into $venv" >&2
    python3 -m venv --clear "$venv" >&2 || {
        echo "install-sushy-tools: Python 3 with venv is needed: apt-get install python3-venv" >&2
        exit 1
    }
    "$venv/bin/pip" install --quiet --disable-pip-version-check --no-compile "sushy-tools==$version" bcrypt >&2
    touch "$venv/complete"
fi
echo "$venv/bin/sushy-emulator"
