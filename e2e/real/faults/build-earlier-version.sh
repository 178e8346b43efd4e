#!/bin/sh
# Prints the path of the tnr that this one must be able to share a ledger with. Unless the user's cache has it, it is
# built from this repository's history.
set -eu

commit=3e68bb47dc2b2c5256dbebd173d93927592beee3
name=tnr-3e68bb4
cache=${XDG_CACHE_HOME:-$HOME/.cache}/two-node-remediation

if [ ! -x "$cache/$name" ]; then
    cd "$(dirname "$0")/../../.."
    if ! git cat-file -e "$commit^{commit}" 2>/dev/null; then
        echo "Commit $commit is not in this clone. Run git fetch --unshallow, or set TNR_EARLIER_BINARY to a build of it." >&2
        exit 1
    fi
    target=$(realpath -m "${CARGO_TARGET_DIR:-target}")
    source=$(mktemp -d)
    trap 'rm -rf "$source"' EXIT
    git archive "$commit" | tar -x -C "$source"

    # It is built in our own target directory, to share the dependencies. Under other names it replaces nothing there.
    sed -i "s/^name = \"two-node-remediation\"/name = \"$name\"/" "$source/Cargo.toml" "$source/Cargo.lock"
    sed -i "/^\[\[bin\]\]/,/^name/s/^name = .*/name = \"$name\"/" "$source/Cargo.toml"
    # There are no examples, but asking for them gives the dependencies the features that they have in a test build.
    cargo build --manifest-path "$source/Cargo.toml" --target-dir "$target" --bins --examples >&2

    mkdir -p "$cache"
    cp "$target/debug/$name" "$cache/$name.$$"
    mv "$cache/$name.$$" "$cache/$name"
fi
echo "$cache/$name"
