//! Ledgers like `ledger-v1alpha1.json` are stored in clusters. Add to that file, and change nothing in it.

use serde_json::{Value, json};

use super::*;
use crate::api::{Cut, LoginMethod, Stage};

pub(super) const STORED: &str = include_str!("ledger-v1alpha1.json");

fn stored() -> Ledger {
    serde_json::from_str(STORED).unwrap()
}

#[test]
fn a_stored_ledger_round_trips_whole() {
    assert_eq!(
        json!(stored()),
        serde_json::from_str::<Value>(STORED).unwrap()
    );
}

/// A renamed field would round-trip too, as an unknown one.
#[test]
fn every_stored_field_but_the_future_ones_is_understood() {
    let mut ledger = stored();
    // Earlier releases kept their replicas here. Like any unknown field, those are left as they are.
    for former in ["replicas", "rollCall"] {
        assert!(ledger.unknown.remove(former).is_some());
    }
    let record = ledger.nodes.remove(TARGET).unwrap();
    let owed = record.owed.unwrap();
    let mut incident = ledger.incidents.remove(0);
    let mut readiness = ledger.readiness.unwrap();
    let coverage = readiness.nodes.remove(TARGET).unwrap();
    let progress = record.remediation.unwrap();
    for unknown in [
        incident.entries.remove(0).unknown,
        incident.outcome.unwrap().unknown,
        incident.unknown,
        readiness.unknown,
        coverage.unknown,
        coverage.host_off.unknown,
        record.last_seen.unwrap().unknown,
        progress.boot_waiver.unwrap().unknown,
        ledger.unknown,
        ledger.attempt.unwrap().unknown,
        ledger.history.remove(0).unknown,
        ledger.pauses.remove(0).unknown,
        record.unknown,
        progress.unknown,
        record.seen.unknown,
        record.probe.unwrap().unknown,
        record.login.unwrap().unknown,
        owed.unknown,
        owed.access.unknown,
        owed.lease.unknown,
    ] {
        assert_eq!(unknown.keys().collect::<Vec<_>>(), ["future"]);
    }
}

#[test]
fn the_stored_words_keep_their_spelling() {
    use Stage::{GoingDown, HandedOff, PoweringOn, Watching};
    let words = json!([
        [GoingDown, HandedOff, PoweringOn, Watching],
        [Cut::GracefulShutdown, Cut::ForceOff],
        [LoginMethod::Basic, LoginMethod::Session]
    ]);
    let spelled = r#"[["GoingDown","HandedOff","PoweringOn","Watching"],["GracefulShutdown","ForceOff"],["Basic","Session"]]"#;
    assert_eq!(words.to_string(), spelled);
}

#[test]
fn the_planner_keeps_unknown_fields_through_its_own_changes() {
    let count = |ledger: &Ledger| json!(ledger).to_string().matches("\"future\"").count();
    let mut snapshot = member().with(|s| s.ledger = stored());
    assert_eq!(snapshot.step(), Step::Follow);
    let mut timer = LeaseTimer::new(snapshot.owed().unwrap(), uptime(0));
    let taken = timer.take_over(&mut snapshot.ledger, TARGET, &replica("tnr-1"), moment(0));
    let mut attempt = taken.unwrap();
    attempt.read(Power::Off, 1);
    assert!(attempt.renew(&mut snapshot.ledger, None).is_ours());
    assert_eq!(count(&snapshot.ledger), count(&stored()));
}
