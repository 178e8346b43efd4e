//! A record that is damaged, deleted, or from an earlier release.

use super::*;

fn damaged() -> Stored {
    Stored::Damaged("rescue.json".into())
}

#[test]
fn a_damaged_record_is_begun_again_once_the_peer_is_a_member() {
    let mut host = Host::before_start();
    host.snapshot.api = ApiAnswer::NotUsed;
    host.snapshot.record = damaged();
    host.stall();
    host.run(100);
    assert_eq!(host.snapshot.record, damaged());
    host.rejoin();
    host.run(10);
    host.stall();
    host.run(10);
    assert_eq!(host.times(is_retry), [110]);
}

#[test]
fn a_pause_that_a_damaged_record_may_have_had_holds_until_the_api_answers() {
    let mut host = Host::before_start();
    host.snapshot.record = damaged();
    host.run(10);
    assert!(!host.wakes());
    host.snapshot.api = ApiAnswer::Clear;
    assert!(host.wakes());
}

#[test]
fn a_record_that_is_lost_while_the_service_runs_renews_no_budget() {
    for lost in [damaged(), Stored::Missing] {
        let mut host = Host::new();
        assert_eq!([(); 3].map(|()| host.wakes()), [true; 3]);
        host.rejoin();
        host.snapshot.record = lost;
        host.run(10);
        assert!(!host.wakes());
    }
}

#[test]
fn a_record_of_the_first_release_opens_whole_and_allows_a_wake() {
    let text = include_str!("../../../../e2e/fixtures/written-by-3ea4c03/rescue.json");
    let record: RescueRecord = serde_json::from_str(text).unwrap();
    let stored: serde_json::Value = serde_json::from_str(text).unwrap();
    assert_eq!(serde_json::to_value(&record).unwrap(), stored);
    let mut host = Host::before_start();
    host.cluster().peer = "node-b".into();
    host.snapshot.record = Stored::Record(record.into());
    assert!(host.wakes());
}

#[test]
fn a_fence_is_remembered_when_pacemakers_history_is_cleared() {
    let mut host = Host::new();
    host.cluster().peer_state = PeerState::Offline;
    host.cluster().fenced_at = Some(Timestamp::UNIX_EPOCH);
    host.run(60);
    host.cluster().fenced_at = None;
    host.run(HOUR);
    assert!(host.wakes());
}
