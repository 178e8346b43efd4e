//! One two-node cluster with a replica on each node: how fast `tnr` acts, and its memory.

use std::time::{Duration, Instant};

use serde_json::json;

use crate::harness::bmc::{Bmc, Power};
use crate::harness::json::condition;
use crate::harness::{Cluster, Host, Setup, Site, Tnr, block_on, wait_until};
use crate::report::{Row, Series};
use crate::{Selection, fence_agent, usage};

pub const ROUNDS: u32 = 15;

/// The delays of one power cycle, in milliseconds, from the BMC's log.
pub struct Cycle {
    pub until_force_off: f64,
    pub off_until_on: f64,
}

impl Cycle {
    /// The one cycle that the BMC has been through since then.
    fn since(start: Instant, bmc: &Bmc) -> Self {
        let requests = bmc.requests().into_iter().filter(|it| it.at >= start);
        let resets = requests.filter_map(|it| Some((it.reset_type?, it.at)));
        let (names, times): (Vec<_>, Vec<_>) = resets.unzip();
        assert_eq!(names, ["ForceOff", "On"]);
        let transitions = bmc.host().transitions();
        let off = transitions.iter().rfind(|(_, power)| *power == Power::Off);
        let milliseconds = |span: Duration| span.as_secs_f64() * 1000.0;
        Self {
            until_force_off: milliseconds(times[0] - start),
            off_until_on: milliseconds(times[1] - off.expect("it went off").0),
        }
    }
}

/// How long the host takes to go off in that turn: from 0.3 to 2.7 s, in steps that are no multiple
/// of either tool's polling interval.
pub fn time_to_go_off(turn: u32) -> Duration {
    Duration::from_millis(300) + Duration::from_millis(2400) * (turn % ROUNDS) / (ROUNDS - 1)
}

/// Measures the `force-off`, `power-on`, `failover` and `memory` rows, if they are selected.
pub fn measure(selection: &Selection) -> Vec<Row> {
    if !["force-off", "power-on", "failover", "memory"]
        .iter()
        .any(|row| selection.has(row))
    {
        return Vec::new();
    }
    eprintln!("two nodes: {ROUNDS} cycles by each tool, in turns");
    let site = Site::on(Cluster::fresh(&Setup::default()));
    let hosts = [&site.a, &site.b];
    hosts.iter().for_each(|host| host.bmc.equip());
    let start_on = |host: &Host| site.tnr().on_node(&host.name).start();
    let mut replicas = hosts.map(start_on);
    let agents_bmc = block_on(Bmc::start());
    let mut ours = Vec::new();
    let mut theirs = Vec::new();
    for round in 0..ROUNDS {
        let host = hosts[round as usize % 2];
        let delay = time_to_go_off(round);
        ours.push(remediate(
            &site,
            host,
            delay,
            || {
                agents_bmc.host().set_delays(delay, Duration::ZERO);
                theirs.push(Cycle::since(fence_agent::reboot(&agents_bmc), &agents_bmc));
            },
            None,
        ));
    }

    let force_off = |name, cycles: &[Cycle]| {
        Series::new(name, "ms", cycles.iter().map(|it| it.until_force_off))
    };
    let power_on =
        |name, cycles: &[Cycle]| Series::new(name, "ms", cycles.iter().map(|it| it.off_until_on));
    let peaks = [Series::new(
        "a replica",
        "MiB",
        replicas.iter().map(usage::peak_memory),
    )];
    let mut rows = Vec::new();
    let mut compare = |row, title, series: &dyn Fn(&'static str, &[Cycle]) -> Series| {
        let ours = series("tnr", &ours);
        let theirs = series("fence_redfish", &theirs);
        if selection.has(row) {
            rows.push(Row::ratio(title, &ours, &theirs, 1.0 / 3.0));
        }
    };
    let title = "Remediation created, or agent started, to ForceOff at the BMC";
    compare("force-off", title, &force_off);
    compare("power-on", "Host off, to On at the BMC", &power_on);
    if selection.has("failover") {
        eprintln!("two nodes: {ROUNDS} cycles just after a replica was killed");
        // The nodes fail in turns, so the replica that dies is the one that acted last.
        let rounds = (ROUNDS..2 * ROUNDS).map(|round| {
            let index = round as usize % 2;
            let cycle = remediate(
                &site,
                hosts[index],
                Duration::ZERO,
                || (),
                Some(&replicas[index]),
            );
            replicas[index] = start_on(hosts[index]);
            cycle
        });
        let alone = force_off("other replica just killed", &rounds.collect::<Vec<_>>());
        let title = "Remediation created to ForceOff, after the loss of a replica";
        rows.push(Row::ratio(
            title,
            &alone,
            &force_off("both running", &ours),
            1.5,
        ));
    }
    if selection.has("memory") {
        rows.push(Row::ceiling(
            "Peak memory, one two-node cluster",
            &peaks,
            20.0,
        ));
    }
    rows
}

/// Hangs a host, and acts as the health checker until it is back.
pub fn remediate(
    site: &Site,
    host: &Host,
    time_to_go_off: Duration,
    meanwhile: impl FnOnce(),
    replica_to_kill: Option<&Tnr>,
) -> Cycle {
    host.bmc.host().set_delays(time_to_go_off, Duration::ZERO);
    host.set_boot_time(Duration::ZERO);
    host.hang();
    let failed = Instant::now();
    meanwhile();
    // Until `boot` has passed and Pacemaker has reported, a guard would hold the attempt.
    wait_until("the guards to pass", || {
        failed.elapsed() > Duration::from_millis(1500)
    });
    if let Some(replica) = replica_to_kill {
        replica.kill();
    }

    let spec = json!({"maxAttempts": 1, "budget": {"cycles": 100}, "timeouts": {"boot": "1s", "powerOff": "1m"}});
    let start = Instant::now();
    let remediation = site.remediate(host, spec);
    let is_on_again = |(at, power): &(Instant, Power)| *at > start && *power == Power::On;
    wait_until("the power-on", || {
        host.bmc.host().transitions().iter().any(is_on_again)
    });
    wait_until("the Node", || {
        condition(&host.node(), "Ready")["status"] == "True"
    });
    remediation.delete();
    remediation.wait_until_gone();
    Cycle::since(start, &host.bmc)
}
