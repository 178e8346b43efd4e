//! Boundaries and corners that the end-to-end tests and the model reach badly.

mod books;
mod drive;
mod guards;
mod stored;
mod turns;

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::time::Duration;

use jiff::Timestamp;

use super::books::{Start, begin, note};
use super::*;
use crate::api::ledger::{Access, Ledger, NodeRecord, ObjectRef, RemediationRef};
use crate::api::spec::ConditionStatus;
use crate::pacemaker::{NodeView, ResourceView, View};

const PEER: &str = "node-a";
const TARGET: &str = "node-b";
const DAY: i64 = 86_400;
/// The default `boot`, in seconds.
const BOOT: i64 = 1200;

/// Seconds from the snapshot's present.
fn at(seconds: i64) -> Timestamp {
    Timestamp::constant(1_800_000_000 + seconds, 0)
}

fn moment(seconds: u64) -> Moment {
    Moment {
        wall: at(seconds.cast_signed()),
        uptime: Duration::from_secs(seconds),
    }
}

fn node(name: &str, ready: ConditionStatus) -> NodeFacts {
    NodeFacts {
        name: name.into(),
        system_uuid: format!("uuid-of-{name}"),
        boot_id: "first".into(),
        control_plane: true,
        conditions: vec![NodeCondition {
            type_: "Ready".into(),
            status: ready,
            since: Some(at(-DAY)),
        }],
        ..NodeFacts::default()
    }
}

fn address(name: &str) -> IpAddr {
    IpAddr::from([192, 0, 2, if name == PEER { 1 } else { 2 }])
}

fn in_pacemaker(name: &str, online: bool) -> NodeView {
    let resource = ResourceView {
        started: online,
        operational: online,
    };
    NodeView {
        name: name.into(),
        addresses: vec![address(name)],
        online,
        clean: true,
        pending: false,
        standby: false,
        in_maintenance: false,
        kubelet: resource,
        etcd: resource,
        fencing_available: Some(true),
        last_fence: None,
    }
}

fn reads(power: Power) -> Bmc {
    Bmc::Read {
        power,
        offers_graceful: true,
        other_uuid: None,
    }
}

/// A target that failed a day ago, is offline and has power. Nothing holds its cut.
fn hung() -> Snapshot {
    Snapshot {
        now: at(0),
        request: Request {
            id: RemediationRef {
                object: ObjectRef::new("site", TARGET),
                uid: "uid-1".into(),
            },
            created_at: at(-DAY),
            ..Request::default()
        },
        paused: None,
        duplicate_of: None,
        on_target: false,
        dry_run: false,
        ledger: Ledger::default(),
        target: Ok(node(TARGET, ConditionStatus::Unknown)),
        peer: Ok(node(PEER, ConditionStatus::True)),
        machine: None,
        host_maintenance: None,
        pacemaker: Ok(View {
            sampled_at: at(0),
            in_maintenance: false,
            nodes: vec![in_pacemaker(PEER, true), in_pacemaker(TARGET, false)],
        }),
        unlisted: false,
        sample_appeared_within: Some(Duration::ZERO),
        fences: Ok(BTreeMap::new()),
        voters: Ok(vec![address(PEER)]),
        bmc: reads(Power::On),
    }
}

/// The same, but two samples have shown it in the cluster.
fn member() -> Snapshot {
    let mut snapshot = hung();
    snapshot.view().nodes[1] = in_pacemaker(TARGET, true);
    let seen = &mut snapshot.entry().seen;
    (seen.online, seen.live_member_sample) = (Some(true), Some(at(-60)));
    snapshot
}

impl Snapshot {
    fn with(mut self, change: impl FnOnce(&mut Self)) -> Self {
        change(&mut self);
        self
    }

    fn view(&mut self) -> &mut View {
        self.pacemaker.as_mut().unwrap()
    }

    fn target_mut(&mut self) -> &mut NodeFacts {
        self.target.as_mut().unwrap()
    }

    fn peer_mut(&mut self) -> &mut NodeFacts {
        self.peer.as_mut().unwrap()
    }

    fn entry(&mut self) -> &mut NodeRecord {
        self.ledger.node(TARGET)
    }

    fn fence(&mut self, node: &str, time: i64) {
        self.fences = Ok([(node.into(), at(time))].into());
    }

    fn step(&mut self) -> Step {
        note(self, &Policy::default());
        decide(self, &Policy::default())
    }

    /// `None` means that an attempt would start.
    fn hold(mut self) -> Option<Hold> {
        match self.step() {
            Step::Hold(hold) => Some(hold),
            Step::Start(_) => None,
            step => panic!("neither held nor started: {step:?}"),
        }
    }

    fn held_by(self) -> Option<Reason> {
        self.hold().map(|hold| hold.reason)
    }

    fn begin(&mut self) -> Drive {
        let Step::Start(permit) = self.step() else {
            panic!("no attempt starts: {:?}", self.step());
        };
        let start = Start {
            permit,
            driver: "first-driver".into(),
            access: Access::default(),
            managed_host: None,
        };
        begin(self, &Policy::default(), start, moment(0)).unwrap()
    }
}
