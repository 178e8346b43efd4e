//! The driver: the task that runs one attempt until no power-on is owed. Three loops share its
//! [`AttemptMachine`], so that the one which talks to the BMC never waits for the API.
//!
//! The loop in this file carries out the machine's commands, and ends the driver. `cluster.rs` has
//! the other two, which renew the lease and read the site. To follow an attempt that goes well, you need
//! not read `secrets.rs`, which replaces credentials, or `saved.rs`, which keeps a copy for a restart.

mod cluster;
mod saved;
mod secrets;

use std::collections::BTreeSet;
use std::future::pending;
use std::sync::Arc;

use parking_lot::Mutex;
use tokio::sync::{Notify, watch};
use tokio::task::spawn_local;
use tokio::time::{sleep, timeout_at};
use tracing::Instrument;

pub use self::saved::resume;
use self::secrets::Secrets;
use crate::api::{BmcSecret, NodeId, SystemLinks};
use crate::bmc::{BmcSession, PowerRequest};
use crate::clock;
use crate::controller::context::Context;
use crate::kubernetes::Error;
use crate::plan::{
    self, AttemptMachine, BmcReading, Command, Input, LedgerWrite, LoginNews, Logins, Moment, News,
    Purpose, Recheck, Renewal, Reply, Uptime,
};
use crate::platform::metal3;
use crate::store::{LedgerStore, StateDir};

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
/// written, so that an attempt in our name with no slot is known to be abandoned.
pub struct DriverSlot {
    pub drivers: Arc<Drivers>,
    pub node: NodeId,
}

impl Drop for DriverSlot {
    fn drop(&mut self) {
        let running = &self.drivers.running;
        running.send_if_modified(|all| all.remove(&self.node));
    }
}

/// `None` if this process has a driver for the node already.
pub fn take_slot(drivers: &Arc<Drivers>, node: NodeId) -> Option<DriverSlot> {
    let running = &drivers.running;
    if !running.send_if_modified(|all| all.insert(node.clone())) {
        return None;
    }
    let drivers = drivers.clone();
    Some(DriverSlot { drivers, node })
}

/// Runs an attempt that this replica has just put into the ledger, in a write that began at `began`.
pub fn start(
    slot: DriverSlot,
    mut attempt: AttemptMachine,
    store: LedgerStore,
    began: Uptime,
    session: Option<BmcSession>,
) {
    let ledger_uid = store.uid();
    attempt.tell(
        News::Recorded(LedgerWrite { began, ledger_uid }),
        clock::now(),
    );
    let secret = session.as_ref().map(|session| {
        session.trust_removed_authorities();
        session.secret.clone()
    });
    Driver::new(slot, attempt, store, secret).spawn(session);
}

/// What the three loops share.
struct Driver {
    slot: DriverSlot,
    context: Arc<Context>,
    /// Changed only through [`Driver::update`].
    attempt: watch::Sender<AttemptMachine>,
    store: Mutex<LedgerStore>,
    secrets: Mutex<Secrets>,
    renew_now: Notify,
    read_site_now: Notify,
}

impl Driver {
    fn new(
        slot: DriverSlot,
        attempt: AttemptMachine,
        store: LedgerStore,
        in_use: Option<BmcSecret>,
    ) -> Self {
        Self {
            context: slot.drivers.context.clone(),
            slot,
            attempt: watch::Sender::new(attempt),
            store: Mutex::new(store),
            secrets: Mutex::new(Secrets {
                in_use,
                other: None,
            }),
            renew_now: Notify::new(),
            read_site_now: Notify::new(),
        }
    }

    fn spawn(self, mut session: Option<BmcSession>) {
        let NodeId { site, name } = &self.slot.node;
        let span = tracing::info_span!(parent: None, "attempt", ledger = %site.ledger, node = name);
        let first_delay = self.attempt.borrow().site_work().first_delay;
        let task = async move {
            self.save();
            tokio::select! {
                biased;
                () = self.forward_sigterm() => {}
                () = self.keep_renewing() => {}
                () = Box::pin(self.carry_out_commands(&mut session)) => {}
                () = self.keep_reading_site(first_delay) => {}
            }
            if let Some(session) = session {
                session.close().await;
            }
        };
        spawn_local(task.instrument(span));
    }

    /// Changes the machine, and sees that the change is logged, counted, saved and written soon.
    fn update<T>(&self, change: impl FnOnce(&mut AttemptMachine, Moment) -> T) -> T {
        let mut attempt = self.attempt.borrow().clone();
        let result = change(&mut attempt, clock::now());
        let before = self.attempt.send_replace(attempt);
        let changes = self.attempt.borrow().changes_since(&before);
        for entry in changes.logged {
            tracing::info!(reason = entry.reason, "{}", entry.message);
        }
        if let Some(ending) = changes.ending {
            let cut = before.record().cut;
            let kind = cut.map_or("On".into(), |cut| format!("{cut:?}"));
            let metrics = &self.context.metrics;
            metrics.attempt_ended(&kind, ending.failure.is_some());
        }
        if changes.needs_save {
            self.save();
        }
        if changes.needs_renewal {
            self.renew_now.notify_one();
        }
        if changes.needs_site_read {
            self.read_site_now.notify_one();
        }
        if !changes.recorded.is_empty() {
            self.publish(changes.recorded);
        }
        result
    }

    fn tell(&self, news: News) {
        self.update(|attempt, now| attempt.tell(news, now));
    }

    /// Tells the machine when the process is stopping. It never returns.
    async fn forward_sigterm(&self) {
        let mut stopping = self.context.stopping.subscribe();
        let _ = stopping.wait_for(|stopping| *stopping).await;
        self.tell(News::Sigterm);
        pending().await
    }

    /// Returns when the machine says that the driver is to stop.
    async fn carry_out_commands(&self, session: &mut Option<BmcSession>) {
        let mut next = Some(Input::Continue);
        while let Some(input) = next {
            let command = self.update(|attempt, now| attempt.step(input, now));
            let is_last = matches!(command, Command::Done | Command::Abandon);
            next = tokio::select! {
                biased;
                () = self.interrupt(), if !is_last => Some(Input::Continue),
                input = self.carry_out(session, command) => input,
            };
        }
    }

    /// Returns once the machine wants the running command dropped.
    async fn interrupt(&self) {
        loop {
            let due = self.attempt.borrow().interrupt_at();
            let moved = self.wait_until(|attempt| attempt.interrupt_at() != due);
            match due {
                None => moved.await,
                Some(at) if at <= clock::uptime() || before(at, moved).await.is_none() => return,
                Some(_) => {}
            }
        }
    }

    /// Returns once the machine meets the condition, which one of the other loops brings about.
    async fn wait_until(&self, condition: impl FnMut(&AttemptMachine) -> bool) {
        let _ = self.attempt.subscribe().wait_for(condition).await;
    }

    /// Carries out one command, and returns its result; `None` if the driver is to stop.
    async fn carry_out(&self, session: &mut Option<BmcSession>, command: Command) -> Option<Input> {
        let ready = self.wait_until(|attempt| attempt.is_ready_for(&command, clock::uptime()));
        Some(match command.clone() {
            Command::ReadPower { after } => {
                sleep(after).await;
                match Box::pin(self.read_with_other_secret(session)).await {
                    Some(input) => input,
                    None => self.read(session).await,
                }
            }
            Command::PrepareOff { by } => {
                let result = before(by, Box::pin(self.prepare_off(ready))).await;
                let too_late = || Err("the API server did not record it in time".into());
                Input::OffPrepared(result.unwrap_or_else(too_late))
            }
            Command::SendOff { cut, send_by } => {
                let reply = self.send(session, PowerRequest::Off(cut), send_by).await;
                Input::OffReply(cut, reply)
            }
            Command::WithholdOff { cut, why } => {
                let metrics = &self.context.metrics;
                metrics.power_request(&format!("{cut:?}"), "not_sent");
                Input::OffReply(cut, Reply::NotSent(why))
            }
            Command::LookForWork { purpose } => {
                let began = clock::uptime();
                if let Some(session) = session {
                    let record = self.store.lock().node_record(&session.node.name).cloned();
                    session.look_for_work(record.as_ref()).await;
                }
                let took = clock::uptime() - began;
                Input::LookedForWork { purpose, took }
            }
            Command::Connect { purpose, after } => {
                sleep(after).await;
                // Without the connection the power-off request fails by itself, and says why.
                if let Some(session) = session {
                    let _ = session.connect().await;
                }
                Input::Connected(purpose)
            }
            Command::AskGuards { purpose, by } => {
                let answer = before(by, Box::pin(self.ask_guards(session, purpose))).await;
                let answer = answer.unwrap_or(Err(Error::Timeout));
                let answer = self.context.metrics.check("evaluate the guards", answer);
                Input::Guards(answer.unwrap_or(Recheck::Unknown))
            }
            Command::RenewLease => {
                self.renew_now.notify_one();
                ready.await;
                Input::Continue
            }
            Command::SendOn {
                request,
                taint_by,
                send_by,
            } => {
                before(taint_by, ready).await;
                Input::OnReply(self.send(session, PowerRequest::On(request), send_by).await)
            }
            Command::LogOut => {
                if let Some(session) = session.take() {
                    session.close().await;
                }
                // The renewal that ends the lease interrupts this wait.
                pending().await
            }
            Command::ReleaseLease => {
                tracing::info!("handing the attempt over");
                Box::pin(self.renew("hand the owed power-on over", Renewal::TIMEOUT)).await;
                Input::LeaseReleaseTried
            }
            Command::Done => {
                self.remove_saved();
                return None;
            }
            Command::Abandon => {
                tracing::error!(
                    "exiting with a power-on still owed; the ledger has it, and the next replica to reach the API pays it"
                );
                return None;
            }
        })
    }

    /// Reads the host with the Secret that is in use.
    async fn read(&self, session: &mut Option<BmcSession>) -> Input {
        let began = clock::uptime();
        let read = async {
            let session = match session {
                Some(session) => session,
                None => session.insert(self.session_in_use()?),
            };
            let key = &session.login_key();
            let method = self.logins().method(key, clock::wall())?;
            let (reading, login) = session.read_judged(self.judged().as_ref(), method).await;
            self.tell(News::Login(LoginNews::Read(key, &login)));
            Ok::<_, String>(reading)
        };
        let reading = read.await.unwrap_or_else(BmcReading::unavailable);
        let took = clock::uptime() - began;
        Input::Read { reading, took }
    }

    fn logins(&self) -> Logins {
        self.attempt.borrow().logins().clone()
    }

    /// The system that the guards judged when the attempt began.
    fn judged(&self) -> Option<SystemLinks> {
        self.attempt.borrow().record().access.system.clone()
    }

    /// Waits for the ledger to record the power-off, pauses the BareMetalHost and saves the attempt.
    async fn prepare_off(&self, recorded: impl Future) -> Result<(), String> {
        recorded.await;
        let host = self.attempt.borrow().record().paused_host.clone();
        if let Some(host) = host {
            let paused = metal3::pause(self.context.management(), &host).await;
            paused.map_err(|error| format!("cannot pause BareMetalHost {host}: {error}"))?;
        }
        if !self.save() {
            return Err("the owed power-on cannot be saved under --state-dir".into());
        }
        Ok(())
    }

    async fn send(
        &self,
        session: &mut Option<BmcSession>,
        request: PowerRequest,
        send_by: Uptime,
    ) -> Reply {
        // A session that is missing, or knows of no system, has failed to read for this reason.
        let unread = || {
            let why = self.attempt.borrow().record().problem.clone();
            Reply::NotSent(why.unwrap_or("the BMC has not been read".into()))
        };
        let Some(session) = session else {
            return unread();
        };
        let key = &session.login_key();
        if let Err(why) = self.logins().method(key, clock::wall()) {
            return Reply::NotSent(why);
        }
        let (judged, send_by) = (self.judged(), clock::deadline(send_by));
        let (reply, login) = session.send(judged.as_ref(), request, send_by).await;
        let Some(login) = login else {
            return unread();
        };
        self.tell(News::Login(LoginNews::PowerRequest(key, &login)));
        self.tell(News::Replied(key, &reply));
        reply
    }

    /// Observes the remediation afresh, and asks the guards with the driver's own latest reading.
    async fn ask_guards(
        &self,
        session: &Option<BmcSession>,
        purpose: Purpose,
    ) -> Result<Recheck, Error> {
        let id = self.attempt.borrow().record().remediation.clone();
        let Some(mut observed) = self.context.observe(&id.object).await? else {
            return Ok(Recheck::Withdrawn);
        };
        if let Some(session) = session {
            let observer = &self.context.observer;
            observer.add_session(&mut observed, session).await;
        }
        let policy = &observed.remediation.spec;
        Ok(plan::recheck(&observed.snapshot, policy, &id.uid, purpose))
    }
}

/// `None` if the deadline passes first.
async fn before<T>(deadline: Uptime, work: impl Future<Output = T>) -> Option<T> {
    timeout_at(clock::deadline(deadline), work).await.ok()
}
