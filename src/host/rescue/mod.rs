//! `tnr rescue`: reads this host's Pacemaker, and carries out what `plan::rescue` decides.

mod api;
mod credentials;
mod report;
mod state;

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::mem;
use std::path::PathBuf;

use anyhow::Result;
use tokio::time::timeout;

pub use self::api::SiteApi;
use self::credentials::Access;
use self::report::Log;
pub use self::report::Report;
use self::state::State;
use super::tools;
use crate::api::LoginMethod;
use crate::bmc::{BmcContext, PowerOnSession};
use crate::clock;
use crate::pacemaker::cib::Cib;
use crate::pacemaker::crm_mon::parse_membership;
use crate::plan::ledger::login::RENEW_CLAIM_AFTER;
use crate::plan::rescue::{
    Action, Answer, ApiAnswer, Cluster, Device, RescuePolicy, RescueSnapshot, Rescuer, Stored,
    Verdict, fence_warnings,
};
use crate::plan::{Reply, Uptime};
use crate::text::Name;

/// The flags of `tnr rescue`.
pub struct Settings {
    pub state_dir: PathBuf,
    pub credentials: Option<PathBuf>,
    pub policy: RescuePolicy,
    pub dry_run: bool,
}

/// Reads `--kubeconfig`, or gives `None` without that flag.
pub trait OpenApi: AsyncFn() -> Result<Option<SiteApi>> {}

impl<F: AsyncFn() -> Result<Option<SiteApi>>> OpenApi for F {}

/// The service on one host.
pub struct Rescue {
    settings: Settings,
    state: State,
    rescuer: Rescuer,
    /// The API's client, for as long as it works.
    api: Option<SiteApi>,
    /// This node's name, once Pacemaker has given it.
    own: Option<Name>,
    /// The peer's name, once Pacemaker has given it.
    peer: Option<Name>,
    bmcs: Bmcs,
}

/// The credentials and the open sessions for both hosts' BMCs.
#[derive(Default)]
struct Bmcs {
    context: BmcContext,
    devices: Vec<Access>,
    /// The sessions, by the device's index in `devices`.
    sessions: BTreeMap<usize, PowerOnSession>,
}

impl Bmcs {
    /// The session for a device. Making one sends nothing.
    fn session(&mut self, device: usize) -> Result<&mut PowerOnSession, String> {
        let Access { keys, source, .. } =
            self.devices.get(device).ok_or("there are no credentials")?;
        Ok(match self.sessions.entry(device) {
            Entry::Occupied(entry) => entry.into_mut(),
            Entry::Vacant(entry) => {
                entry.insert(PowerOnSession::new(&self.context, keys.clone(), *source)?)
            }
        })
    }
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
            api: None,
            own: None,
            peer: None,
            bmcs: Bmcs::default(),
        })
    }

    /// Runs a round every `--interval`, and never returns.
    pub async fn run(&mut self, open_api: &impl OpenApi) {
        let mut log = Log::default();
        let mut published = String::new();
        loop {
            let report = self.round(open_api).await;
            let usual = clock::uptime() + self.settings.policy.interval;
            let next_round = report.look_again_at.map_or(usual, |it| it.min(usual));
            log.changes(report);
            if log.summary() != published {
                published = log.summary();
                self.state.publish_status(&published);
            }
            tokio::time::sleep(next_round.saturating_sub(clock::uptime())).await;
        }
    }

    /// Steps the planner until it waits.
    pub async fn round(&mut self, open_api: &impl OpenApi) -> Report {
        let mut report = Report::default();
        let mut api = self.ask_api(open_api, &mut report).await;
        let mut answer = None;
        loop {
            let snapshot = self.observe(api, answer, &mut report).await;
            api = ApiAnswer::Unknown;
            let plan = self.rescuer.step(&snapshot, &self.settings.policy);
            report.findings.extend(plan.findings);
            report.look_again_at = plan.look_again_at;
            report.is_outage = !matches!(plan.verdict, Verdict::NothingToDo(_));
            report.wrong_system = plan.verdict.wrong_system().map(String::from);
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
        // A BMC allows only a few sessions, and Pacemaker's agent may need one.
        if !report.is_outage {
            self.close().await;
        }
        report
    }

    /// What the service that uses the same state directory has reported.
    pub fn service_status(&self) -> String {
        self.state.service_status()
    }

    /// Logs out of the BMCs.
    pub async fn close(&mut self) {
        let sessions = mem::take(&mut self.bmcs.sessions).into_values();
        futures::future::join_all(sessions.map(PowerOnSession::close)).await;
    }

    /// Reads the pauses, and turns the oldest unreported action into an Event.
    async fn ask_api(&mut self, open_api: &impl OpenApi, report: &mut Report) -> ApiAnswer {
        let api = match self.api.take() {
            Some(api) => api,
            None => match open_api().await {
                Ok(Some(api)) => api,
                // A dry run by hand should show the pause that the service remembers.
                Ok(None) if self.settings.dry_run => return ApiAnswer::Unknown,
                Ok(None) => return ApiAnswer::NotUsed,
                Err(error) => {
                    let problem = format!("going on as if the API were down: {error:#}");
                    report.api_problem = Some(problem);
                    return ApiAnswer::Unknown;
                }
            },
        };
        if self.peer.is_none() {
            // This finds the peer's name. If it fails, `observe` will fail too and report why.
            let _ = self.read_cluster().await;
        }
        let Some(peer) = &self.peer else {
            return ApiAnswer::Unknown;
        };
        let reading = api.read(peer).await;
        report.api_problem = reading.problem;
        if !self.settings.dry_run
            && let Some(node) = &reading.node
            && let Stored::Record(mut record) = self.state.load()
            && let Some(event) = record.unreported.first()
        {
            match api.report(node, event).await {
                Ok(()) => {
                    record.unreported.remove(0);
                    report.fault = self.state.save(*record).err();
                }
                Err(why) => report.api_problem = Some(why),
            }
        }
        // After any problem the kubeconfig is read again, since somebody may have mended it.
        if report.api_problem.is_none() {
            self.api = Some(api);
        }
        reading.answer
    }

    async fn observe(
        &mut self,
        api: ApiAnswer,
        answer: Option<Answer>,
        report: &mut Report,
    ) -> RescueSnapshot {
        let now = clock::now();
        let (read, stopping) = tokio::join!(self.read_cluster(), tools::is_host_stopping());
        let (cluster, devices) = match read {
            Ok((cluster, cib)) => {
                report.warn(fence_warnings(&cib));
                let devices = self.find_devices(&cib, &cluster, report);
                (Ok(cluster), devices)
            }
            Err(error) => (Err(error.to_string()), Err("the CIB is unknown".into())),
        };
        let record = self.state.load();
        if let Stored::Damaged(path) = &record {
            report.warn([format!(
                "{path} is damaged; with both nodes online, the service keeps it as {path}.damaged \
                 and goes on"
            )]);
        }
        RescueSnapshot {
            now,
            cluster,
            record,
            devices,
            own_uuid: tools::own_uuid(),
            hold_file: self.state.hold_file(),
            stopping: stopping.then(|| "systemd is stopping".into()),
            api,
            answer,
        }
    }

    async fn read_cluster(&mut self) -> Result<(Cluster, Cib)> {
        let (cib, membership) = tokio::join!(tools::cib(), tools::crm_mon(parse_membership));
        let (cib, membership) = (cib?, membership?);
        let own = match self.own.take() {
            Some(own) => own,
            None => tools::own_name().await?,
        };
        let cluster = Cluster::new(&own, &membership, &cib, clock::now().wall);
        let cluster = cluster.map_err(anyhow::Error::msg)?;
        self.own = Some(own);
        self.peer = Some(cluster.peer.clone());
        Ok((cluster, cib))
    }

    /// Reads the credentials again, and drops the sessions if any have changed.
    fn find_devices(
        &mut self,
        cib: &Cib,
        cluster: &Cluster,
        report: &mut Report,
    ) -> Result<Vec<Device>, String> {
        let directory = self.settings.credentials.as_deref();
        let found = credentials::find(cib, cluster, directory, report)?;
        let bmcs = &mut self.bmcs;
        if bmcs.devices != found {
            bmcs.devices = found;
            bmcs.sessions.clear();
        }
        Ok(bmcs.devices.iter().map(|it| it.device.clone()).collect())
    }

    /// Returns the answer, unless the round is over.
    async fn carry_out(&mut self, action: Action, report: &mut Report) -> Option<Answer> {
        Some(match action {
            Action::Wait => return None,
            Action::PingBmc(device) => {
                Answer::Pinged(async { self.bmcs.session(device)?.ping().await }.await)
            }
            Action::ReadBmc(device, method) => self.read_bmc(device, method, report).await?,
            Action::RetryFence { start_by } => {
                Answer::Retried(self.retry_fence(start_by, report).await)
            }
            Action::PowerOn { request, .. } if self.settings.dry_run => {
                report.action = Some(format!("dry run: would send {request:?} to the peer's BMC"));
                Answer::Sent(Reply::Accepted, None)
            }
            Action::PowerOn {
                device,
                request,
                send_by,
            } => {
                let (reply, login) = match self.bmcs.session(device) {
                    Ok(session) => session.power_on(request, clock::deadline(send_by)).await,
                    Err(why) => (Reply::NotSent(why), None),
                };
                report.action = Some(match reply.problem() {
                    None => format!("sent {request:?} to the peer's BMC"),
                    Some(why) => format!("{request:?} to the peer's BMC failed: {why}"),
                });
                Answer::Sent(reply, login)
            }
        })
    }

    /// Reads a BMC, and keeps any claim on the login from lapsing meanwhile. If the claim cannot be
    /// saved, the login is abandoned and there is no answer.
    async fn read_bmc(
        &mut self,
        device: usize,
        method: Option<LoginMethod>,
        report: &mut Report,
    ) -> Option<Answer> {
        let mut read = match self.bmcs.session(device) {
            Ok(session) => Box::pin(session.read(method)),
            Err(why) => return Some(Answer::Pinged(Err(why))),
        };
        loop {
            if let Ok((reading, login)) = timeout(RENEW_CLAIM_AFTER, &mut read).await {
                return Some(Answer::Read(reading, login));
            }
            let record = self.rescuer.renew_claim(clock::wall());
            if let Some(Err(why)) = record.map(|record| self.state.save(record)) {
                report.fault = Some(why);
                return None;
            }
        }
    }

    async fn retry_fence(&self, start_by: Uptime, report: &mut Report) -> Reply {
        if self.settings.dry_run {
            report.action = Some("dry run: would ask Pacemaker to try the fence again".into());
            return Reply::Accepted;
        }
        let reply = if clock::uptime() <= start_by {
            tools::reschedule().await
        } else {
            Reply::NotSent("this host was too slow".into())
        };
        match reply.problem() {
            None => report.action = Some("asked Pacemaker to try the fence again".into()),
            Some(why) => report.fault = Some(format!("cannot ask Pacemaker to retry: {why}")),
        }
        reply
    }
}
