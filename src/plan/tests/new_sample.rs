//! Every cut of a Pacemaker node follows a sample that is seconds old, and that nothing contradicts.

use super::*;
use crate::api::Cut;

type Change = fn(&mut Snapshot);

fn awaits_sample(snapshot: Snapshot) -> bool {
    match snapshot.hold() {
        Some(hold) => hold.awaits_sample || panic!("held by something else: {hold:?}"),
        None => false,
    }
}

/// The sample is so many seconds old by its date, and has only just appeared.
fn dated(mut snapshot: Snapshot, age: i64) -> Snapshot {
    snapshot.view().sampled_at = at(-age);
    snapshot.with(|s| s.sample_appeared(0))
}

#[test]
fn member_or_not_a_host_is_cut_only_just_after_a_sample_appears() {
    for base in [hung, member] {
        let appeared = |seconds| awaits_sample(base().with(|s| s.sample_appeared(seconds)));
        assert_eq!([12, 13, 50].map(appeared), [false, true, true]);
        assert!(awaits_sample(
            base().with(|s| s.samples = SampleHistory::default())
        ));
    }
}

#[test]
fn a_sample_that_was_published_long_after_it_was_taken_is_not_new() {
    assert_eq!(
        [42, 50].map(|age| awaits_sample(dated(hung(), age))),
        [false, true]
    );
}

#[test]
fn a_power_on_needs_no_new_sample() {
    let off = hung().with(|s| s.bmc = reads(Power::Off));
    assert_eq!(off.with(|s| s.sample_appeared(50)).held_by(), None);
}

#[test]
fn the_watch_shows_a_sample_to_be_new_only_if_its_date_agrees() {
    let awaits = |(delivered, age)| {
        let mut snapshot = dated(hung(), age);
        snapshot.samples = SampleHistory::default();
        let delivered_at = uptime(0) - Duration::from_secs(delivered);
        snapshot.samples.record_delivery(at(-age), delivered_at);
        awaits_sample(snapshot)
    };
    assert_eq!(
        [(12, 12), (13, 0), (0, 13)].map(awaits),
        [false, true, true]
    );
}

#[test]
fn the_off_leaves_within_fifteen_seconds_of_the_sample() {
    let mut attempt = hung().with(|s| s.sample_appeared(12)).begin();
    let command = attempt.step(Input::OffPrepared(Ok(())), moment(0));
    let (cut, send_by) = (Cut::ForceOff, uptime(3));
    assert_eq!(command, Command::SendOff { cut, send_by });
}

#[test]
fn whatever_has_happened_since_the_sample_voids_it() {
    let events: [Change; 5] = [
        |s| s.fence(PEER, -4),
        |s| s.ledger.node_mut(PEER).seen.boot_id = Some("earlier".into()),
        |s| s.peer_mut().conditions[0].since = Some(at(-4)),
        |s| s.target_mut().last_heartbeat = Some(at(-4)),
        |s| {
            s.samples.record_voters(&[address(PEER)]);
            s.samples.record_voters(&[address(PEER), address(TARGET)]);
        },
    ];
    for (index, event) in events.into_iter().enumerate() {
        let mut snapshot = dated(hung(), 5).with(event);
        assert!(awaits_sample(snapshot.clone()), "event {index}");
        snapshot.step();
        snapshot.advance_to(55);
        assert!(!awaits_sample(snapshot), "event {index}");
    }
}

#[test]
fn the_only_voter_is_not_cut_although_the_sample_shows_it_offline() {
    let held_by = |voters| hung().with(|s| s.voters = voters).held_by();
    let listing = |names: &[&str]| Ok(undated_voters(names.iter().map(|it| address(it)).collect()));
    assert_eq!(held_by(listing(&[TARGET])), Some(Reason::PeerNotVoter));
    assert_eq!(held_by(listing(&[PEER, TARGET])), None);
    assert_eq!(held_by(Err("there is no list".into())), None);
}

#[test]
fn a_further_off_needs_a_new_sample_too() {
    let mut snapshot = hung();
    snapshot.begin();
    snapshot.advance_to(60);
    for purpose in [Purpose::Refused(Cut::ForceOff), Purpose::Ignored] {
        assert!(matches!(snapshot.recheck(purpose), Recheck::Permitted(_)));
        let later = snapshot.clone().with(|s| s.sample_appeared(20));
        assert!(matches!(later.recheck(purpose), Recheck::Held(hold) if hold.awaits_sample));
    }
}

/// Reconciles as the controller does, with a sample on each full minute and a BMC that takes so many
/// seconds to read and to connect to. Returns the second in which the cut starts.
fn cut_starts_at(wait_ends_at: u64, reading_takes: u64, connecting_takes: u64) -> u64 {
    let mut snapshot = hung().with(|s| s.samples = SampleHistory::default());
    let mut second = wait_ends_at;
    let mut kept: Option<BmcObservation> = None;
    let mut connected_at = None;
    let pass = |snapshot: &mut Snapshot, second: &mut u64, seconds: u64| {
        for now in (*second..=*second + seconds).step_by(2) {
            snapshot.view().sampled_at = at((now - now % 60).cast_signed());
            let sampled_at = snapshot.view().sampled_at;
            snapshot.samples.record(sampled_at, uptime(now));
        }
        *second += seconds;
        snapshot.now = moment(*second);
        snapshot.observed_at = uptime(*second);
    };
    pass(&mut snapshot, &mut second, 0);
    while second < wait_ends_at + 600 {
        (snapshot.bmc, snapshot.earlier_bmc) = (None, kept.clone());
        if let Decision::ReadBmc(node) = crate::plan::reconcile(&snapshot, &Policy::default()) {
            let took = reading_takes + connecting_takes;
            pass(&mut snapshot, &mut second, took);
            connected_at = Some(second);
            kept = Some(BmcObservation {
                preflight: Some(Preflight::default()),
                took: Duration::from_secs(took),
                ..BmcObservation::new(node, reading(Power::On), uptime(second), 0.0)
            });
            snapshot.bmc = kept.clone();
        }
        let plan = snapshot.plan();
        let connection_age = connected_at.map(|at| second - at);
        if plan.start.is_some() {
            assert!(connection_age <= Some(20), "the connection has been closed");
            return second;
        }
        kept.as_mut().unwrap().keep(plan.kept_session);
        let mut requeue = plan.requeue.unwrap().as_secs();
        if plan.kept_session.is_some_and(|it| it.renews_connection) && connection_age >= Some(10) {
            pass(&mut snapshot, &mut second, connecting_takes);
            connected_at = Some(second);
            requeue = requeue.saturating_sub(connecting_takes);
        }
        pass(&mut snapshot, &mut second, requeue);
    }
    panic!("the host is never cut");
}

#[test]
fn with_a_slow_bmc_a_hung_host_is_cut_within_two_samples() {
    for (reading_takes, connecting_takes) in [(0, 0), (20, 0), (60, 0), (20, 20)] {
        for wait_ends_at in (0..60).step_by(2) {
            let second = cut_starts_at(wait_ends_at, reading_takes, connecting_takes);
            let case = format!("{reading_takes} s and {connecting_takes} s, from {wait_ends_at}");
            assert!(second <= wait_ends_at + 120, "{case}: {second}");
            assert!(second % 60 <= 12, "{case}: {second}");
        }
    }
}

#[test]
fn a_driver_does_not_read_a_slow_bmc_while_it_waits_for_the_sample() {
    let purpose = Purpose::Refused(Cut::ForceOff);
    let mut attempt = sent(hung(), refused(false));
    attempt.read_slowly(Power::On, 20, 20);
    attempt.step(Input::Connected(purpose), moment(20));
    let answer = hung().with(|s| s.sample_appeared(20)).recheck(purpose);
    let after = Duration::from_secs(2);
    assert_eq!(
        attempt.step(Input::Guards(answer), moment(20)),
        Command::Connect { purpose, after }
    );
}
