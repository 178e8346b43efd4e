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

pub use self::api::OpenApi;
use self::api::{ApiLink, Outgoing};
use self::credentials::Access;
use self::report::Log;
pub use self::report::Report;
use self::state::State;
use super::tools;
use crate::api::{LoginMethod, ServiceReport};
use crate::bmc::{BmcContext, PowerOnSession};
use crate::clock;
use crate::pacemaker::cib::Cib;
use crate::pacemaker::crm_mon::parse_membership;
use crate::plan::ledger::login::RENEW_CLAIM_AFTER;
use crate::plan::rescue::{
    Action, Answer, ApiAnswer, Cluster, Device, Prospects, RescuePolicy, RescueSnapshot, Rescuer,
    Stored, Verdict, fence_warnings,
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

/// The service on one host.
pub struct Rescue {
    settings: Settings,
    state: State,
    rescuer: Rescuer,
    prospects: Prospects,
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
            prospects: Prospects::default(),
            own: None,
            peer: None,
            bmcs: Bmcs::default(),
        })
    }

    /// Runs a round every `--interval`, and never returns. A dry run beside the real service must leave
    /// the Lease alone, so one renews it only if it `is_the_service`.
    pub async fn run(&mut self, open_api: Option<impl OpenApi>, is_the_service: bool) {
        let link = match open_api {
            Some(_) => Some(self.new_link().await),
            None => None,
        };
        let interval = self.settings.policy.interval;
        let renews_lease = is_the_service || !self.settings.dry_run;
        let calls = async {
            if let Some((link, open_api)) = link.as_ref().zip(open_api) {
                link.run(&open_api, interval).await;
            }
        };
        tokio::join!(self.repeat(link.as_ref(), renews_lease), calls);
    }

    async fn repeat(&mut self, link: Option<&ApiLink>, renews_lease: bool) {
        let mut log = Log::default();
        let mut published = String::new();
        loop {
            let mut report = self.round(link).await;
            let usual = clock::uptime() + self.settings.policy.interval;
            let next_round = report.look_again_at.map_or(usual, |it| it.min(usual));
            let for_lease = ServiceReport {
                fault: report.fault.as_ref().map(Into::into),
                dry_run: self.settings.dry_run,
                ..mem::take(&mut report.prospects)
            };
            log.changes(report);
            if log.summary() != published {
                published = log.summary();
                self.state.publish_status(&published);
            }
            let pause = next_round.saturating_sub(clock::uptime());
            if let Some(link) = link {
                link.send(self.outgoing(renews_lease.then_some(for_lease)));
                let _ = timeout(pause, link.pause_changed.notified()).await;
            } else {
                tokio::time::sleep(pause).await;
            }
        }
    }

    /// Asks the API, and then runs one round.
    pub async fn run_once(&mut self, open_api: Option<impl OpenApi>) -> Report {
        let Some(open_api) = open_api else {
            return self.round(None).await;
        };
        let link = self.new_link().await;
        link.send(self.outgoing(None));
        link.call(None, &open_api).await;
        self.round(Some(&link)).await
    }

    /// A link that knows the peer's name, so that it can ask for pauses before the first round has ended.
    async fn new_link(&mut self) -> ApiLink {
        // If this fails, the round will fail too and report why.
        let _ = self.read_cluster().await;
        let link = ApiLink::default();
        link.send(Outgoing {
            peer: self.peer.clone(),
            ..Outgoing::default()
        });
        link
    }

    fn outgoing(&mut self, report: Option<ServiceReport>) -> Outgoing {
        let unreported = match self.state.load() {
            Stored::Record(record) if !self.settings.dry_run => record.unreported,
            _ => Vec::new(),
        };
        Outgoing {
            peer: self.peer.clone(),
            report,
            unreported,
        }
    }

    /// Steps the planner until it waits.
    async fn round(&mut self, link: Option<&ApiLink>) -> Report {
        let mut report = Report::default();
        let mut answer = None;
        loop {
            let snapshot = self.observe(link, answer, &mut report).await;
            let policy = &self.settings.policy;
            let plan = self.rescuer.step(&snapshot, policy);
            self.prospects.note(&plan.findings);
            report.prospects = self.prospects.report(&self.rescuer, &snapshot, policy);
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

    /// Takes the API's latest answer, and drops the actions that it has been told of from the record.
    fn receive(&mut self, link: Option<&ApiLink>, report: &mut Report) -> ApiAnswer {
        let Some(incoming) = link.map(ApiLink::receive) else {
            // A dry run by hand should show the pause that the service remembers.
            return match self.settings.dry_run {
                true => ApiAnswer::Unknown,
                false => ApiAnswer::NotUsed,
            };
        };
        report.api_problem = incoming.problem;
        if !incoming.reported.is_empty()
            && let Stored::Record(mut record) = self.state.load()
        {
            record
                .unreported
                .retain(|it| !incoming.reported.contains(it));
            // If this fails, the next `load` tries again and reports why.
            let _ = self.state.save(*record);
        }
        incoming.answer.unwrap_or(ApiAnswer::Unknown)
    }

    async fn observe(
        &mut self,
        link: Option<&ApiLink>,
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
        let api = self.receive(link, report);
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
