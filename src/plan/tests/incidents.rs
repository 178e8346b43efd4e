//! The record of an incident.

use super::*;
use crate::api::Incident;
use crate::plan::ledger::incident;

impl Snapshot {
    /// Reconciles at this second, and keeps the ledger and the status. Returns the Node's Events.
    fn settle_at(&mut self, second: u64) -> Vec<String> {
        self.advance_to(second);
        let plan = self.plan();
        let events = incident::events(&self.ledger.incidents, &plan.ledger);
        self.ledger = plan.ledger;
        if let Some(update) = plan.status {
            self.remediation.status = update.status;
        }
        events.into_iter().map(|(_, note)| note.reason).collect()
    }

    fn incident(&self) -> &Incident {
        self.ledger.incidents.last().unwrap()
    }
}

fn cordoned() -> Snapshot {
    hung().with(|s| s.target_mut().cordoned = true)
}

#[test]
fn it_has_each_hold_with_its_duration_the_fence_and_the_bmcs_last_words() {
    let mut snapshot = cordoned();
    snapshot.target_mut().conditions[0].since = Some(at(-300));
    snapshot.fences = Ok([fence(TARGET, -DAY), fence(TARGET, -330), fence(PEER, -10)].into());
    assert_eq!(snapshot.settle_at(0), ["IncidentStarted"]);
    let ledger = snapshot.ledger.clone();
    assert_eq!(snapshot.settle_at(30), [""; 0]);
    assert_eq!(snapshot.ledger, ledger, "a hold that lasts costs no write");
    snapshot.target_mut().cordoned = false;
    snapshot.settle_at(60);
    snapshot.system_mut().hardware.health = Some(crate::api::Health::Critical);
    snapshot.settle_at(900);

    let entries = &snapshot.incident().entries;
    let timeline = entries.iter().map(|it| (&*it.reason, it.at, it.ended_at));
    assert_eq!(
        Vec::from_iter(timeline),
        [
            ("Fenced", at(-330), None),
            ("NodeCordoned", at(0), Some(at(60))),
            ("StillBooting", at(60), Some(at(900))),
            ("BmcReport", at(900), None),
            ("AttemptStarted", at(900), None),
        ]
    );
    assert!(entries[3].message.contains("Health is Critical"));
    assert_eq!(snapshot.incident().failed_at, at(-300));
}

#[test]
fn it_ends_once_with_the_recovery_or_the_last_attempt() {
    let mut snapshot = recovered();
    assert_eq!(snapshot.settle_at(0), ["IncidentEnded"]);
    assert_eq!(snapshot.settle_at(1), [""; 0]);
    assert_eq!(
        snapshot.incident().outcome.as_ref().unwrap().reason,
        "Recovered"
    );

    let mut snapshot = cycled();
    snapshot.entry().remediation.as_mut().unwrap().attempts = 3;
    assert_eq!(snapshot.settle_at(0), ["IncidentEnded"]);
    assert_eq!(
        snapshot.incident().outcome.as_ref().unwrap().reason,
        "RetriesExhausted"
    );
    snapshot.ledger.incidents.clear();
    assert_eq!(
        snapshot.settle_at(1),
        [""; 0],
        "one that has been dropped stays so"
    );
}

#[test]
fn a_remediation_that_goes_ends_its_incident() {
    let healthy = node(TARGET, ConditionStatus::True);
    let failed = node(TARGET, ConditionStatus::Unknown);
    for (node, outcome) in [
        (Some(healthy), "Recovered"),
        (Some(failed), "Withdrawn"),
        (None, "NodeDeleted"),
    ] {
        let mut snapshot = cordoned();
        snapshot.settle_at(0);
        assert_eq!(
            incident::unattended(&snapshot.ledger, &[summary(TARGET, 0)]),
            []
        );
        assert_eq!(incident::unattended(&snapshot.ledger, &[]).len(), 1);
        incident::end_unattended(&mut snapshot.ledger, UID, node.as_ref(), at(5));
        assert_eq!(
            snapshot.incident().outcome.as_ref().unwrap().reason,
            outcome
        );
        assert_eq!(snapshot.incident().entries[0].ended_at, Some(at(5)));
    }
}

#[test]
fn the_replica_on_the_target_does_not_talk_over_the_other() {
    let mut snapshot = cordoned();
    snapshot.settle_at(0);
    let ledger = snapshot.ledger.clone();
    snapshot.replica.on_target = true;
    snapshot.settle_at(1);
    assert_eq!(snapshot.ledger, ledger);
}

#[test]
fn ten_incidents_of_endless_holds_stay_small_and_keep_both_ends() {
    let mut snapshot = cordoned();
    for round in 0..12 {
        snapshot.remediation.id.uid = format!("uid-{round}");
        for second in 0..50 {
            snapshot.remediation.pause =
                (second % 2 == 1).then(|| Pause::because("é".repeat(2000)));
            snapshot.settle_at(round * 50 + second);
        }
    }
    let incident = snapshot.incident();
    assert_eq!(snapshot.ledger.incidents.len(), 10);
    assert_eq!((incident.entries.len(), incident.omitted), (36, Some(14)));
    assert_eq!(
        [incident.entries[0].at, incident.entries[35].at],
        [at(550), at(599)]
    );
    assert!(serde_json::to_vec(&snapshot.ledger).unwrap().len() < 140_000);
}
