//! Pays one owed power-on. Three loops run side by side, so that the one that talks to the BMC
//! never waits for the API: `power`, `lease` and `chores`.

mod chores;
mod lease;
mod link;
mod power;

use std::collections::BTreeSet;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use tokio::sync::{Notify, watch};
use tokio::time::timeout;
use tracing::Instrument;

use self::link::Link;
use super::Controller;
use super::contact::Connection;
use super::ledger::{Handle, Identity};
use super::state_dir::Saved;
use crate::observe::credentials::BmcSecret;
use crate::observe::site::{Site, SiteId};
use crate::plan::{Drive, Evidence};
use crate::sync::Locked;
use crate::telemetry::ErrorSource;

/// On SIGTERM. With a try at handing over in between and a logout, these take under 25 s.
const TIME_TO_FINISH: Duration = Duration::from_secs(12);
const LAST_CHANCE: Duration = Duration::from_secs(7);

/// The debts that this process is driving, by site and node.
#[derive(Default)]
pub struct Drivers(watch::Sender<BTreeSet<(SiteId, String)>>);

impl Drivers {
    pub async fn all_done(&self) {
        let _ = self.0.subscribe().wait_for(BTreeSet::is_empty).await;
    }
}

/// The right to be this process's only driver of a node. It is taken before the ledger is
/// written, so that a debt in our name with no claim is known to be abandoned.
pub struct Claim {
    controller: Arc<Controller>,
    key: (SiteId, String),
}

impl Drop for Claim {
    fn drop(&mut self) {
        self.controller
            .drivers
            .0
            .send_if_modified(|all| all.remove(&self.key));
    }
}

pub fn claim(controller: &Arc<Controller>, site: &SiteId, node: &str) -> Option<Claim> {
    let key = (site.clone(), node.to_owned());
    let free = controller
        .drivers
        .0
        .send_if_modified(|all| all.insert(key.clone()));
    free.then(|| Claim {
        controller: controller.clone(),
        key,
    })
}

/// What the lease loop has achieved.
#[derive(Clone, Copy, Default)]
struct Renewal {
    /// When its latest finished try began, successful or not.
    tried_at: Option<Instant>,
    /// How many Offs the ledger is known to record, and when that write began.
    recorded: Option<(u8, Instant)>,
}

struct Driver {
    controller: Arc<Controller>,
    site: Arc<Site>,
    node: String,
    /// The ledger that is known to have had this debt. One with another UID has lost it.
    ledger: Mutex<Identity>,
    drive: Mutex<Drive>,
    secret: Mutex<Option<BmcSecret>>,
    evidence: watch::Sender<Evidence>,
    renewal: watch::Sender<Renewal>,
    renew_now: Notify,
    chores_now: Notify,
    /// Set once the taint has been tried, or found unnecessary.
    released: watch::Sender<bool>,
}

/// For a debt that this replica has just written, in a write that began at `written_at`.
pub fn start(
    claim: Claim,
    drive: Drive,
    ledger: Handle,
    written_at: Instant,
    connection: Option<Connection>,
) {
    let renewal = Renewal {
        tried_at: Some(written_at),
        recorded: Some((drive.debt().records, written_at)),
    };
    let secret = connection
        .as_ref()
        .map(|connection| connection.secret.clone());
    let link = Link::new(connection, ledger.status().node(drive.node()).login.take());
    Driver::new(&claim, drive, ledger.identity(), secret, renewal).spawn(claim, ledger, link);
}

pub fn resume(controller: &Arc<Controller>, saved: Saved) {
    let Some(claim) = claim(controller, &saved.ledger.site, &saved.node) else {
        return;
    };
    tracing::warn!(
        node = saved.node,
        "resuming a power-on that was owed before the restart"
    );
    let drive = Drive::resume(&saved.node, saved.debt, controller.now());
    let ledger = Handle::of_identity(controller.home(), saved.ledger.clone());
    Driver::new(
        &claim,
        drive,
        saved.ledger,
        Some(saved.secret),
        Renewal::default(),
    )
    .spawn(claim, ledger, Link::new(None, None));
}

impl Driver {
    fn new(
        claim: &Claim,
        drive: Drive,
        ledger: Identity,
        secret: Option<BmcSecret>,
        renewal: Renewal,
    ) -> Self {
        Self {
            controller: claim.controller.clone(),
            site: claim.controller.observer.sites.get(&ledger.site),
            node: drive.node().into(),
            ledger: Mutex::new(ledger),
            drive: Mutex::new(drive),
            secret: Mutex::new(secret),
            evidence: watch::Sender::default(),
            renewal: watch::Sender::new(renewal),
            renew_now: Notify::new(),
            chores_now: Notify::new(),
            released: watch::Sender::new(false),
        }
    }

    fn spawn(self, claim: Claim, mut ledger: Handle, mut link: Link) {
        let span = tracing::info_span!(parent: None, "attempt", ledger = %self.site.id.ledger, node = self.node);
        let task = async move {
            self.save();
            let mut keep_file = false;
            tokio::select! {
                () = lease::keep(&self, &mut ledger) => {}
                () = Box::pin(power::run(&self, &mut link)) => {}
                () = chores::run(&self) => {}
                () = self.until_time_to_hand_over() => keep_file = !lease::hand_over(&self, &mut ledger).await,
            }
            if keep_file {
                self.last_chance(&mut link).await;
            } else {
                self.remove_saved();
            }
            link.close().await;
            drop(claim);
        };
        tokio::spawn(task.instrument(span));
    }

    async fn until_time_to_hand_over(&self) {
        let _ = self
            .controller
            .stopping
            .subscribe()
            .wait_for(|stopping| *stopping)
            .await;
        let mut renewals = self.renewal.subscribe();
        let _ = timeout(
            TIME_TO_FINISH,
            renewals.wait_for(|_| !self.drive.locked().is_urgent()),
        )
        .await;
    }

    /// Nobody can be told that we are going, so we pay what we can.
    async fn last_chance(&self, link: &mut Link) {
        if self.drive.locked().is_urgent() {
            self.change(|drive, now| drive.stop_waiting_for_pacemaker(now));
            self.renewal
                .send_modify(|renewal| renewal.tried_at = Some(Instant::now()));
            let _ = timeout(LAST_CHANCE, Box::pin(power::until_settled(self, link))).await;
        }
        if !self.drive.locked().is_settled() {
            tracing::error!(
                "exiting with a power-on still owed; the ledger has it, and the next replica to reach the API pays it"
            );
        }
    }

    /// Every change to the drive goes through here, so that it is logged, saved and written soon.
    fn change<T>(&self, change: impl FnOnce(&mut Drive, crate::plan::Moment) -> T) -> T {
        let mut drive = self.drive.locked();
        let (debt, logged, settled, ended) = (
            drive.debt().clone(),
            drive.journal().len(),
            drive.is_settled(),
            drive.ending().is_some(),
        );
        let result = change(&mut drive, self.controller.now());
        for entry in drive.journal().iter().skip(logged) {
            tracing::info!(reason = entry.reason, "{}", entry.message);
        }
        if let Some(ending) = drive.ending().filter(|_| !ended) {
            let kind = drive
                .debt()
                .cut
                .map_or("On", |cut| link::reset_type(cut).as_str());
            self.controller
                .metrics
                .attempt_ended(kind, ending.failure.is_some());
        }
        let moved_on = drive.debt().stage != debt.stage || drive.is_settled() != settled;
        let changed = moved_on || *drive.debt() != debt || drive.journal().len() > logged;
        drop(drive);
        if changed {
            self.save();
            self.renew_now.notify_one();
        }
        if moved_on {
            self.chores_now.notify_one();
        }
        result
    }

    /// False if the debt would not survive a restart.
    fn save(&self) -> bool {
        let Some(state_dir) = &self.controller.state_dir else {
            return true;
        };
        let (drive, secret) = (self.drive.locked(), self.secret.locked().clone());
        let result = match secret {
            _ if drive.is_settled() => state_dir.remove(drive.debt()),
            Some(secret) => state_dir.save(&Saved {
                ledger: self.ledger.locked().clone(),
                node: self.node.clone(),
                debt: drive.debt().clone(),
                secret,
            }),
            None => Ok(()),
        };
        result
            .inspect_err(|error| self.state_dir_failed(error))
            .is_ok()
    }

    fn remove_saved(&self) {
        if let Some(Err(error)) = self
            .controller
            .state_dir
            .as_ref()
            .map(|state_dir| state_dir.remove(self.drive.locked().debt()))
        {
            self.state_dir_failed(&error);
        }
    }

    fn state_dir_failed(&self, error: &std::io::Error) {
        self.controller.metrics.error(ErrorSource::StateDir);
        tracing::warn!(%error, "cannot write to --state-dir");
    }
}
