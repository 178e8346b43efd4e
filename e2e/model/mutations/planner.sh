# shellcheck shell=bash
# The safeguards in the planner that the models leave out, each with its unit test. mutate.sh reads this.

mutate_unit published_long_after "a sample of any date is new once it appears" \
    plan/facts/sample.rs '.max(by_date.saturating_sub(TOLERATED_SKEW.0))' ''
mutate_unit only_if_its_date_agrees "a watch that lags is believed" \
    plan/facts/sample.rs 'since(delivered_at).max(by_date)' 'since(delivered_at)'
mutate_unit leaves_within_fifteen_seconds "an Off outlasts its sample" \
    plan/attempt/going_down.rs 'send_by.min(off.expires_at)' 'send_by'
mutate_unit since_the_sample_voids_it "nothing voids a sample" \
    plan/guards/sample.rs '&& !is_contradicted(context, pair)' ''
mutate_unit the_only_voter_is_not_cut "the voters of an offline target are not read" \
    plan/guards/peer.rs ' && !is_only_voter' ''
mutate_unit cut_within_two_samples "a slow BMC is read after the sample" \
    plan/remediation/mod.rs 'bmc.took > SLOW_READING' 'bmc.took > Duration::MAX'
mutate_unit gets_its_time_after_a_reboot "a new boot ID is no start" \
    plan/guards/host.rs '        rebooted,' ''

mutate_unit stays_off_even_if_the_ledger "no ShutDownOnPurpose guard" \
    plan/guards/table.rs 'host::shut_down_on_purpose' '|_| None'
mutate_unit shutdown_of_any_installation "our own shutdown counts as on purpose" \
    plan/ledger/shutdown.rs 'self.owed.is_some() || node.is_under_attempt(now)' 'false'
mutate_unit meets_a_dry_run "a drill outlasts a dry run" \
    plan/remediation/step.rs '&& snapshot.replica.dry_run' '&& false'
mutate_unit within_an_hour_expires "a drill never expires" \
    plan/remediation/step.rs 'if is_unstarted_drill && snapshot.now' 'if false && snapshot.now'
mutate_unit for_an_hour_is_void "a waiver never expires" \
    plan/ledger/waiver.rs '&& snapshot.now.wall <' '&& Timestamp::MIN <'

mutate_unit a_lock_lapses_only_if "a lock on the Nodes never lapses" \
    plan/ledger/power_record.rs ' && self.present.time < lock.until' ''
mutate_unit never_reaches_the_ledger "a claim is released before it reaches the ledger" \
    plan/ledger/power_record.rs 'self.is_pending(lock) || ' ''
mutate_unit may_be_ahead_releases_no_lock "a clock that is ahead releases the lock" \
    plan/ledger/power_record.rs 'attempt.is_none() && self.doubts_clock(entry)' 'false'
mutate_unit comes_back_paused "a pause goes with its ledger" \
    plan/facts/snapshot.rs '.flatten().chain(recorded)' '.flatten().chain(recorded.take(0))'
mutate_unit on_the_node_lifts_no_hold "a Node replaces an unreadable budget" \
    plan/ledger/power_record.rs ' && self.unreadable_budget(name).is_none()' ''
mutate_unit only_another_host_gets "any other spelling of a UUID renews the budget" \
    plan/ledger/power_record.rs 'identity::compare(uuid.unwrap_or_default(), &node.system_uuid) == IdentityMatch::Mismatch' 'uuid.is_some_and(|it| it != node.system_uuid)'
mutate_unit even_if_the_ledger_is_new "a taint from before the ledger stays" \
    plan/remediation/taint.rs 'record.is_none_or(|it| it.owed' 'record.is_some_and(|it| it.owed'
mutate_unit sees_an_attempt_vanish "no wait for the write-back to a new ledger" \
    plan/facts/record.rs 'now < at + LEASE_DURATION' 'false'
mutate_unit sees_an_attempt_vanish "no wait for the write-back to a restored ledger" \
    plan/facts/record.rs 'if has_gone_back || ' 'if '

mutate_unit a_fleets_namespace_reaches_no "a fleet's namespace reaches local Nodes" \
    plan/facts/belonging.rs 'is_listed(namespace) || ' ''
mutate_unit a_sign_of_a_site_counts "a sign of a site is overlooked" \
    plan/facts/belonging.rs '= sign_of_site {' '= None::<String> {'
mutate_unit may_have_landed_spends_a_wake "a site's refused power-on spends a wake" \
    plan/rescue/remote_site.rs 'wakes.retain(|at| Some(*at) != self.counted_at);' ''
mutate_unit read_off_while_the_node_ran "a site's rescue switches another system" \
    plan/rescue/remote_site.rs '|| system::hold(&survey.system()?.id, record))' '|| None)'
mutate_unit shut_down_on_purpose_stays_off "a site's rescue undoes a shutdown" \
    plan/rescue/remote_site.rs '= record.seen.shut_down_at {' '= None::<Timestamp> {'
mutate_unit force_on_waits_until "ForceOn follows On at once" \
    plan/power_on.rs 'now >= accepted_at + timeout' 'now >= accepted_at'

mutate_unit only_a_refused_login_starts_a_pause "a 404 starts the login pause" \
    plan/ledger/login.rs 'Caller::Claimant => next = without_claim(next)' 'Caller::Claimant => {}'
mutate_unit a_record_has_a_trace_of_the_password_only_while_it_is_refused "a working password leaves a trace" \
    plan/ledger/login.rs 'next.secret_version = account(key).into();' 'next.secret_version = key.into();'
mutate_unit wrong_passwords_that_take_turns_end_the_pause_only_once "every change of password ends the pause" \
    plan/ledger/login.rs 'other.all_paused_until.filter(|until| now < *until)' 'other.all_paused_until.filter(|_| false)'
mutate_unit restarts_renew_neither_the_free_retry_nor_the_pause_of_either_secret "a restart forgets the login pause" \
    plan/attempt/logins.rs '        logins.share(now);' '        logins.saved.in_use = None;'
mutate_unit another_version_of_the_secret_with_the_same_login_shares_the_drivers_pause "a changed ca.crt ends the driver's pause" \
    plan/attempt/logins.rs 'self.method(key, now)?;' ''
mutate_unit the_hosts_own_mac_is_among_few_guesses_however_many_pods_there_are "only the first MAC addresses are tried" \
    plan/ledger/secret_search.rs 'places.sort_by_key(|&place| (is_local(macs[place]), place.min(macs.len() - 1 - place)));' 'let _ = is_local;'
mutate_unit a_leftover_secret_is_identified_unless_it_is_known_to_be_a_nodes "the peer's left-over Secret is tried" \
    plan/ledger/secret_search.rs 'other_uuids.iter().any(|uuid| leads_to(uuid))' 'other_uuids.is_empty()'
mutate_unit leaves_the_host_off_does_not_end "a fence that somebody confirmed ends a shutdown's hold" \
    plan/guards/host.rs ' && !it.leaves_off' ''
mutate_unit gets_403_starts_the_pause "a 403 to a changed password starts no pause" \
    plan/ledger/login.rs 'Forbidden(_) if caller == Caller::Driver' 'Forbidden(_) if caller != Caller::Claimant'
mutate_unit history_is_cleared "a fence is forgotten with Pacemaker's history" \
    plan/rescue/memory.rs 'record.was_fenced |=' 'record.was_fenced ='
mutate_unit that_may_switch_this_host "a fence is retried that may switch this host" \
    plan/rescue/systems.rs '&& cluster.situation() != Situation::LoneBoot' '&& false'
mutate_unit read_off_while_the_node_ran "another machine becomes the node's once it is on" \
    plan/rescue/remote_site/system.rs 'is_certainly_another(earlier) &&' 'false &&'
mutate_unit while_a_cut_waits_for_its_sample "a probe comes between a slow BMC's reading and its cut" \
    plan/readiness/probe.rs '.any(awaits_sample)' '.any(|it| awaits_sample(it) && false)'
mutate_unit written_back_after_a_lapse "an attempt that is written back after a lapse gets a further Off" \
    plan/attempt/lost_ledger.rs 'self.lease.is_in_doubt = true;' ''
mutate_unit outlasts_a_slow_login "a claim lapses during a slow login" \
    plan/ledger/login.rs 'self.is_claimed() && is_claim' 'false && is_claim'
mutate_unit ended_exactly_if_the_report_said_so "a host's service vouches for a BMC that does not answer" \
    plan/rescue/prospects.rs 'Finding::Failed(why) if !works' 'Finding::Failed(why) if false'
mutate_unit does_not_rule_the_peer_out "a host's service learns from a later reading of its peer" \
    plan/rescue/checks.rs 'if check.is_done {' 'if false {'
