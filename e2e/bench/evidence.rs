//! What the BMC's evidence costs: the time that a slow log adds to a cycle, the requests for a look, and
//! the memory for a full log.

use std::time::{Duration, Instant};

use serde_json::json;

use crate::Selection;
use crate::harness::bmc::documents::{LOG, MANAGER, ROOT, TASKS, collection, link};
use crate::harness::bmc::{Bmc, Effect, Fault, When};
use crate::harness::{Cluster, Host, Setup, Site, Tnr, wait_until};
use crate::report::{Row, Series};
use crate::two_nodes::{Cycle, ROUNDS, remediate, time_to_go_off};
use crate::usage;

const SLOW_LOG: Duration = Duration::from_secs(30);
const FULL_LOG: usize = 4096;
/// So short that a probe is nearly always waiting for the slow log.
const FREQUENT_PROBES: &str = "--probe-interval=2s";

/// Measures the `evidence` row, if it is selected.
pub fn measure(selection: &Selection) -> Vec<Row> {
    if !selection.has("evidence") {
        return Vec::new();
    }
    eprintln!("evidence: {ROUNDS} cycles with a quick log and with a slow one, in turns");
    let mut rows = Vec::from(with_a_slow_log());
    rows.push(requests_before_a_cut());
    rows.extend(with_a_full_log());
    rows
}

/// A site with these replicas, whose BMCs have had their first checkups.
fn start(prepare: fn(&Bmc), nodes: usize, flags: &[&str]) -> (Site, Vec<Tnr>) {
    let site = Site::on(Cluster::fresh(&Setup::default()));
    let hosts = [&site.a, &site.b];
    for host in hosts {
        host.bmc.equip();
        prepare(&host.bmc);
    }
    let start_on = |host: &&Host| site.tnr().on_node(&host.name).args(flags).start();
    let replicas = hosts[..nodes].iter().map(start_on).collect();
    wait_until("the first checkups", || {
        let nodes = &site.ledger()["nodes"];
        (hosts.iter()).all(|it| nodes[&it.name]["hardware"]["baselines"].is_array())
    });
    (site, replicas)
}

fn with_a_slow_log() -> [Row; 2] {
    let (site, _replicas) = start(|_| (), 2, &[FREQUENT_PROBES]);
    (site.b.bmc).inject(Fault::new(When::Under(LOG), Effect::Slow(SLOW_LOG)));
    let (mut quick, mut slow) = (Vec::new(), Vec::new());
    for round in 0..ROUNDS {
        let delay = time_to_go_off(round);
        quick.push(remediate(&site, &site.a, delay, || (), None));
        wait_until("a request for the slow log", || {
            let mut requests = site.b.bmc.requests().into_iter();
            requests.any(|it| it.path == LOG && it.at.elapsed() < SLOW_LOG / 2)
        });
        slow.push(remediate(&site, &site.b, delay, || (), None));
    }
    let compare = |title, figure: fn(&Cycle) -> f64| {
        let slow = Series::new("the log takes 30 s", "ms", slow.iter().map(figure));
        let quick = Series::new("it answers at once", "ms", quick.iter().map(figure));
        Row::ratio(title, &slow, &quick, 1.2)
    };
    [
        compare("A slow log: remediation created to ForceOff", |it| {
            it.until_force_off
        }),
        compare("A slow log: host off to On", |it| it.off_until_on),
    ]
}

/// Gives the BMC every source of work, and more finished tasks than a look may read.
fn add_many_tasks(bmc: &Bmc) {
    let (jobs, updates) = (format!("{MANAGER}/Jobs"), format!("{ROOT}/UpdateService"));
    bmc.edit(MANAGER, |it| {
        it["Links"]["Oem"]["Dell"]["Jobs"] = link(&jobs)
    });
    bmc.serve(&jobs, collection(&[]));
    bmc.edit(ROOT, |it| it["UpdateService"] = link(&updates));
    bmc.serve(&updates, json!({}));
    let tasks = Vec::from_iter((1..=20).map(|number| format!("{TASKS}/{number}")));
    for task in &tasks {
        bmc.serve(
            task,
            json!({"Name": "BIOS Update", "TaskState": "Completed"}),
        );
    }
    bmc.serve(
        TASKS,
        collection(&Vec::from_iter(tasks.iter().map(String::as_str))),
    );
}

fn requests_before_a_cut() -> Row {
    let (site, _replicas) = start(add_many_tasks, 2, &[]);
    let count = |host: &Host| {
        let earlier = host.bmc.requests().len();
        remediate(&site, host, Duration::ZERO, || (), None);
        let requests = host.bmc.requests().into_iter().skip(earlier);
        let before_cut = requests.take_while(|it| it.reset_type.is_none());
        before_cut
            .filter(|it| it.path != host.bmc.host().path())
            .count() as f64
    };
    let counts = Series::new(
        "besides the system's",
        "requests",
        [&site.a, &site.b].map(count),
    );
    Row::ceiling("Looking for work on the host before a cut", &[counts], 4.0)
}

/// Fills the log with entries of 1.5 KB, as an iLO's are, and serves them as one body.
fn fill_log(bmc: &Bmc) {
    let entry = |id: usize| {
        json!({
            "Id": id.to_string(), "Created": "2024-01-01T00:00:00Z", "Severity": "Critical",
            "Message": format!("All links are down in the adapter in slot {id}"),
            "Oem": {"Hpe": {"Class": 17, "Code": 13, "RecommendedAction": "x".repeat(1300)}},
        })
    };
    bmc.serve(
        LOG,
        json!({"Members": Vec::from_iter((1..=FULL_LOG).map(entry))}),
    );
}

fn with_a_full_log() -> [Row; 2] {
    let (site, replicas) = start(fill_log, 1, &[FREQUENT_PROBES]);
    let (bmc, began) = (&site.b.bmc, Instant::now());
    let mut counts = Vec::new();
    wait_until("six probes", || {
        let requests = Vec::from_iter(bmc.requests().into_iter().filter(|it| it.at > began));
        let after_each_read = requests.split(|it| it.path == bmc.host().path());
        counts = after_each_read.map(|it| it.len() as f64).collect();
        counts.len() > 7
    });
    let whole_probes = counts[1..counts.len() - 1].to_vec();

    let fault = || bmc.write_log("Critical", "DIMM 4 has failed");
    remediate(&site, &site.b, Duration::ZERO, fault, None);
    wait_until("the cause", || {
        site.ledger()["incidents"][0]["cause"]["kind"] == "memory"
    });
    let peak = Series::new(
        "one replica, both logs",
        "MiB",
        replicas.iter().map(usage::peak_memory),
    );
    let requests = Series::new("besides the system's", "requests", whole_probes);
    [
        Row::ceiling("The log and the account in a probe", &[requests], 3.0),
        Row::ceiling("Peak memory, logs of 4,096 entries", &[peak], 24.0),
    ]
}
