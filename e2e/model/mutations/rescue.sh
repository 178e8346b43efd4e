# shellcheck shell=bash
# The safeguards that the model of `tnr rescue` must miss. mutate.sh reads this.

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
mutate WakesWithinBudget 1 "rescue: a clock that is set forward renews the budget" \
    rescue/budget.rs 'keep_ages(record, expected, jump);' ''
mutate RescueNeverCuts 1 "rescue: a retry beside a pending fence" \
    rescue/cluster.rs 'if self.is_fence_pending' 'if false'
mutate SiteComesBack 1 "rescue: a peer that left just before is not woken" \
    rescue/memory.rs 'Duration::from_mins(10)' 'Duration::ZERO'
mutate WakesWithinBudget 1 "rescue: a wake is not recorded" \
    rescue/lone_boot.rs 'budget::spend(&mut step.record.wakes, now.wall);' ''
mutate WakeOnlyAfterOff 1 "rescue: no wait for --after" \
    rescue/lone_boot.rs 'now.uptime < first.uptime + after' 'false'
mutate NoFenceLoop 1 "rescue: retries without end" \
    rescue/stalled_fence.rs 'retries >= MAX_FENCE_RETRIES' 'false'
mutate NoFenceLoop 1 "rescue: retries without spacing" \
    rescue/stalled_fence.rs 'now.uptime < retried_at + spacing' 'false'
mutate SplitKeepsPacemakersOrder 1 "rescue: the second host of a split does not wait" \
    rescue/stalled_fence.rs 'now.uptime < since.uptime + wait' 'false'
mutate BothHostsNeverLose 1 "rescue: the hosts of a split take no turns" \
    rescue/stalled_fence.rs 'order.turn(now.wall, step.record.unclean_since)' 'Turn::Lasts(ACT_WITHIN)'
mutate BothHostsNeverLose 1 "rescue: with equal delays both hosts go first" \
    rescue/order.rs 'rank(own, &cluster.own) > rank(peer, &cluster.peer)' 'rank(own, 0) >= rank(peer, 0)'
mutate BothHostsNeverLose 1 "rescue: the first host's head start never ends" \
    rescue/order.rs 'head_start.saturating_sub(age)' 'head_start'
mutate OnlyThePeerIsSwitched 1 "rescue: a system that read Off beside a member passes for the peer" \
    rescue/checks.rs '&reading, seen_as);' '&reading, SeenAs::Peer);'
mutate OnlyThePeerIsSwitched 1 "rescue: another system than the member's is switched" \
    rescue/systems.rs 'peers.any(differs)' 'false'
mutate SiteComesBack 1 "rescue: a refused power-on spends a wake" \
    rescue/mod.rs 'record.wakes = spending.earlier_wakes;' ''
mutate SiteComesBack 1 "rescue: a failed write spends a retry" \
    rescue/mod.rs 'record.fence_retries = spending.earlier_retries;' ''
mutate SiteComesBack 1 "rescue: a stall needs a failed fence in the history" \
    rescue/stalled_fence.rs ' && now.uptime < since + STALLED_AFTER' ''
