# shellcheck shell=bash
# The safeguards that the model of the controller must miss. mutate.sh reads this.

# without_guard PROPERTY FAULTS REASON FUNCTION
without_guard() {
    mutate "$1" "$2" "no $3 guard" guards/table.rs "$4" '|_| None'
}

without_guard NeverBoth 1 OwnNode remediation::own_node
without_guard NeverBoth 1 OtherNodeInProgress lock::other_node
without_guard NeverBoth 1 OtherInstallation lock::other_installation
mutate NeverBoth 1 "an attempt claims no Node" \
    remediation/mod.rs 'let new_taint =' 'snapshot.replica.dry_run = start.is_some(); let new_taint ='

without_guard NeverTheLastVoter 1 PeerNotVoter peer::not_voter
mutate NeverTheLastVoter 2 "a member is cut on a sample of any age" \
    guards/mod.rs 'filter(|_| context.powers_off())' 'filter(|_| context.powers_off() && !context.is_member())'
mutate NeverTheLastVoter 2 "the peer's new boot ID is overlooked" \
    guards/peer.rs '.max(record.seen.rebooted_at)' ''

without_guard NeverAgainstPacemaker 1 PacemakerFencing pacemaker::fencing
without_guard NeverAgainstPacemaker 1 InMaintenance pacemaker::maintenance
without_guard NeverAgainstPacemaker 1 StillBooting host::still_booting
mutate NeverAgainstPacemaker 1 "an offline node is cut on a sample of any age" \
    guards/mod.rs 'filter(|_| context.powers_off())' 'filter(|_| context.powers_off() && context.is_member())'
mutate NeverAgainstPacemaker 2 "a node that joined after the record is not handed off" \
    attempt/powering_on.rs 'target.is_member() || !target.clean' 'false'
mutate NeverAgainstPacemaker 1 "no hand-off" \
    attempt/powering_on.rs '!self.is_hand_off_over(off_since, now)' 'false'
mutate NeverAgainstPacemaker 2 "an On without a power state does not wait for the fence" \
    attempt/no_power_state.rs 'now.uptime >= blind_since + wait.0' 'true'

mutate NeverLeftOff 1 "an early On reading settles the attempt" \
    attempt/going_down.rs 'if self.site.has_rebooted {' 'if true { self.end(None, now); return self.settle(); } else {'
mutate NeverLeftOff 2 "an On reading of any age settles the attempt" \
    attempt/going_down.rs 'taken_after < lapses' 'false'
mutate NeverLeftOff 1 "a lease never lapses" \
    attempt/takeover.rs 'now >= self.since + LEASE_DURATION' 'false'
mutate NeverLeftOff 1 "an attempt is not written back to a new ledger" \
    attempt/lost_ledger.rs 'None if has_trace && uid == self.ledger_uid()' 'None if has_trace || uid != self.ledger_uid()'
mutate NeverLeftOff 1 "an attempt is not written back to a restored ledger" \
    attempt/lost_ledger.rs 'None if has_trace && uid' 'None if uid'
mutate NeverLeftOff 1 "no On without a power state" \
    attempt/no_power_state.rs 'is_due = has_waited &&' 'is_due = false &&'

without_guard NeverALoop 1 BudgetSpent host::budget_spent
mutate NeverALoop 1 "a cut is not recorded" \
    attempt/ledger.rs 'node.spend_cut(self.record.since);' ''
mutate NeverALoop 1 "an Off has no deadline" \
    attempt/going_down.rs 'send_by.min(off.expires_at)' 'Uptime::MAX'
mutate NeverALoop 1 "a cut that may have landed is given back" \
    attempt/ledger.rs 'spent != Spent::AttemptAndBudget' 'true'
mutate NeverALoop 1 "the cuts on a Node are not counted" \
    ledger/power_record.rs 'if takes_cuts {' 'if false {'
mutate NeverALoop 1 "the start on a Node is overlooked" \
    ledger/power_record.rs 'if takes_start &&' 'if false &&'
mutate NeverALoop 1 "no retry limit" \
    facts/snapshot.rs 'self.counted_attempts() < policy.max_attempts ||' 'true ||'

without_guard NeverOnAGuess 1 PacemakerStale pacemaker::stale
mutate NeverOnAGuess 1 "workloads are released before Off is read" \
    attempt/powering_on.rs '(self.progress.has_read_off && self.record.release_workloads)' 'self.record.release_workloads'
mutate NeverOnAGuess 1 "workloads are released without a fence since the last sign of life" \
    remediation/taint.rs 'fences.filter(is_dated).max() > last_sign' 'true'
mutate NeverOnAGuess 1 "no second look at the ledger after a freeze" \
    attempt/powering_on.rs 'self.lease.may_have_lapsed(now.uptime)' 'false'

mutate StatusIsTrue 1 "an attempt in flight is not followed" \
    remediation/step.rs 'snapshot.is_in_flight()' 'false'
mutate StatusIsTrue 1 "a host loses its time to boot with the ledger" \
    ledger/observations.rs 'if was_under_way &&' 'if false &&'
mutate StatusIsTrue 1 "a clock that is ahead ends the time to boot" \
    remediation/step.rs '!(failed && is_timely)' '!failed'
mutate NeverALoop 1 "a clock that is behind corrects the ledger" \
    facts/time.rs 'sampled_at.filter(|it| is_future(*it, wall))' 'None::<Timestamp>'
mutate SiteRecovers 1 "a stored time in the future is believed" \
    facts/time.rs '*time = now;' ''
mutate HoldsEnd 1 "a passing state holds for ever" \
    ledger/observations.rs 'bmc.count_as_on();' ''
mutate HoldsEnd 1 "the budget never frees up" \
    ledger/mod.rs '.filter(|until| now < *until)' ''
mutate SiteRecovers 1 "an attempt waits for ever for a passing state" \
    attempt/no_power_state.rs 'now.uptime >= since + timeout.0' 'false'
mutate SiteRecovers 1 "a recovered remediation is not deleted" \
    remediation/step.rs 'Step::Recovered { kept }' 'Step::Recovered { kept: Some("") }'

without_guard NoCutWhileBusy 1 HostBusy bmc::host_busy
mutate NoCutWhileBusy 1 "a further power-off request overlooks work on the host" \
    guards/bmc.rs 'snapshot.work_on_host()?' 'snapshot.work_on_host().filter(|_| context.owed().is_none())?'
mutate BusyHoldEnds 1 "work on the host is timed from each look" \
    ledger/busy.rs 'period.work = work;' 'period.work = work; period.since = now;'
mutate BusyHoldEnds 1 "a stuck job holds for ever" \
    guards/bmc.rs '(snapshot.now.wall < until).then_some' 'true.then_some'
