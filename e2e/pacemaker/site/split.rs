//! `tnr rescue` on both sides of a network split in which both Pacemakers have given up.

use std::time::Duration;

use crate::harness::bmc::{Effect, Fault, When};
use crate::harness::{WAIT_TIMEOUT, stays, wait_until, wait_within};
use crate::rig::host::RigHost;
use crate::rig::sandbox::sandboxed;
use crate::rig::{QUICK, Rig, etcd};

/// How long a power-off takes to land. Two that leave within this time of each other both land.
const OFF_TAKES: Duration = Duration::from_secs(4);

fn delay_fence(rig: &Rig, target: &RigHost, delay: &str) {
    let device = format!("--resource={}_redfish", target.name);
    let value = format!("--parameter-value={delay}");
    let set = "--set-parameter=pcmk_delay_base";
    rig.a.run(&["crm_resource", &device, set, &value]);
    wait_until("node-b to have the delay", || {
        let cib = rig.b.run(&["cibadmin", "--query", "--scope=resources"]);
        cib.contains(&format!(r#"value="{delay}""#))
    });
}

/// Splits the site while both BMCs answer only 503, and waits until both Pacemakers have given up.
fn split(rig: &Rig) {
    for host in rig.hosts() {
        host.bmc.host().set_delays(OFF_TAKES, Duration::ZERO);
        let busy = Fault::new(When::Always, Effect::refuse(503));
        host.bmc.inject(busy);
    }
    rig.a.lose_route_to(&rig.b);
    rig.b.lose_route_to(&rig.a);
    for host in rig.hosts() {
        // That write to the CIB makes Pacemaker try once more.
        wait_until("etcd to miss its peer", || {
            let properties = host.run(&["cibadmin", "--query", "--scope=crm_config"]);
            properties.contains("standalone_node")
        });
        wait_within(2 * WAIT_TIMEOUT, "Pacemaker to give up", || {
            host.has_given_up().then_some(())
        });
    }
}

/// Lets both BMCs recover, with the loser's rescuer looking `head_start` before the winner's.
fn expect_winner(rig: &Rig, winner: &RigHost, loser: &RigHost, head_start: Duration) {
    split(rig);
    let rescuer = winner.process_of("rescue");
    winner.signal(&rescuer, "STOP");
    let earlier = winner.answers_to_rescue();
    for host in rig.hosts() {
        host.bmc.clear_faults();
    }
    wait_until("the loser to look", || winner.answers_to_rescue() > earlier);
    stays(head_start, "both hosts to run", || {
        winner.is_running() && loser.is_running()
    });
    winner.signal(&rescuer, "CONT");

    wait_until("a fence to end", || {
        loser.boots() > 1 || !winner.resets().is_empty()
    });
    assert_eq!(winner.resets(), [""; 0]);
    // The loser boots again, but has no quorum while the split lasts, so it runs nothing.
    stays(3 * OFF_TAKES, "only the winner to run the site", || {
        winner.is_running() && winner.resets().is_empty() && !loser.runs_kubelet()
    });
    wait_until("the winner to vote alone", || etcd::voters(winner) == 1);
    assert_eq!(loser.resets(), ["pacemaker ForceOff", "pacemaker On"]);
    assert_eq!(winner.boots(), 1);
}

#[test]
#[ignore = "in make verify"]
fn the_host_that_the_delays_favour_wins_although_the_other_looks_first() {
    sandboxed(|| {
        let rig = Rig::without_rescue(&[]);
        // node-b, which would lose by name.
        delay_fence(&rig, &rig.b, "10s");
        delay_fence(&rig, &rig.a, "1s");
        rig.start_rescue(&[QUICK]);
        expect_winner(&rig, &rig.b, &rig.a, Duration::from_millis(8500));
    });
}

#[test]
#[ignore = "in make verify"]
fn without_delays_the_first_host_by_name_wins_although_the_other_looks_first() {
    sandboxed(|| {
        let rig = Rig::start(&[]);
        expect_winner(&rig, &rig.a, &rig.b, Duration::from_secs(1));
    });
}
