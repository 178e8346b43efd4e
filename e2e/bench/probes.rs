//! Two replicas probe an idle fleet, a tenth of which is dark.

use std::net::TcpListener;
use std::sync::Mutex;
use std::thread::{self, sleep};
use std::time::{Duration, Instant};

use serde_json::json;

use crate::harness::json::seconds_ago;
use crate::harness::{wait_for, wait_until};
use crate::report::{Row, Series};
use crate::sites::{Fleet, FleetSite, NAMESPACE, ResourceUsage, in_parallel};
use crate::{Selection, usage};

/// The default of `--probe-interval`.
const INTERVAL: Duration = Duration::from_mins(5);
/// Time for the replicas to find the sites and each other, and for a dark site's probe.
const SETTLING: Duration = Duration::from_secs(30);
const REMEDIATIONS: usize = 15;

/// The figures of one size of fleet. The costs are those of both replicas, for two intervals.
struct Run {
    sites: usize,
    /// The sites with a gap between two probes that is not within a tenth of the interval.
    irregular: usize,
    requests_per_site: f64,
    cpu_milliseconds_per_site: f64,
    peak_memory: f64,
    /// The milliseconds from a remediation to its `ForceOff`, before and while the fleet is probed.
    usual_start: Vec<f64>,
    start: Vec<f64>,
}

/// Measures the `probes` row, if it is selected.
pub fn measure(selection: &Selection) -> Vec<Row> {
    if !selection.has("probes") {
        return Vec::new();
    }
    eprintln!("probes: three intervals of {INTERVAL:?}");
    let fleets = [selection.sites, selection.sites * 5].map(Fleet::start);
    let usual_starts = fleets.each_ref().map(|fleet| {
        let _replicas = fleet.start_replicas(&[]);
        // A check makes the ledger and proves the credentials, as a probe would have.
        for site in remediated(fleet, 0) {
            let cluster = format!("--cluster={NAMESPACE}/{}", site.manifests.cluster);
            fleet.report(site, "True", seconds_ago(3600));
            fleet.management.tnr().output(&["check", &cluster]);
            assert!(!site.bmc.requests().is_empty());
        }
        time_remediations(fleet, 0)
    });
    let runs = thread::scope(|scope| {
        let runs = fleets.iter().zip(usual_starts);
        let threads = Vec::from_iter(runs.map(|(fleet, usual)| scope.spawn(|| run(fleet, usual))));
        Vec::from_iter(threads.into_iter().map(|it| it.join().expect("a run")))
    });
    let both = |unit, figure: fn(&Run) -> f64| {
        [&runs[0], &runs[1]]
            .map(|run| Series::new(&format!("{} sites", run.sites), unit, [figure(run)]))
    };
    let scaling = |title, [small, large]: [Series; 2]| Row::ratio(title, &large, &small, 1.2);
    let mut rows = vec![
        Row::ceiling(
            "Idle sites: each probed once an interval",
            &both("exceptions", |it| it.irregular as f64),
            0.0,
        ),
        scaling(
            "Idle sites: API requests per site",
            both("requests", |it| it.requests_per_site),
        ),
        scaling(
            "Idle sites: CPU time per site",
            both("ms", |it| it.cpu_milliseconds_per_site),
        ),
        scaling(
            "Idle sites: peak memory of a replica per site",
            both("KiB", |it| it.peak_memory * 1024.0 / it.sites as f64),
        ),
        Row::ceiling(
            "Idle sites: peak memory of a replica",
            &both("MiB", |it| it.peak_memory)[..1],
            96.0,
        ),
    ];
    rows.extend(runs.into_iter().map(|run| {
        Row::ratio(
            "Idle sites: a remediation meanwhile, to ForceOff",
            &Series::new(&format!("{} sites probed", run.sites), "ms", run.start),
            &Series::new("none probed", "ms", run.usual_start),
            2.0,
        )
    }));
    rows
}

fn run(fleet: &Fleet, usual_start: Vec<f64>) -> Run {
    // It never accepts, so a connection to it stays silent.
    let silent = TcpListener::bind("127.0.0.1:0").expect("a free port");
    let nowhere = format!("https://{}", silent.local_addr().expect("an address"));
    let api = &fleet.management.api;
    fleet.forget_earlier_runs();
    api.create(
        &fleet.sites[0]
            .manifests
            .template(&json!({"pacemaker": "OptionalForWorkers"})),
    );
    in_parallel(&fleet.sites, |site| {
        fleet.report(site, "True", seconds_ago(3600));
        api.create(&site.manifests.health_check());
        if is_dark(site) {
            let kubeconfig = fleet.workload.kubeconfig_for(&nowhere, "unused", "default");
            api.apply(&site.manifests.kubeconfig(&kubeconfig));
        }
    });
    let replicas = fleet.start_replicas(&[]);
    let settled_at = Instant::now() + SETTLING;
    // The first interval makes the ledgers and proves the credentials.
    sleep(INTERVAL + SETTLING);
    let before = ResourceUsage::so_far(fleet, &replicas);
    sleep(2 * INTERVAL);
    let after = ResourceUsage::so_far(fleet, &replicas);
    let irregular = fleet
        .sites
        .iter()
        .filter(|site| !is_regular(site, settled_at))
        .count();
    let start = time_remediations(fleet, REMEDIATIONS);
    let size = fleet.sites.len() as f64;
    Run {
        sites: fleet.sites.len(),
        irregular,
        requests_per_site: (after.requests - before.requests) / size,
        cpu_milliseconds_per_site: (after.tnr_cpu - before.tnr_cpu) * 1000.0 / size,
        peak_memory: replicas.iter().map(usage::peak_memory).fold(0.0, f64::max),
        usual_start,
        start,
    }
}

fn is_dark(site: &FleetSite) -> bool {
    site.index % 10 == 5
}

fn is_regular(site: &FleetSite, since: Instant) -> bool {
    let system = site.bmc.host().path();
    let requests = site.bmc.requests().into_iter();
    let reads = requests.filter(|it| it.at > since && it.path == system);
    let times = Vec::from_iter(reads.map(|it| it.at));
    let is_on_time = |pair: &[Instant]| (pair[1] - pair[0]).abs_diff(INTERVAL) < INTERVAL / 10;
    let is_regular = times.len() >= 2 && times.windows(2).all(is_on_time);
    if !is_regular {
        let times = Vec::from_iter(times.iter().map(|at| *at - since));
        eprintln!("probes: site {} was read after {times:.1?}", site.index);
    }
    is_regular
}

/// The sites that are remediated, after leaving out so many.
fn remediated(fleet: &Fleet, skipped: usize) -> impl Iterator<Item = &FleetSite> {
    let answering = fleet.sites.iter().filter(|site| !is_dark(site));
    answering.skip(skipped).take(REMEDIATIONS)
}

/// Remediates sites one after another, leaving out so many, and returns the milliseconds to each
/// `ForceOff`.
fn time_remediations(fleet: &Fleet, skipped: usize) -> Vec<f64> {
    // The fleets are probed side by side, but the remediations of one must not slow those of the other.
    static TURN: Mutex<()> = Mutex::new(());
    let _turn = TURN.lock();
    let time = |site: &FleetSite| {
        fleet.fail_node(site);
        let asked_at = Instant::now();
        fleet.ask_for_remediation(site);
        let cut = wait_for("a ForceOff", || {
            site.bmc
                .requests()
                .into_iter()
                .find(|it| it.reset_type.is_some())
        });
        wait_until("the power-on", || site.bmc.resets().len() > 1);
        fleet.recover(site);
        (cut.at - asked_at).as_secs_f64() * 1000.0
    };
    let times = remediated(fleet, skipped).map(time).collect();
    wait_until("the remediations to go", || !fleet.has_remediations());
    times
}
