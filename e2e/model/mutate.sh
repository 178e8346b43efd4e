#!/usr/bin/env bash
# Proves that the model check can fail: takes the code that keeps a promise out of a copy of the
# planner, and demands that the search finds that promise broken. An argument picks the mutations
# whose description contains it.
set -euo pipefail

root=$(cd "$(dirname "$0")/../.." && pwd)
only=${1:-}
copy=$(mktemp -d)
trap 'rm -rf "$copy"' EXIT
cp -R "$root"/{Cargo.toml,Cargo.lock,crds,src,e2e} "$copy"
cd "$copy"

# Under another version and binary name the copy shares the built dependencies and overwrites
# nothing. It is cut down to what the model needs, so that it builds in seconds.
export CARGO_TARGET_DIR=${CARGO_TARGET_DIR:-$root/target}
sed -i -e '0,/^version = .*/s//version = "0.0.0-mutant"/' -e '/^\[\[bin\]\]/,/^name/s/^name.*/name = "mutant"/' Cargo.toml
echo 'pub mod api; pub mod pacemaker; pub mod plan;' >src/lib.rs
echo 'fn main() {}' >src/main.rs

# search FAULTS: every history with 1 or 2. Only the long runs are worth optimising.
search() {
    local long=$(($1 > 1))
    TNR_VERIFY=$long cargo test --config "profile.dev.package.two-node-remediation.opt-level=$((long * 2))" \
        --test model search >log 2>&1
}

if ! search 1; then
    cat log
    echo "the model fails before any mutation" >&2
    exit 1
fi

tried=0
failed=0

# mutate PROPERTY FAULTS DESCRIPTION FILE OLD NEW
mutate() {
    local property=$1 faults=$2 description=$3 file=src/plan/$4 old=$5 new=$6 text verdict
    [[ $description == *"$only"* ]] || return 0
    tried=$((tried + 1))
    text=$(<"$file")
    if [[ $text != *"$old"* ]]; then
        verdict="FAILED: $file no longer has: $old"
    else
        printf '%s\n' "${text/"$old"/"$new"}" >"$file"
        if TNR_PROPERTY=$property search "$faults"; then
            verdict="FAILED: it survived"
        elif ! verdict=$(grep -m1 "^violated: $property:" log); then
            tail -n 60 log
            verdict="FAILED: it did not end in a violation of $property"
        fi
        printf '%s\n' "$text" >"$file"
    fi
    [[ $verdict != FAILED* ]] || failed=$((failed + 1))
    printf '%s\n    %s\n' "$description" "$verdict"
}

# without_guard PROPERTY FAULTS REASON FUNCTION
without_guard() {
    mutate "$1" "$2" "no $3 guard" guards/table.rs "$4" '|_| None'
}

without_guard NeverBoth 1 OwnNode remediation::own_node
without_guard NeverBoth 1 OtherNodeInProgress remediation::other_node

without_guard NeverTheLastVoter 1 PeerNotVoter peer::not_voter
mutate NeverTheLastVoter 2 "a member is cut on a sample of any age" \
    guards/peer.rs 'age.is_some_and(|age| age <= SHORTEST_OUTAGE)' 'true'
mutate NeverTheLastVoter 2 "the peer's new boot ID is overlooked" \
    guards/peer.rs '.max(record.seen.rebooted_at)' ''

without_guard NeverAgainstPacemaker 1 PacemakerFencing pacemaker::fencing
without_guard NeverAgainstPacemaker 1 InMaintenance pacemaker::maintenance
without_guard NeverAgainstPacemaker 1 StillBooting host::still_booting
mutate NeverAgainstPacemaker 2 "a node that joined after the record is not handed off" \
    attempt/cluster_sync.rs 'target.is_member() || !target.clean' 'false'
mutate NeverAgainstPacemaker 1 "no hand-off" \
    attempt/powering_on.rs '!self.is_hand_off_over(now)' 'false'
mutate NeverAgainstPacemaker 2 "an On without a power state does not wait for the fence" \
    attempt/blind.rs 'now.uptime >= blind_since + wait.0' 'true'

mutate NeverLeftOff 1 "an early On reading settles the attempt" \
    attempt/going_down.rs 'if self.evidence.rebooted {' 'if true { return self.settle(); } else {'
mutate NeverLeftOff 2 "an On reading of any age settles the attempt" \
    attempt/going_down.rs 'taken_after < lapses' 'false'
mutate NeverLeftOff 1 "a lease never lapses" \
    takeover.rs 'now >= self.since + LEASE_DURATION' 'false'
mutate NeverLeftOff 1 "an attempt is not written back to a new ledger" \
    attempt/write_back.rs 'None if has_trace && uid == self.ledger_uid()' 'None if has_trace || uid != self.ledger_uid()'
mutate NeverLeftOff 1 "an attempt is not written back to a restored ledger" \
    attempt/write_back.rs 'None if has_trace && uid' 'None if uid'
mutate NeverLeftOff 1 "no On without a power state" \
    attempt/blind.rs '(is_due &&' '(false &&'

without_guard NeverALoop 1 BudgetSpent host::budget_spent
mutate NeverALoop 1 "a cut is not recorded" \
    attempt/start.rs 'node.spend_cut(self.record.since);' ''
mutate NeverALoop 1 "an Off has no deadline" \
    attempt/off.rs 'recorded_at.min(off.record_by) + OFF_WINDOW' 'Uptime::MAX'
mutate NeverALoop 2 "an attempt that is written back after a lapse gets a further Off" \
    attempt/write_back.rs 'self.lease.is_in_doubt = true;' ''
mutate NeverALoop 1 "a cut that may have landed is given back" \
    attempt/start.rs 'spent != Spent::AttemptAndCut' 'true'
mutate NeverALoop 1 "no retry limit" \
    step.rs 'unlimited || snapshot' 'true || snapshot'

without_guard NeverOnAGuess 1 PacemakerStale pacemaker::stale
mutate NeverOnAGuess 1 "workloads are released before Off is read" \
    attempt/cluster_sync.rs '(self.read_off && self.record.release_workloads)' 'self.record.release_workloads'
mutate NeverOnAGuess 1 "workloads are released without a fence since the last sign of life" \
    fenced.rs 'fences.filter(is_dated).max() > last_sign' 'true'
mutate NeverOnAGuess 1 "no second look at the ledger after a freeze" \
    attempt/powering_on.rs 'self.lease.may_have_lapsed(now.uptime)' 'false'

mutate StatusIsTrue 1 "an attempt in flight is not followed" \
    step.rs 'snapshot.is_in_flight()' 'false'
mutate StatusIsTrue 1 "a host loses its time to boot with the ledger" \
    observations.rs 'if was_under_way &&' 'if false &&'
mutate StatusIsTrue 1 "a clock that is ahead ends the time to boot" \
    step.rs '!(failed && is_timely)' '!failed'
mutate NeverALoop 1 "a clock that is behind corrects the ledger" \
    future_times.rs 'sampled_at.filter(|it| is_future(*it, wall))' 'None::<Timestamp>'
mutate HoldsEnd 1 "a stored time in the future is believed" \
    future_times.rs '*time = now;' ''
mutate HoldsEnd 1 "a passing state holds for ever" \
    bmc.rs 'bmc.count_as_on();' ''
mutate HoldsEnd 1 "the budget never frees up" \
    ledger.rs '.filter(|until| now < *until)' ''
mutate SiteRecovers 2 "no wait for the write-back to a new ledger" \
    ledger_loss.rs 'now < at + LEASE_DURATION' 'false'
mutate SiteRecovers 2 "no wait for the write-back to a restored ledger" \
    ledger_loss.rs 'if has_gone_back || ' 'if '
mutate SiteRecovers 1 "an attempt waits for ever for a passing state" \
    attempt/reading.rs 'now.uptime >= since + timeout.0' 'false'
mutate SiteRecovers 1 "a recovered remediation is not deleted" \
    step.rs 'Step::Recovered { kept }' 'Step::Recovered { kept: Some("") }'

# `tnr rescue` has a small model of its own, so from here on the search is that one.
search() {
    TNR_VERIFY=0 cargo test --config profile.dev.package.two-node-remediation.opt-level=0 \
        --test model rescue_keeps_its_promises >log 2>&1
}

if ! search; then
    cat log
    echo "the model of rescue fails before any mutation" >&2
    exit 1
fi

# without_rescue_hold NAME OLD [NEW]
without_rescue_hold() {
    mutate NoActionUnderHold 1 "rescue: no hold for $1" rescue/hold.rs "$2" "${3:-None}"
}

without_rescue_hold maintenance 'cluster.maintenance.clone()'
without_rescue_hold standby 'cluster.standby.clone()'
without_rescue_hold "systemd's shutdown" 'snapshot.stopping.clone()'
without_rescue_hold "the hold file" 'snapshot.hold_file.clone()'
without_rescue_hold "a pause" 'record.pause.clone()'
without_rescue_hold "Pacemaker's shutdown" 'cluster.is_stopping' false
without_rescue_hold "a peer never seen" 'record.peer.as_ref() != Some(&cluster.peer)' false
without_rescue_hold "a peer that stayed away" 'record.stayed_away' false
mutate WakesWithinBudget 1 "rescue: no budget" \
    rescue/budget.rs 'counting.len() < MAX_WAKES' 'true'
mutate WakesWithinBudget 1 "rescue: a wake is not recorded" \
    rescue/mod.rs 'budget::spend(&mut record.wakes, now.wall);' ''
mutate WakesWithinBudget 1 "rescue: a clock that is set forward renews the budget" \
    rescue/budget.rs 'keep_ages(record, expected, jump);' ''
mutate WakeOnlyAfterOff 1 "rescue: no wait for --after" \
    rescue/mod.rs 'now.uptime < first.uptime + policy.after' 'false'
mutate NoFenceLoop 1 "rescue: retries without end" \
    rescue/mod.rs 'retries >= MAX_FENCE_RETRIES' 'false'
mutate NoFenceLoop 1 "rescue: retries without spacing" \
    rescue/mod.rs 'now.uptime < self.retried_at + spacing' 'false'
mutate RescueNeverCuts 1 "rescue: a retry beside a pending fence" \
    rescue/cluster.rs 'if self.is_fence_pending' 'if false'
mutate SiteComesBack 1 "rescue: a peer that left just before is not woken" \
    rescue/memory.rs 'Duration::from_mins(10)' 'Duration::ZERO'

echo "$((tried - failed)) of $tried mutations were caught"
((tried > 0 && failed == 0))
