//! Every site of a fleet fails at once, and two replicas bring them back.

use std::time::{Duration, Instant};

use crate::harness::bmc::{Effect, Fault, Power, When};
use crate::harness::wait_within;
use crate::report::{Row, Series};
use crate::sites::{Fleet, FleetSite, ResourceUsage, in_parallel};
use crate::{Selection, usage};

const SMALL_RUNS: usize = 3;
const BOOT_TIME: Duration = Duration::from_secs(2);
const MAX_RUN_TIME: Duration = Duration::from_mins(15);
/// Creating the remediation, reporting the Node Ready, and deleting the remediation.
const OWN_REQUESTS_PER_SITE: usize = 3;

/// One failure of a whole fleet. The costs are those of both replicas.
struct Run {
    sites: usize,
    /// The hosts that did not get exactly one cycle or, behind a silent BMC, none.
    miscycled: usize,
    /// The time until the last `On`.
    seconds: f64,
    cpu_milliseconds_per_site: f64,
    requests_per_site: f64,
    peak_memory: f64,
}

/// Which of the BMCs answer during a run.
#[derive(Clone, Copy, PartialEq)]
enum Bmcs {
    AllAnswer,
    TenthSilent,
}

/// Measures the `fleet` and `silent` rows, if they are selected.
pub fn measure(selection: &Selection) -> Vec<Row> {
    if !selection.has("fleet") && !selection.has("silent") {
        return Vec::new();
    }
    eprintln!("fleet: creating {} sites", selection.sites);
    let fleet = Fleet::start(selection.sites);
    let run_both_sizes = |bmcs: Bmcs| {
        let sizes = [(selection.sites / 10, SMALL_RUNS), (selection.sites, 1)];
        sizes.map(|(size, times)| {
            Vec::from_iter((0..times).map(|_| run(&fleet, &fleet.sites[..size], bmcs)))
        })
    };
    let plain = run_both_sizes(Bmcs::AllAnswer);
    let mut rows = Vec::new();
    if selection.has("fleet") {
        let [small, large] = &plain;
        let scaling = |title, unit, figure| {
            Row::ratio(
                title,
                &series(large, "", unit, figure),
                &series(small, "", unit, figure),
                1.5,
            )
        };
        let peaks = plain
            .each_ref()
            .map(|runs| series(runs, "", "MiB", |it| it.peak_memory));
        rows.extend([
            cycled_once("Sites failing at once: each cycled exactly once", &plain),
            scaling("Sites failing at once: CPU time per site", "ms", |it| {
                it.cpu_milliseconds_per_site
            }),
            scaling(
                "Sites failing at once: API requests per site",
                "requests",
                |it| it.requests_per_site,
            ),
            Row::ceiling(
                "Sites failing at once: peak memory of a replica",
                &peaks,
                256.0,
            ),
        ]);
    }
    if selection.has("silent") {
        let silent = run_both_sizes(Bmcs::TenthSilent);
        rows.push(cycled_once(
            "A tenth of the BMCs silent: the others cycled exactly once",
            &silent,
        ));
        rows.extend(silent.iter().zip(&plain).map(|(silent, plain)| {
            let time = |runs, note| series(runs, note, "s", |it| it.seconds);
            let title = "A tenth of the BMCs silent: time until the others are on";
            Row::ratio(
                title,
                &time(silent, ", a tenth silent"),
                &time(plain, ""),
                1.5,
            )
        }));
    }
    rows
}

fn series(runs: &[Run], note: &str, unit: &'static str, figure: fn(&Run) -> f64) -> Series {
    Series::new(
        &format!("{} sites{note}", runs[0].sites),
        unit,
        runs.iter().map(figure),
    )
}

fn cycled_once(title: &str, sizes: &[Vec<Run>; 2]) -> Row {
    let miscycled = sizes
        .each_ref()
        .map(|runs| series(runs, "", "exceptions", |it| it.miscycled as f64));
    Row::ceiling(title, &miscycled, 0.0)
}

fn run(fleet: &Fleet, sites: &[FleetSite], bmcs: Bmcs) -> Run {
    let (silent, answering): (Vec<&FleetSite>, Vec<&FleetSite>) = sites
        .iter()
        .partition(|site| bmcs == Bmcs::TenthSilent && site.index % 10 == 5);
    for site in &silent {
        site.bmc.inject(Fault::new(When::Always, Effect::Silent));
    }
    fleet.forget_earlier_runs();
    in_parallel(sites, |site| fleet.fail_node(site));
    let replicas = fleet.start_replicas(&[]);
    let before = ResourceUsage::so_far(fleet, &replicas);

    let start = Instant::now();
    in_parallel(sites, |site| fleet.ask_for_remediation(site));
    let last_on = boot_hosts(fleet, answering.clone(), start);
    in_parallel(&silent, |site| fleet.recover(site));
    let mut polls = 0;
    wait_within(MAX_RUN_TIME, "the remediations to go", || {
        polls += 1;
        (!fleet.has_remediations()).then_some(())
    });
    let after = ResourceUsage::so_far(fleet, &replicas);

    let exceptions = |sites: &[&FleetSite], expected: &[&str]| {
        sites
            .iter()
            .filter(|site| resets_since(start, site) != expected)
            .count()
    };
    let own_requests = (OWN_REQUESTS_PER_SITE * sites.len() + polls) as f64;
    let size = sites.len() as f64;
    let run = Run {
        sites: sites.len(),
        miscycled: exceptions(&answering, &["ForceOff", "On"]) + exceptions(&silent, &[]),
        seconds: (last_on - start).as_secs_f64(),
        cpu_milliseconds_per_site: (after.tnr_cpu - before.tnr_cpu) * 1000.0 / size,
        requests_per_site: (after.requests - before.requests - own_requests) / size,
        peak_memory: replicas.iter().map(usage::peak_memory).fold(0.0, f64::max),
    };
    let logged = |level| {
        replicas
            .iter()
            .map(|it| it.log().matches(level).count())
            .sum::<usize>()
    };
    eprintln!(
        "fleet: {size} sites, {} silent: on after {:.1} s, gone after {:.1?}; {:.0} requests a site; CPU time {:.1} s in tnr, {:.1} s in the API servers; {} warnings",
        silent.len(),
        run.seconds,
        start.elapsed(),
        run.requests_per_site,
        after.tnr_cpu - before.tnr_cpu,
        after.server_cpu - before.server_cpu,
        logged(" WARN "),
    );
    silent.iter().for_each(|site| site.bmc.clear_faults());
    run
}

/// Lets each host recover once it has been on for a while. Returns when the last was powered on.
fn boot_hosts(fleet: &Fleet, mut down: Vec<&FleetSite>, start: Instant) -> Instant {
    let on_at = |site: &FleetSite| {
        let last = site.bmc.host().transitions().pop();
        last.filter(|(at, power)| *at > start && *power == Power::On)
            .map(|(at, _)| at)
    };
    let mut last_on = start;
    wait_within(MAX_RUN_TIME, "every host to be cycled", || {
        let has_booted =
            |site: &mut &FleetSite| on_at(site).is_some_and(|at| at.elapsed() > BOOT_TIME);
        let booted: Vec<&FleetSite> = down.extract_if(.., has_booted).collect();
        last_on = booted
            .iter()
            .filter_map(|site| on_at(site))
            .fold(last_on, Instant::max);
        in_parallel(&booted, |site| fleet.recover(site));
        down.is_empty().then_some(last_on)
    })
}

fn resets_since(start: Instant, site: &FleetSite) -> Vec<String> {
    let requests = site.bmc.requests().into_iter();
    requests
        .filter(|it| it.at > start)
        .filter_map(|it| it.reset_type)
        .collect()
}
