//! The steps that both stories have.

use std::time::Instant;

use jiff::Timestamp;

use crate::guest::{self, Guest, PATIENCE};
use crate::harness::bmc::Power;
use crate::harness::json::{condition, items};
use crate::harness::{NODE_A, NODE_B, time, wait_within};
use crate::install::{CLUSTER, lease_of};
use crate::site::Site;

/// Prints each step of a story with its time.
pub fn narrator() -> impl Fn(&str) {
    let start = Instant::now();
    move |step| println!("{:>4}s  {step}", start.elapsed().as_secs())
}

/// Boots a guest, which forms a cluster with its peer.
pub fn boot(site: &Site) -> Guest {
    let mut guest = Guest::boot(&guest::image(), site.files.path(), &site.routes());
    guest.run("cluster/install.sh");
    guest.wait_until("[ $(crm_mon --one-shot | grep -cF 'Started: [ node-a node-b ]') = 2 ]");
    guest
}

/// Waits for a new sample in which both nodes are healthy, and for new Leases that name no obstacle.
pub fn both_services_work(site: &Site) {
    let (api, since) = (&site.plane.api, time::now());
    let is_new = |time: &serde_json::Value| {
        time.as_str()
            .is_some_and(|it| it.parse::<Timestamp>().unwrap() > since)
    };
    let sample = wait_within(PATIENCE, "a sample of a healthy cluster", || {
        let sample = api.get(CLUSTER);
        let is_healthy = condition(&sample, "Healthy")["status"] == "True";
        (is_healthy && is_new(&sample["status"]["lastUpdated"])).then_some(sample)
    });
    let nodes = items(&sample["status"]["nodes"]);
    let names = Vec::from_iter(nodes.iter().map(|node| &node["nodeName"]));
    assert_eq!(names, [NODE_A, NODE_B]);
    for service in ["rescue", "collect"] {
        let report = wait_within(
            PATIENCE,
            &format!("a Lease of tnr-{service} with no obstacle"),
            || {
                let (report, renewed_at) = lease_of(api, service);
                let would_act = ["stalledFence", "loneBoot"]
                    .iter()
                    .all(|it| report[it]["actsAfter"].is_u64());
                let works = report["fault"].is_null() && (would_act || service == "collect");
                (works && is_new(&renewed_at)).then_some(report)
            },
        );
        assert_eq!(report["version"], env!("CARGO_PKG_VERSION"));
    }
}

/// The processes of both services.
pub fn processes(guest: &mut Guest) -> Vec<u32> {
    let numbers = guest.run("systemctl show --value -p MainPID tnr-rescue tnr-collect");
    let numbers = Vec::from_iter(numbers.split_whitespace().map(|it| it.parse().unwrap()));
    assert!(numbers.len() == 2 && !numbers.contains(&0), "{numbers:?}");
    numbers
}

/// Both nodes lose their cluster software, and only node-a's comes back.
pub fn start_alone(guest: &mut Guest, site: &Site) {
    guest.run(
        "systemctl stop peer
         systemctl kill --signal=KILL pacemaker corosync
         systemctl restart corosync pacemaker",
    );
    site.peer_bmc.host().set_power(Power::Off);
}

/// Waits for the peer's power. `resets` is all that its BMC may have received since the start.
pub fn powers_on_the_peer(guest: &mut Guest, site: &Site, resets: &[&str]) {
    wait_within(PATIENCE, "the peer to be powered on", || {
        (site.peer_bmc.host().power() == Power::On).then_some(())
    });
    // The service logs this once it has stored the action, which a shutdown could otherwise forestall.
    guest.wait_until("journalctl --boot --unit=tnr-rescue | grep 'sent On'");
    assert_eq!(site.peer_bmc.resets(), resets);
    assert_eq!(site.own_bmc.resets(), [""; 0]);
}

/// What is left of `tnr` on the host, outside its state directory.
pub fn leftovers(guest: &mut Guest) -> String {
    guest.run(
        "test -s /var/lib/tnr/rescue.json
         systemctl list-units --all --no-legend 'tnr-*'
         find /etc /usr/local -path '*tnr*'",
    )
}
