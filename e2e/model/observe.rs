//! The model's state in the planner's terms, as `src/observe` would read it.

use std::net::IpAddr;
use std::time::Duration;

use jiff::Timestamp;
use tnr::api::ledger::{ObjectRef, RemediationRef};
use tnr::api::spec::ConditionStatus;
use tnr::pacemaker::{NodeView, ResourceView, View};
use tnr::plan::{Bmc, Moment, NodeCondition, NodeFacts, Request, Snapshot, Taint};

use crate::assumptions::Time;
use crate::host::{NAMES, peer_of};
use crate::openings::Requester;
use crate::world::{Remediation, World};

const EPOCH: i64 = 1_800_000_000;

pub fn wall(time: Time) -> Timestamp {
    Timestamp::constant(EPOCH + i64::from(time), 0)
}

pub fn span(seconds: Time) -> Duration {
    Duration::from_secs(seconds.unsigned_abs().into())
}

fn address(node: usize) -> IpAddr {
    IpAddr::from([192, 0, 2, node as u8 + 1])
}

/// Tells a new sample from an old one without trusting its date, like `observe::site::Site`.
#[derive(Clone, Copy, Debug, PartialEq, Hash)]
pub struct LatestSample {
    sampled_at: Time,
    read_at: Time,
    appeared_after: Option<Time>,
}

impl World {
    pub fn moment(&self) -> Moment {
        Moment {
            wall: wall(self.now),
            uptime: span(self.now),
        }
    }

    pub fn facts(&self, index: usize) -> NodeFacts {
        let node = &self.site.nodes[index];
        NodeFacts {
            name: NAMES[index].into(),
            boot_id: node.boot.to_string(),
            control_plane: true,
            taint: if node.tainted {
                Taint::Ours
            } else {
                Taint::Absent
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
            ..NodeFacts::default()
        }
    }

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

    pub fn observe(&mut self, replica: usize, node: usize, remediation: Remediation) -> Snapshot {
        let reachable = self.site.api_is_up(self.now);
        let unreachable = || "The site does not answer.".to_owned();
        let facts = |node| reachable.then(|| self.facts(node)).ok_or_else(unreachable);
        let (target, peer) = (facts(node), facts(peer_of(node)));
        Snapshot {
            now: wall(self.now),
            request: Request {
                id: RemediationRef {
                    object: ObjectRef::new("", NAMES[node]),
                    uid: remediation.uid.to_string(),
                },
                created_at: wall(remediation.created_at),
                from_checker: self.opening().requester == Requester::HealthChecker,
                drill: remediation.drill,
                phase: remediation.phase,
                attempts: remediation.attempts,
                ..Request::default()
            },
            paused: (self.now < self.paused_until).then(|| "an annotation".into()),
            duplicate_of: None,
            on_target: self.runs_on(replica, node),
            dry_run: false,
            ledger: self.ledger.clone(),
            target,
            peer,
            machine: None,
            host_maintenance: None,
            pacemaker: self.view().filter(|_| reachable).ok_or_else(unreachable),
            unlisted: false,
            sample_appeared_within: self.read_sample(replica),
            fences: Ok(Default::default()),
            voters: Ok(vec![address(0), address(1)]),
            bmc: Bmc::NotRead,
        }
    }

    fn read_sample(&mut self, replica: usize) -> Option<Duration> {
        let sample = self.site.sample.filter(|_| self.site.api_is_up(self.now))?;
        let latest = &mut self.replicas[replica].latest_sample;
        let appeared_after = latest.and_then(|latest| {
            if latest.sampled_at == sample.at {
                latest.appeared_after
            } else {
                Some(latest.read_at)
            }
        });
        *latest = Some(LatestSample {
            sampled_at: sample.at,
            read_at: self.now,
            appeared_after,
        });
        appeared_after.map(|after| span(self.now - after))
    }
}
