//! Held remediations of failed workers in one cluster: what each costs, and what they all cost a
//! control-plane node.

use std::thread::sleep;
use std::time::{Duration, Instant};

use serde_json::json;

use crate::harness::crowd::{add_workers, remediate_all, wait_for_holds};
use crate::harness::requests::Traffic;
use crate::harness::{Cluster, Setup, Site, wait_until};
use crate::report::{Row, Series};
use crate::{Selection, two_nodes, usage};

const SMALL: usize = 30;
const LARGE: usize = 300;
/// Requests are counted for this long from the first remediation's creation.
const PERIOD: Duration = Duration::from_secs(45);
const ROUNDS: usize = 9;

/// What one size of crowd came to.
struct Run {
    requests: Series,
    force_off: Series,
    memory: Series,
}

/// Measures the `crowd` row, if it is selected.
pub fn measure(selection: &Selection) -> Vec<Row> {
    if !selection.has("crowd") {
        return Vec::new();
    }
    let [quiet, small, large] = [0, SMALL, LARGE].map(run);
    let title = "Held remediations in one cluster: API requests for each";
    let requests = Row::ratio(title, &large.requests, &small.requests, 1.5);
    let mut rows = vec![requests];
    for crowded in [&small, &large] {
        let title = "A control-plane node among held remediations: created, to ForceOff";
        rows.push(Row::ratio(title, &crowded.force_off, &quiet.force_off, 3.0));
    }
    let title = "Peak memory of a replica, with held remediations";
    rows.push(Row::ceiling(title, &[small.memory, large.memory], 64.0));
    rows
}

fn run(count: usize) -> Run {
    eprintln!("crowd: {count} held remediations");
    let site = Site::on(Cluster::fresh(&Setup::default()));
    let workers = add_workers(&site.api, count, "Unknown");
    let hosts = [&site.a, &site.b];
    let replicas = hosts.map(|host| site.tnr().on_node(&host.name).start());
    wait_until("the first probes", || site.ledger()["bmcsReady"] == "2/2");

    let before = Traffic::so_far(&site.api);
    let began = Instant::now();
    if count > 0 {
        // This hold comes late among the guards, so it costs the most reads.
        remediate_all(
            &site.api,
            &workers,
            &json!({"pacemaker": "OptionalForWorkers"}),
        );
        wait_for_holds(&replicas[0], count, "BmcUnavailable");
        eprintln!("crowd: all held after {:.1?}", began.elapsed());
        sleep(PERIOD.saturating_sub(began.elapsed()));
    }
    let requests = before.since(&site.api).total() - count as f64;

    let cycles = (0..ROUNDS).map(|round| {
        two_nodes::remediate(&site, hosts[round % 2], Duration::ZERO, || (), None).until_force_off
    });
    let name = format!("{count} held");
    Run {
        requests: Series::new(&name, "requests", [requests / count.max(1) as f64]),
        force_off: Series::new(&name, "ms", cycles),
        memory: Series::new(&name, "MiB", replicas.iter().map(usage::peak_memory)),
    }
}
