//! `tnr rescue`: reads this host's Pacemaker, and carries out what `plan::rescue` decides.

mod api;
mod credentials;
mod report;
mod state;
mod tools;

use std::path::PathBuf;

use anyhow::{Result, ensure};

pub use self::api::SiteApi;
use self::credentials::PeerCredentials;
use self::report::Log;
pub use self::report::Report;
use self::state::State;
use crate::bmc::PowerOnSession;
use crate::clock;
use crate::pacemaker::cib::Cib;
use crate::plan::rescue::{
    Action, ApiAnswer, BmcAnswer, Cluster, CredentialsId, RescuePolicy, RescueSnapshot, Rescuer,
    Verdict, fence_warnings,
};
use crate::plan::{Reply, Uptime};

/// The flags of `tnr rescue`.
pub struct Settings {
    pub state_dir: PathBuf,
    pub credentials: Option<PathBuf>,
    pub policy: RescuePolicy,
    pub dry_run: bool,
    pub api: Option<SiteApi>,
}

/// The service on one host.
pub struct Rescue {
    settings: Settings,
    state: State,
    rescuer: Rescuer,
    /// This node's name, once Pacemaker has given it.
    own: Option<String>,
    /// The peer's name, likewise.
    peer: Option<String>,
    credentials: Option<PeerCredentials>,
    credential_changes: u32,
    session: Option<PowerOnSession>,
}

impl Rescue {
    /// Fails if the state directory cannot be used.
    pub fn new(settings: Settings) -> Result<Self> {
        let path = settings.state_dir.clone();
        let state = if settings.dry_run {
            State::read_only(path)
        } else {
            State::open(path)?
        };
        Ok(Self {
            settings,
            state,
            rescuer: Rescuer::default(),
            own: None,
            peer: None,
            credentials: None,
            credential_changes: 0,
            session: None,
        })
    }

    /// Runs a round every `--interval`, and never returns.
    pub async fn run(&mut self) {
        let mut log = Log::default();
        loop {
            log.changes(self.round().await);
            tokio::time::sleep(self.settings.policy.interval).await;
        }
    }

    /// Steps the planner until it waits.
    pub async fn round(&mut self) -> Report {
        let mut report = Report::default();
        let mut api = self.ask_api(&mut report).await;
        let mut answer = None;
        loop {
            let snapshot = self.observe(api, answer, &mut report).await;
            api = ApiAnswer::Unknown;
            let plan = self.rescuer.step(&snapshot, &self.settings.policy);
            report.bmc = plan.bmc.or(report.bmc.take());
            report.is_outage = !matches!(plan.verdict, Verdict::NothingToDo(_));
            if let Verdict::Fault(why) = &plan.verdict {
                report.fault = Some(why.clone());
            } else if let Ok(cluster) = &snapshot.cluster {
                report.status = format!("{}; {}", cluster.describe(), plan.verdict);
            }
            if let Some(Err(why)) = plan.record.map(|record| self.state.save(record)) {
                report.fault = Some(why);
                break;
            }
            answer = self.carry_out(plan.action, &mut report).await;
            if answer.is_none() {
                break;
            }
        }
        // A BMC has few sessions, and Pacemaker's agent may need one.
        if !report.is_outage {
            self.close().await;
        }
        report
    }

    /// Logs out of the BMC.
    pub async fn close(&mut self) {
        if let Some(session) = self.session.take() {
            session.close().await;
        }
    }

    /// Reads the pauses, and turns the oldest unreported action into an Event.
    async fn ask_api(&mut self, report: &mut Report) -> ApiAnswer {
        if self.settings.api.is_some() && self.peer.is_none() {
            // This finds the peer's name. A failure is reported by the look that follows.
            let _ = self.read_cluster().await;
        }
        let (api, peer) = match (&self.settings.api, &self.peer) {
            (Some(api), Some(peer)) => (api, peer),
            // A dry run by hand should show the pause that the service remembers.
            (None, _) if !self.settings.dry_run => return ApiAnswer::NotUsed,
            _ => return ApiAnswer::Unknown,
        };
        let reading = api.read(peer).await;
        report.api_problem = reading.problem;
        if !self.settings.dry_run
            && let Some(node) = &reading.node
            && let Ok(mut record) = self.state.load()
            && let Some(event) = record.unreported.first()
        {
            match api.report(node, event).await {
                Ok(()) => {
                    record.unreported.remove(0);
                    report.fault = self.state.save(record).err();
                }
                Err(why) => report.api_problem = Some(why),
            }
        }
        reading.answer
    }

    async fn observe(
        &mut self,
        api: ApiAnswer,
        bmc: Option<BmcAnswer>,
        report: &mut Report,
    ) -> RescueSnapshot {
        let now = clock::now();
        let (read, stopping) = tokio::join!(self.read_cluster(), tools::is_host_stopping());
        let (cluster, credentials) = match read {
            Ok((cluster, cib)) => {
                report.fence_warnings = fence_warnings(&cib);
                let credentials = self.find_credentials(&cib, &cluster.peer);
                (Ok(cluster), credentials)
            }
            Err(error) => (Err(format!("{error:#}")), Err("the CIB is unknown".into())),
        };
        RescueSnapshot {
            now,
            cluster,
            record: self.state.load(),
            credentials,
            hold_file: self.state.hold_file(),
            stopping: stopping.then(|| "systemd is stopping".into()),
            api,
            bmc,
        }
    }

    async fn read_cluster(&mut self) -> Result<(Cluster, Cib)> {
        let (cib, membership) = tokio::join!(tools::cib(), tools::membership());
        let (cib, membership) = (cib?, membership?);
        let own = match self.own.take() {
            Some(own) => own,
            None => tools::own_name().await?,
        };
        let cluster = Cluster::new(&own, &membership, &cib).map_err(anyhow::Error::msg)?;
        self.own = Some(own);
        self.peer = Some(cluster.peer.clone());
        Ok((cluster, cib))
    }

    /// Reads the credentials anew, and drops the session if they have changed.
    fn find_credentials(&mut self, cib: &Cib, peer: &str) -> Result<CredentialsId, String> {
        let found = match &self.settings.credentials {
            Some(directory) => PeerCredentials::from_directory(directory)?,
            None => PeerCredentials::from_cib(cib, peer)?,
        };
        if self.credentials.as_ref() != Some(&found) {
            self.credential_changes = self.credential_changes.wrapping_add(1);
            self.session = None;
        }
        let source = found.source.clone();
        self.credentials = Some(found);
        Ok(CredentialsId {
            source,
            changes: self.credential_changes,
        })
    }

    /// The session for the latest credentials. Making one sends nothing.
    fn session(&mut self) -> Result<&mut PowerOnSession, String> {
        let session = match (self.session.take(), &self.peer, &self.credentials) {
            (Some(session), ..) => session,
            (None, Some(peer), Some(found)) => PowerOnSession::new(peer, found.keys.clone())?,
            _ => return Err("there are no credentials".into()),
        };
        Ok(self.session.insert(session))
    }

    /// Returns the BMC's answer, if it was asked anything.
    async fn carry_out(&mut self, action: Action, report: &mut Report) -> Option<BmcAnswer> {
        let unusable = |why| BmcAnswer::Pinged(Err(why));
        match action {
            Action::Wait => None,
            Action::PingBmc => Some(match self.session() {
                Ok(session) => session.ping().await,
                Err(why) => unusable(why),
            }),
            Action::ReadBmc(method) => Some(match self.session() {
                Ok(session) => session.read(method).await,
                Err(why) => unusable(why),
            }),
            Action::RetryFence { start_by } => {
                match self.retry_fence(start_by).await {
                    Ok(done) => report.action = Some(done.into()),
                    Err(error) => {
                        report.fault = Some(format!("cannot ask Pacemaker to retry: {error:#}"));
                    }
                }
                None
            }
            Action::PowerOn { force, send_by } => self.power_on(force, send_by, report).await,
        }
    }

    async fn retry_fence(&self, start_by: Uptime) -> Result<&'static str> {
        if self.settings.dry_run {
            return Ok("dry run: would ask Pacemaker to try the fence again");
        }
        ensure!(clock::uptime() <= start_by, "this host was too slow");
        tools::reschedule().await?;
        Ok("asked Pacemaker to try the fence again")
    }

    async fn power_on(
        &mut self,
        force: bool,
        send_by: Uptime,
        report: &mut Report,
    ) -> Option<BmcAnswer> {
        let request = if force { "ForceOn" } else { "On" };
        if self.settings.dry_run {
            report.action = Some(format!("dry run: would send {request} to the peer's BMC"));
            return None;
        }
        let session = self.session.as_mut()?;
        let (reply, login) = session.power_on(force, clock::instant(send_by)).await?;
        report.action = Some(match reply {
            Reply::Accepted => format!("sent {request} to the peer's BMC"),
            Reply::NotSent(why) | Reply::Unknown(why) | Reply::Refused { why, .. } => {
                format!("{request} to the peer's BMC failed: {why}")
            }
        });
        Some(BmcAnswer::Sent(login))
    }
}
