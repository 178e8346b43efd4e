//! Looking after each site between remediations.
//!
//! One loop starts every probe when it is due, each as a task of its own, so that a silent site or BMC
//! delays no other. A probe of a remote site (`remote`) surveys it, reads its BMCs, and may `rescue` it.
//! Our own cluster (`own_cluster`) is watched, so there the survey follows a change within seconds and
//! does not wait for the BMCs, which are probed one by one. The probe of a healthy node ends in a
//! `checkup`, against which an `inquiry` later tells what is new in its hardware log.

mod checkup;
mod fleet;
mod hub_notes;
mod inquiry;
pub mod leaving;
pub mod ledger_sync;
mod own_cluster;
mod prober;
mod remote;
mod rescue;

use std::collections::BTreeSet;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use tokio::task::{JoinSet, spawn_local};
use tokio::time::sleep;

use self::fleet::Fleet;
use self::own_cluster::Occasion;
use self::prober::Prober;
use self::rescue::Rescuers;
use super::context::Context;
use crate::api::{PowerLedger, SiteId};
use crate::clock;
use crate::plan::Uptime;
use crate::plan::readiness::outline::Outline;
use crate::plan::readiness::probe::ProbeSchedule;
use crate::plan::readiness::site_schedule::Duty;

/// Also the pace of the workers' probes. Starting on each change would wake both replicas together.
const TICK: Duration = Duration::from_secs(1);
const RETRY_AFTER_ERROR: Duration = Duration::from_secs(5);
/// It allows for a thousand sites that are all unreachable, and so take 10 s each.
const MAX_PROBES: usize = 128;

/// What a probe hands back to the loop.
enum Ended {
    /// Of one BMC of our own cluster, with the time at which its next is due.
    Bmc(String, Uptime),
    /// Of our own cluster, with what it looked like if the survey succeeded.
    OwnCluster(Option<Outline>),
    /// Of a remote site, with the time at which it began.
    Site(SiteId, Rescuers, Uptime),
}

/// Probes every site once a `--probe-interval`, until the replica stops.
pub async fn run(context: Arc<Context>) {
    let prober = Rc::new(Prober {
        context,
        allows_workers: Default::default(),
        stale_limits: Default::default(),
        replicas: Default::default(),
        services: Default::default(),
    });
    let (context, cache) = (&prober.context, &prober.context.cache);
    spawn_local(prober.clone().keep_lease());
    cache.nodes_are_known().await;
    spawn_local(inquiry::run(context.clone()));
    let mut running = JoinSet::new();
    let mut bmcs = ProbeSchedule::default();
    let mut fleet = Fleet::start(prober.clone());
    // What our own cluster looked like at its last survey, and when the next is due in any case.
    // `None` while one is running.
    let mut surveyed = Some((None, Uptime::ZERO));
    let mut latest_request = None;
    while !context.is_stopping() {
        let now = clock::uptime();
        while let Some(Ok(ended)) = running.try_join_next() {
            match ended {
                Ended::Bmc(name, next_at) => bmcs.ended(name, next_at),
                Ended::OwnCluster(outline) => surveyed = Some((outline, now + prober.interval())),
                Ended::Site(site, rescuers, began) => fleet.probe_ended(&site, rescuers, began),
            }
        }

        let site = context.cache.local_site();
        let names = cache.node_names().into_iter();
        let (control_plane, workers): (BTreeSet<_>, _) =
            names.partition(|name| cache.is_control_plane(&site, name));
        for name in bmcs.start(&control_plane, &workers, now, fastrand::usize(..)) {
            running.spawn_local(probe_bmc(prober.clone(), name));
        }
        if let Some(outline) = own_cluster::outline(&prober)
            && let Some((before, due_at)) = &surveyed
        {
            let request = cache
                .with_ledger(&site, PowerLedger::unanswered_probe_request)
                .flatten();
            if let Some(request) = request
                && latest_request.as_ref() != Some(&request)
                && prober.schedule().has_duty(&site, Duty::Owner)
            {
                (surveyed, latest_request) = (None, Some(request.clone()));
                running.spawn_local(answer_request(
                    prober.clone(),
                    control_plane,
                    outline,
                    request,
                ));
            } else if before.as_ref() != Some(&outline) || now >= *due_at {
                surveyed = None;
                running.spawn_local(survey_own_cluster(prober.clone(), outline));
            }
        }
        let due = fleet.take_due(MAX_PROBES.saturating_sub(running.len()));
        if !due.is_empty() {
            // A replica that has just started may own the next sites. `keep_lease` reports any failure.
            let prober = prober.clone();
            spawn_local(async move { prober.list_leases().await });
        }
        for mut probe in due {
            let prober = prober.clone();
            running.spawn_local(async move {
                // The probes of one tick are spread over it.
                sleep(TICK.mul_f64(fastrand::f64() / 2.0)).await;
                let began = clock::uptime();
                remote::probe(&prober, &mut probe).await;
                Ended::Site(probe.site, probe.rescuers, began)
            });
        }
        sleep(TICK).await;
    }
    // A login that was claimed is still to be counted.
    running.detach_all();
}

async fn probe_bmc(prober: Rc<Prober>, name: String) -> Ended {
    let result = own_cluster::probe_bmc(&prober, &name, Occasion::Schedule).await;
    let interval = prober.context.metrics.check("record a BMC probe", result);
    let interval = interval.unwrap_or(RETRY_AFTER_ERROR);
    // The jitter lets one replica see that the other has just probed.
    let interval = interval.mul_f64(1.0 + fastrand::f64() / 20.0);
    Ended::Bmc(name, clock::uptime() + interval)
}

/// Reads the BMCs of these nodes afresh, and then surveys our own cluster.
async fn answer_request(
    prober: Rc<Prober>,
    nodes: BTreeSet<String>,
    outline: Outline,
    request: String,
) -> Ended {
    let probes = nodes
        .iter()
        .map(|name| own_cluster::probe_bmc(&prober, name, Occasion::Request));
    for result in join_all(probes).await {
        prober.context.metrics.check("record a BMC probe", result);
    }
    let ended = survey_own_cluster(prober.clone(), outline).await;
    if let Ended::OwnCluster(Some(_)) = ended {
        prober
            .answer(&prober.context.cache.local_site(), &request)
            .await;
    }
    ended
}

async fn survey_own_cluster(prober: Rc<Prober>, outline: Outline) -> Ended {
    let Err(error) = own_cluster::survey(&prober).await else {
        return Ended::OwnCluster(Some(outline));
    };
    let action = "record this cluster's readiness";
    prober.context.metrics.api_failed(action, &error);
    sleep(RETRY_AFTER_ERROR).await;
    Ended::OwnCluster(None)
}
