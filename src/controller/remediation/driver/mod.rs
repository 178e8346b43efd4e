//! Drives one attempt until its power-on is settled. Three loops share its [`AttemptMachine`], so
//! that the one which talks to the BMC never waits for the API:
//!
//! - `power` carries out the machine's commands, those for the BMC in `bmc`, and ends the driver.
//! - `lease` renews the lease, which writes the machine's progress to the ledger.
//! - `cluster_sync` reads the site, adds the taint, and refreshes the credentials.

mod bmc;
mod cluster_sync;
mod lease;
mod power;

use std::collections::BTreeSet;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::{Notify, watch};
use tokio::task::spawn_local;
use tracing::Instrument;

use crate::api::NodeId;
use crate::api::saved::{BmcSecret, LedgerIdentity, SavedAttempt};
use crate::bmc::BmcSession;
use crate::clock;
use crate::controller::context::Context;
use crate::observe::Site;
use crate::plan::{AttemptMachine, Moment, Uptime};
use crate::redfish::ResetType;
use crate::store::{LedgerStore, StateDir};
use crate::telemetry::ErrorSource;

/// The drivers of this replica, and what they are started with.
pub struct Drivers {
    pub context: Arc<Context>,
    pub state_dir: Option<StateDir>,
    /// The nodes that have a driver.
    running: watch::Sender<BTreeSet<NodeId>>,
}

impl Drivers {
    pub fn new(context: Arc<Context>, state_dir: Option<StateDir>) -> Arc<Self> {
        Arc::new(Self {
            context,
            state_dir,
            running: watch::Sender::default(),
        })
    }

    pub async fn all_done(&self) {
        let _ = self.running.subscribe().wait_for(BTreeSet::is_empty).await;
    }
}

/// The right to be this process's only driver of a node. It is taken before the ledger is
/// written, so that an attempt in our name with no claim is known to be abandoned.
pub struct DriverClaim {
    pub drivers: Arc<Drivers>,
    pub node: NodeId,
}

impl Drop for DriverClaim {
    fn drop(&mut self) {
        let running = &self.drivers.running;
        running.send_if_modified(|all| all.remove(&self.node));
    }
}

/// `None` if this process has a driver for the node already.
pub fn claim(drivers: &Arc<Drivers>, node: NodeId) -> Option<DriverClaim> {
    if !drivers
        .running
        .send_if_modified(|all| all.insert(node.clone()))
    {
        return None;
    }
    let drivers = drivers.clone();
    Some(DriverClaim { drivers, node })
}

/// What the three loops share.
struct Driver {
    drivers: Arc<Drivers>,
    context: Arc<Context>,
    node: NodeId,
    site: Arc<Site>,
    /// Changed only through [`Driver::update`].
    attempt: watch::Sender<AttemptMachine>,
    store: Mutex<LedgerStore>,
    /// `None` after a takeover, until the Secret has been read.
    secret: Mutex<Option<BmcSecret>>,
    /// Another version of it, which is tried when the one in use fails.
    other_secret: Mutex<Option<BmcSecret>>,
    /// The other version as it was when it was last considered.
    known_other_secret: Mutex<Option<BmcSecret>>,
    renew_now: Notify,
    sync_now: Notify,
}

/// Drives an attempt that this replica has just put into the ledger, in a write that began at `began`.
pub fn start(
    claim: DriverClaim,
    mut attempt: AttemptMachine,
    store: LedgerStore,
    began: Uptime,
    session: Option<BmcSession>,
) {
    attempt.was_written(store.uid(), began);
    let secret = session.as_ref().map(|session| session.secret.clone());
    spawn(claim, attempt, store, secret, session);
}

/// Drives an attempt that a predecessor in this pod saved.
pub fn resume(drivers: &Arc<Drivers>, saved: SavedAttempt) {
    let Some(claim) = claim(drivers, saved.ledger.site.node(&saved.node)) else {
        return;
    };
    let node = &saved.node;
    tracing::warn!(node, "resuming a power-on that was owed before the restart");
    let now = clock::now();
    let attempt = AttemptMachine::from_record(node, saved.record, saved.ledger.uid, now)
        .with_saved_logins(saved.logins, now.wall);
    let mut store = LedgerStore::new(drivers.context.management(), &saved.ledger.site);
    store.owners = saved.ledger.owners;
    spawn(claim, attempt, store, Some(saved.secret), None);
}

fn spawn(
    claim: DriverClaim,
    attempt: AttemptMachine,
    store: LedgerStore,
    secret: Option<BmcSecret>,
    session: Option<BmcSession>,
) {
    if let Some(session) = &session {
        session.trust_removed_authorities();
    }
    let node = claim.node.clone();
    let span =
        tracing::info_span!(parent: None, "attempt", ledger = %node.site.ledger, node = node.name);
    let first_sync_delay = attempt.first_sync_delay();
    let driver = Driver {
        drivers: claim.drivers.clone(),
        context: claim.drivers.context.clone(),
        site: claim.drivers.context.observer.sites.get(&node.site),
        node,
        attempt: watch::Sender::new(attempt),
        store: Mutex::new(store),
        secret: Mutex::new(secret),
        other_secret: Mutex::default(),
        known_other_secret: Mutex::default(),
        renew_now: Notify::new(),
        sync_now: Notify::new(),
    };
    let task = async move {
        driver.save();
        let mut session = session;
        tokio::select! {
            biased;
            () = driver.forward_sigterm() => {}
            () = lease::run(&driver) => {}
            () = Box::pin(power::run(&driver, &mut session)) => {}
            () = cluster_sync::run(&driver, first_sync_delay) => {}
        }
        if let Some(session) = session {
            session.close().await;
        }
        drop(claim);
    };
    spawn_local(task.instrument(span));
}

impl Driver {
    /// Tells the machine when the process is stopping. It never returns.
    async fn forward_sigterm(&self) {
        let mut stopping = self.context.stopping.subscribe();
        let _ = stopping.wait_for(|stopping| *stopping).await;
        self.update(|attempt, now| attempt.on_sigterm(now.uptime));
        std::future::pending().await
    }

    /// Changes the machine, and sees that the change is logged, counted, saved and written soon.
    fn update<T>(&self, change: impl FnOnce(&mut AttemptMachine, Moment) -> T) -> T {
        let mut changed = self.attempt.borrow().clone();
        let result = change(&mut changed, clock::now());
        let before = self.attempt.send_replace(changed.clone());
        for entry in changed.journal().iter().skip(before.journal().len()) {
            tracing::info!(reason = entry.reason, "{}", entry.message);
        }
        if let (None, Some(ending)) = (before.ending(), changed.ending()) {
            let kind = changed
                .record()
                .cut
                .map_or(ResetType::On, bmc::reset_type)
                .as_str();
            let metrics = &self.context.metrics;
            metrics.attempt_ended(kind, ending.failure.is_some());
        }
        if changed.has_progressed_since(&before) || changed.saved_logins() != before.saved_logins()
        {
            self.save();
            self.renew_now.notify_one();
        } else if changed.ledger_uid() != before.ledger_uid() {
            self.save();
        }
        if changed.needs_sync_since(&before) {
            self.sync_now.notify_one();
        }
        result
    }

    /// Returns once the machine meets the condition, which one of the other loops brings about.
    async fn wait_until(&self, condition: impl FnMut(&AttemptMachine) -> bool) {
        let _ = self.attempt.subscribe().wait_for(condition).await;
    }

    /// Keeps the attempt under `--state-dir` for as long as it is owed, once there are credentials
    /// to keep with it. False only if a write failed.
    fn save(&self) -> bool {
        let attempt = self.attempt.borrow();
        if attempt.is_settled() {
            return self.remove_saved();
        }
        let secret = self.secret.lock().clone();
        let (Some(state_dir), Some(secret)) = (&self.drivers.state_dir, secret) else {
            return true;
        };
        self.succeeded(state_dir.save(&SavedAttempt {
            ledger: LedgerIdentity {
                site: self.node.site.clone(),
                uid: attempt.ledger_uid().map(String::from),
                owners: self.store.lock().owners.clone(),
            },
            node: self.node.name.clone(),
            record: attempt.record().clone(),
            secret,
            logins: attempt.saved_logins(),
        }))
    }

    fn remove_saved(&self) -> bool {
        let state_dir = self.drivers.state_dir.as_ref();
        state_dir.is_none_or(|it| self.succeeded(it.remove(self.attempt.borrow().record())))
    }

    /// Logs and counts a failed write to the state directory.
    fn succeeded(&self, result: std::io::Result<()>) -> bool {
        if let Err(error) = &result {
            self.context.metrics.error(ErrorSource::StateDir);
            tracing::warn!(%error, "cannot write to --state-dir");
        }
        result.is_ok()
    }
}
