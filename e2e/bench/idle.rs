//! Ten minutes of a healthy cluster, on an API server of its own.

use std::thread::sleep;
use std::time::Duration;

use crate::harness::json::text;
use crate::harness::requests::sum_of_series;
use crate::harness::{Cluster, Setup, Site, Tnr, wait_until};
use crate::report::{Row, Series};
use crate::usage;

const PERIOD: Duration = Duration::from_mins(10);
/// The wait before measuring, which is long enough for each watch to have been renewed twice.
const WARM_UP: Duration = Duration::from_secs(45);
/// The growth in memory, in KiB, that is put down to the allocator. A leak of half a KiB for each
/// sample would exceed it.
const TOLERATED_GROWTH: f64 = 256.0;
/// The resources whose writes are not counted. The site writes the first. Leases are renewed at a
/// fixed pace, by the API server and by each replica.
const WRITTEN_BY_OTHERS: [&str; 2] = ["pacemakerclusters", "leases"];

/// A healthy site with a replica on each node, for the `idle` row.
pub struct Idle {
    replicas: [Tnr; 2],
    site: Site,
}

impl Idle {
    pub fn start() -> Self {
        eprintln!("idle: {PERIOD:?}, alongside the other rows");
        let site = Site::on(Cluster::fresh(&Setup::default()));
        [&site.a, &site.b].iter().for_each(|host| host.bmc.equip());
        let replicas = [&site.a, &site.b].map(|host| site.tnr().on_node(&host.name).start());
        wait_until("the first probes", || site.ledger()["bmcsReady"] == "2/2");
        Self { replicas, site }
    }

    /// Waits for ten minutes, and reports the API writes and the growth in memory.
    pub fn measure(self) -> [Row; 2] {
        sleep(WARM_UP);
        let memory = || self.replicas.each_ref().map(usage::private_memory);
        let (writes, dry_runs) = (self.writes(), self.dry_runs());
        let probes = self.probes();
        let before = memory();
        sleep(PERIOD);
        let dry_runs = self.dry_runs() - dry_runs;
        let stored = self.writes() - writes - dry_runs;
        let probes = self.probes() - probes;
        let after = memory();
        let growth = before
            .iter()
            .zip(after)
            .map(|(before, after)| (after - before) * 1024.0);
        let growth = [Series::new("a replica's heap and stacks", "KiB", growth)];
        [
            Row {
                title: "Idle for ten minutes: API writes".into(),
                details: vec![format!(
                    "{stored} stored writes and {dry_runs} dry runs for {probes} probes of a BMC, target one of each for a probe"
                )],
                met: stored.max(dry_runs) <= probes as f64,
            },
            Row::ceiling(
                "Idle for ten minutes: growth in memory",
                &growth,
                TOLERATED_GROWTH,
            ),
        ]
    }

    /// The writes that were stored or only tried. Now and then both nodes' probes end together, and one loses the race.
    fn writes(&self) -> f64 {
        let metrics = self.site.api.get("/metrics");
        let conflicts = [("resource", "powerledgers"), ("code", "409")];
        let lost = sum_of_series(text(&metrics), "apiserver_request_total", &conflicts);
        let mut requests = usage::requests(&self.site.api);
        requests.retain(|(verb, resource), _| {
            !["GET", "LIST"].contains(&&**verb) && !WRITTEN_BY_OTHERS.contains(&&**resource)
        });
        requests.values().sum::<f64>() - lost.unwrap_or(0.0)
    }

    /// The writes with which a probe tests its rights. The server does not store them.
    fn dry_runs(&self) -> f64 {
        let metrics = self.site.api.get("/metrics");
        let tried = [("dry_run", "All")];
        sum_of_series(text(&metrics), "apiserver_request_total", &tried).unwrap_or(0.0)
    }

    fn probes(&self) -> usize {
        let bmcs = [&self.site.a.bmc, &self.site.b.bmc];
        let reads = bmcs.map(|bmc| {
            let system = bmc.host().path();
            let requests = bmc.requests();
            requests.iter().filter(|it| it.path == system).count()
        });
        reads.iter().sum()
    }
}
