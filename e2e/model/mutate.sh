#!/usr/bin/env bash
# Proves that the checks can fail: takes the code that keeps a promise out of a copy of the source, and
# demands that the model finds that promise broken, or that the safeguard's own unit test fails. The
# lists are in mutations/. Arguments pick the mutations whose description contains one of them.
set -euo pipefail

root=$(cd "$(dirname "$0")/../.." && pwd)
wanted=("${@:-}")
copy=$(mktemp -d)
trap 'rm -rf "$copy"' EXIT
cp -R "$root"/{Cargo.toml,Cargo.lock,crds,src,e2e} "$copy"
cd "$copy"

# Under another version and binary name the copy shares the built dependencies and overwrites
# nothing. It is cut down to the modules at hand, so that it builds in seconds.
export CARGO_TARGET_DIR=${CARGO_TARGET_DIR:-$root/target} CARGO_INCREMENTAL=1
sed -i -e '0,/^version = .*/s//version = "0.0.0-mutant"/' -e '/^\[\[bin\]\]/,/^name/s/^name.*/name = "mutant"/' Cargo.toml
echo 'fn main() {}' >src/main.rs
sed -i -e '/^pub mod install;/d' -e '/^pub mod rescue;/d' src/host/mod.rs

keep_modules() {
    printf 'pub mod %s;\n' text identity "$@" >src/lib.rs
}

# search TEST FAULTS: every history with 1 or 2. Only the long runs are worth optimising.
search() {
    local long=$(($2 > 1))
    TNR_VERIFY=$long cargo test --config "profile.dev.package.two-node-remediation.opt-level=$((long * 2))" \
        --test model "$1" >log 2>&1
}

unit_tests() {
    cargo test --lib "$@" >log 2>&1
}

# A check that fails without any mutation would seem to catch them all.
must_pass() {
    "$@" || {
        cat log
        echo "this fails before any mutation: $*" >&2
        exit 1
    }
}

tried=0
failed=0

# try DESCRIPTION FILE OLD NEW PATTERN COMMAND...: the command must fail, with a line that matches.
try() {
    local description=$1 file=$2 old=$3 new=$4 pattern=$5 text verdict
    shift 5
    grep -qF "$(printf '%s\n' "${wanted[@]}")" <<<"$description" || return 0
    tried=$((tried + 1))
    text=$(<"$file")
    if [[ $text != *"$old"* ]]; then
        verdict="FAILED: $file no longer has: $old"
    else
        printf '%s\n' "${text/"$old"/"$new"}" >"$file"
        if "$@"; then
            verdict="FAILED: it survived"
        elif ! verdict=$(grep -m1 "$pattern" log); then
            tail -n 60 log
            verdict="FAILED: no line matches $pattern"
        fi
        printf '%s\n' "$text" >"$file"
    fi
    [[ $verdict != FAILED* ]] || failed=$((failed + 1))
    printf '%s\n    %s\n' "$description" "$verdict"
}

# mutate PROPERTY FAULTS DESCRIPTION FILE OLD NEW, for a file under src/plan and the model in $model.
mutate() {
    TNR_PROPERTY=$1 try "$3" "src/plan/$4" "$5" "$6" "^violated: $1:" search "$model" "$2"
}

# mutate_unit TEST DESCRIPTION FILE OLD NEW, for a file under src.
mutate_unit() {
    try "$2" "src/$3" "$4" "$5" "^test .*$1.* FAILED" unit_tests "$1"
}

keep_modules api pacemaker plan

model=search
must_pass search "$model" 1
# shellcheck source=e2e/model/mutations/controller.sh
source e2e/model/mutations/controller.sh

model=rescue_keeps_its_promises
must_pass search "$model" 1
# shellcheck source=e2e/model/mutations/rescue.sh
source e2e/model/mutations/rescue.sh

must_pass unit_tests
# shellcheck source=e2e/model/mutations/planner.sh
source e2e/model/mutations/planner.sh

keep_modules api clock host kubernetes pacemaker plan platform redfish
must_pass unit_tests
# shellcheck source=e2e/model/mutations/readers.sh
source e2e/model/mutations/readers.sh

echo "$((tried - failed)) of $tried mutations were caught"
((tried > 0 && failed == 0))
