//! What a Cluster API Machine is told.

use super::*;
use crate::api::WhenExhausted;

fn with_machine(mut snapshot: Snapshot, change: impl FnOnce(&mut MachineFacts)) -> Snapshot {
    let machine = snapshot.machine.insert(MachineFacts::default());
    machine.cluster_api = true;
    change(machine);
    snapshot
}

fn conditions(plan: Plan) -> MachineConditions {
    match plan.machine {
        Some(MachineChange::SetConditions(conditions)) => conditions,
        other => panic!("no conditions are set: {other:?}"),
    }
}

fn condition(is_true: bool) -> Option<MachineCondition> {
    Some(MachineCondition {
        is_true,
        reason: "TheOwners".into(),
        message: String::new(),
    })
}

#[test]
fn the_condition_follows_the_status_and_is_written_only_when_it_changes() {
    let paused = hung().with(|s| s.remediation.pause = Some(Pause::because("an annotation")));
    for (snapshot, is_true, reason) in [
        (paused, false, "Paused"),
        (hung(), false, "Remediating"),
        (recovered(), true, "Recovered"),
    ] {
        let written = conditions(with_machine(snapshot.clone(), |_| ()).plan());
        let external = written.externally_remediated.clone().unwrap();
        assert_eq!((external.is_true, &*external.reason), (is_true, reason));
        let again = with_machine(snapshot, |machine| machine.conditions = written);
        assert_eq!(again.plan().machine, None);
    }
}

#[test]
fn only_a_cluster_api_machine_that_is_staying_is_written() {
    let openshift = with_machine(hung(), |machine| machine.cluster_api = false);
    assert_eq!(openshift.plan().machine, None);
    let deleting = with_machine(hung(), |machine| machine.deleting = true);
    assert_eq!(deleting.plan().machine, None);
}

#[test]
fn the_hand_over_needs_the_guards_and_leaves_the_owners_condition_alone() {
    let policy = Policy {
        max_attempts: 1,
        when_exhausted: WhenExhausted::ReplaceMachine,
        ..Policy::default()
    };
    let owner = |snapshot: Snapshot, before| {
        let snapshot = with_machine(snapshot, |it| it.conditions.owner_remediated = before);
        let owner = conditions(snapshot.plan_under(&policy)).owner_remediated;
        owner.map(|owner| owner.reason)
    };
    assert_eq!(owner(cycled(), None).unwrap(), "WaitingForRemediation");
    assert_eq!(
        owner(cycled(), condition(true)).unwrap(),
        "WaitingForRemediation"
    );
    assert_eq!(owner(cycled(), condition(false)).unwrap(), "TheOwners");
    let peer_is_down = cycled().with(|s| s.peer_mut().conditions.clear());
    assert_eq!(owner(peer_is_down, None), None);
    let bmc_is_down = cycled().with(|s| s.bmc = says(BmcReading::unavailable("silent")));
    assert_eq!(owner(bmc_is_down, None).unwrap(), "WaitingForRemediation");
}

#[test]
fn remediate_machine_is_removed_after_the_reboot_unless_the_machine_is_paused() {
    let change = |paused: Option<&str>| {
        let rebooted = recovered().with(|s| s.target_mut().boot_id = "second".into());
        let snapshot = with_machine(rebooted, |machine| {
            machine.forced = true;
            machine.paused = paused.map(String::from);
        });
        snapshot.plan().machine
    };
    let removal = Some(MachineChange::RemoveRemediateAnnotation);
    assert_eq!(change(None), removal);
    assert_ne!(change(Some("spec.paused")), removal);
}

#[test]
fn the_condition_goes_with_the_remediation_unless_the_node_recovered() {
    let after_deletion = |snapshot: Snapshot| {
        let deleted = snapshot.with(|s| s.remediation.deleting = true);
        let snapshot = with_machine(deleted, |it| {
            it.conditions.externally_remediated = condition(false)
        });
        conditions(snapshot.plan()).externally_remediated
    };
    assert_eq!(after_deletion(cycled()), None);
    assert!(after_deletion(recovered()).unwrap().is_true);
}
