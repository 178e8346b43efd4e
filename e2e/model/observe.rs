//! The model's state in the planner's terms, as `src/observe` would read it.

use std::net::IpAddr;

use jiff::Timestamp;
use tnr::api::{ConditionStatus, NamespacedName, PowerRecord, RemediationRef};
use tnr::pacemaker::{NodeView, ResourceView, View, Voters};
use tnr::plan::facts::duplicate::RemediationSummary;
use tnr::plan::{
    Activity, BmcObservation, BmcReading, Moment, NodeCondition, NodeFacts, Power, Preflight,
    RemediationFacts, RunningTask, Snapshot, SystemReading, TaintState, Uptime,
};

use crate::assumptions::Time;
use crate::host::{NAMES, peer_of};
use crate::remediation::Remediation;
use crate::scenarios::Requester;
use crate::world::{WorkerId, World};

const EPOCH: i64 = 1_800_000_000;

/// A time of the model on the wall clock.
pub fn wall(time: Time) -> Timestamp {
    Timestamp::constant(EPOCH + i64::from(time), 0)
}

/// The same time on the monotonic clock, which all replicas share here.
pub fn uptime(time: Time) -> Uptime {
    Uptime::from_secs(time.max(0).unsigned_abs().into())
}

fn address(node: usize) -> IpAddr {
    IpAddr::from([192, 0, 2, node as u8 + 1])
}

fn name(remediation: &Remediation) -> NamespacedName {
    NamespacedName::new("", remediation.uid.to_string())
}

impl World {
    /// The time by this replica's clocks.
    pub fn moment(&self, replica: usize) -> Moment {
        let (error, until) = self.replicas[replica].clock_error;
        Moment {
            wall: wall(self.now + if self.now < until { error } else { 0 }),
            uptime: uptime(self.now),
        }
    }

    pub fn node_facts(&self, index: usize) -> NodeFacts {
        let node = &self.site.nodes[index];
        NodeFacts {
            name: NAMES[index].into(),
            boot_id: node.boot.to_string(),
            control_plane: true,
            taint: if node.tainted {
                TaintState::Ours
            } else {
                TaintState::Absent
            },
            conditions: vec![NodeCondition {
                type_: "Ready".into(),
                status: if node.ready {
                    ConditionStatus::True
                } else {
                    ConditionStatus::Unknown
                },
                since: Some(wall(node.since)),
            }],
            last_heartbeat: (!node.ready).then(|| wall(node.heartbeat)),
            record: PowerRecord::clone(&self.site.records[index]),
            ..NodeFacts::default()
        }
    }

    /// The published PacemakerCluster, if there is one.
    pub fn view(&self) -> Option<View> {
        let sample = self.site.sample?;
        let node = |node: usize| {
            // A learner and a hung kubelet both pass Pacemaker's monitors.
            let resource = ResourceView {
                started: sample.online[node],
                operational: sample.online[node],
            };
            NodeView {
                name: NAMES[node].into(),
                addresses: vec![address(node)],
                online: sample.online[node],
                clean: sample.clean[node],
                pending: false,
                standby: false,
                in_maintenance: false,
                kubelet: resource,
                etcd: resource,
                fencing_available: Some(sample.can_fence),
                last_fence: sample.fenced_at[node].map(wall),
            }
        };
        Some(View {
            sampled_at: wall(sample.at),
            in_maintenance: sample.in_maintenance,
            nodes: vec![node(0), node(1)],
        })
    }

    pub fn summaries(&self) -> Vec<RemediationSummary> {
        let summary = |remediation: &Remediation| RemediationSummary {
            name: name(remediation),
            created_at: wall(remediation.created_at),
            site: self.own.site(),
            node: Some(NAMES[remediation.node].into()),
            drill: remediation.drill,
            pause: None,
            deleting: remediation.deleting,
            phase: remediation.status.phase,
        };
        self.own.remediations.iter().map(summary).collect()
    }

    /// The replica reads the ledger, or has just written it.
    pub fn show_ledger_to(&mut self, replica: usize) {
        let uid = self.own.ledger_uid();
        let now = uptime(self.now);
        let history = &mut self.replicas[replica].ledger_history;
        history.record(uid, &self.own.ledger, now, now);
    }

    /// The snapshot that a replica would build for a remediation.
    pub fn observe(&mut self, replica: usize, remediation: &Remediation) -> Snapshot {
        let node = remediation.node;
        let unreachable = || "The site does not answer.".to_owned();
        let mut target = Err(unreachable());
        let mut peer = Err(unreachable());
        let mut pacemaker = Err(unreachable());
        if self.site.api_is_up(self.now) {
            target = Ok(self.node_facts(node));
            peer = Ok(self.node_facts(peer_of(node)));
            pacemaker = self.view().ok_or_else(unreachable);
        }
        let now = self.moment(replica);
        if let Ok(view) = &pacemaker {
            self.replicas[replica]
                .samples
                .record(view.sampled_at, now.uptime);
        }
        let mut samples = self.replicas[replica].samples;
        if let Some(sample) = self.site.sample.filter(|_| self.is_on_the_nodes()) {
            samples.record_delivery(wall(sample.at), uptime(sample.published_at));
        }
        self.show_ledger_to(replica);
        Snapshot {
            now,
            observed_at: now.uptime,
            replica: self.identity(WorkerId { replica, node }),
            site: self.own.site(),
            remediation: RemediationFacts {
                id: RemediationRef {
                    object: name(remediation),
                    uid: remediation.uid.to_string(),
                },
                created_at: wall(remediation.created_at),
                deleting: remediation.deleting,
                has_finalizer: remediation.finalizer,
                from_checker: self.scenario().requester == Requester::HealthChecker,
                drill: remediation.drill,
                pause: (self.now < self.own.paused_until).then(tnr::plan::Pause::default),
                status: remediation.status.clone(),
                ..RemediationFacts::default()
            },
            related: self.summaries(),

            ledger: self.own.ledger.clone(),
            ledger_facts: self.own.ledger_facts(),
            ledger_history: self.replicas[replica].ledger_history.clone(),
            target,
            node_is_gone: false,
            pacemaker_node: None,
            peer,
            machine: None,
            machine_is_gone: false,
            host: Ok(None),
            pacemaker,
            unlisted: false,
            samples,
            fences: Ok(Default::default()),
            voters: Ok(Voters {
                addresses: vec![address(0), address(1)],
                listed_at: None,
            }),
            bmc: None,
            earlier_bmc: None,
        }
    }

    /// What the host's BMC says of its power; `None` if it does not answer.
    pub fn read_bmc(&mut self, node: usize) -> Option<Power> {
        let host = &self.site.hosts[node];
        if self.now < host.bmc_silent_until || (host.is_blind_while_off && host.off_by_tnr) {
            return None;
        }
        if !host.is_off() {
            return Some(host.stuck.map_or(Power::On, Power::Passing));
        }
        self.histories[node].read_off_after_boot = Some(host.boot);
        Some(Power::Off)
    }

    /// A power state that has just been read, as the guards take it. Each node has a system of its own.
    pub fn bmc_observation(&self, node: usize, power: Option<Power>) -> BmcObservation {
        let job = self.site.hosts[node]
            .is_busy(self.now)
            .then(|| RunningTask {
                name: "BIOS".into(),
                description: "FirmwareUpdate".into(),
                clues: String::new(),
            });
        let activity = Activity {
            running_tasks: Vec::from_iter(job),
            ..Activity::default()
        };
        let node = self.own.site().node(NAMES[node]);
        BmcObservation {
            preflight: Some(Preflight {
                activity: Some(activity),
                ..Preflight::default()
            }),
            ..BmcObservation::new(node, reading(power), uptime(self.now), 0.0)
        }
    }
}

pub fn reading(power: Option<Power>) -> BmcReading {
    match power {
        Some(power) => SystemReading::new(power).into(),
        None => BmcReading::unavailable("The BMC does not answer."),
    }
}
