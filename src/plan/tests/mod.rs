//! Boundaries and corners that the end-to-end tests and the model reach badly.

mod attempt;
mod busy;
mod causes;
mod checker_race;
mod clocks;
mod coverage;
mod crowds;
mod damaged;
mod deadlines;
mod deliberate_work;
mod drills;
mod driver;
mod fenced;
mod guards;
mod incidents;
mod lease;
mod ledger;
mod login;
mod machine;
mod new_sample;
mod power_on;
mod power_record;
mod reconcile;
mod remote_rescue;
mod restored;
mod shared_system;
mod shutdown;
mod site_probes;
mod stored;
mod tasks;
mod voters;
mod waits;
mod waiver;

use std::collections::BTreeSet;
use std::net::IpAddr;
use std::time::Duration;

use jiff::Timestamp;

use super::ledger::observations::record_observations;
use super::remediation::step::{Step, next_step};
use super::*;
use crate::api::GoDuration;
use crate::api::{ConditionStatus, Ledger, NamespacedName, NodeRecord, RemediationRef, SiteId};
use crate::pacemaker::{Fence, NodeView, ResourceView, View, Voters};
use crate::plan::readiness::ledger_sync::Flags;

const PEER: &str = "node-a";
const TARGET: &str = "node-b";
const UID: &str = "uid-1";
const LEDGER_UID: &str = "first-ledger";
const DAY: i64 = 86_400;
/// The default `boot`, in seconds.
const BOOT: i64 = 1200;
/// The uptime at the snapshot's present. It leaves room for earlier reads.
const STARTED: Duration = Duration::from_secs(100);

/// Seconds from the snapshot's present.
fn at(seconds: i64) -> Timestamp {
    Timestamp::constant(1_800_000_000 + seconds, 0)
}

fn uptime(seconds: u64) -> Uptime {
    STARTED + Duration::from_secs(seconds)
}

fn moment(seconds: u64) -> Moment {
    Moment {
        wall: at(seconds.cast_signed()),
        uptime: uptime(seconds),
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

fn usual_flags() -> Flags {
    Flags {
        pause: None,
        watch_namespaces: Vec::new(),
        fleet_namespaces: Vec::new(),
        dry_run: false,
        trigger: None,
        probe_interval: GoDuration::minutes(5),
        rescue_after: GoDuration::minutes(5),
    }
}

fn undated_voters(addresses: Vec<IpAddr>) -> Voters {
    Voters {
        addresses,
        listed_at: None,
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

fn fence(node: &str, time: i64) -> Fence {
    Fence {
        target: node.into(),
        at: at(time),
        succeeded: true,
        leaves_off: false,
    }
}

fn site() -> SiteId {
    SiteId::local("site")
}

fn reading(power: Power) -> BmcReading {
    SystemReading::new(power).into()
}

/// The target's BMC has just said this.
fn says(reading: BmcReading) -> Option<BmcObservation> {
    Some(BmcObservation {
        preflight: Some(Preflight::default()),
        ..BmcObservation::new(site().node(TARGET), reading, uptime(0), 0.0)
    })
}

fn reads(power: Power) -> Option<BmcObservation> {
    says(reading(power))
}

fn replica(id: &str) -> Replica {
    Replica {
        id: id.into(),
        ..Replica::default()
    }
}

/// Another remediation of the target.
fn summary(name: &str, created_at: i64) -> duplicate::RemediationSummary {
    duplicate::RemediationSummary {
        name: NamespacedName::new("site", name),
        created_at: at(created_at),
        site: site(),
        node: Some(TARGET.into()),
        ..Default::default()
    }
}

/// A target that failed a day ago, is offline and has power. Nothing holds its cut.
fn hung() -> Snapshot {
    let snapshot = Snapshot {
        now: moment(0),
        observed_at: uptime(0),
        replica: replica("first-driver"),
        site: site(),
        remediation: RemediationFacts {
            id: RemediationRef {
                object: NamespacedName::new("site", TARGET),
                uid: UID.into(),
            },
            created_at: at(-DAY),
            generation: Some(1),
            ..RemediationFacts::default()
        },
        related: Vec::new(),

        ledger: Ledger::default(),
        ledger_facts: LedgerFacts {
            uid: Some(LEDGER_UID.into()),
            ..LedgerFacts::default()
        },
        ledger_history: LedgerHistory::default(),
        target: Ok(node(TARGET, ConditionStatus::Unknown)),
        node_is_gone: false,
        pacemaker_node: None,
        peer: Ok(node(PEER, ConditionStatus::True)),
        machine: None,
        machine_is_gone: false,
        host: Ok(None),
        pacemaker: Ok(View {
            sampled_at: at(0),
            in_maintenance: false,
            nodes: vec![in_pacemaker(PEER, true), in_pacemaker(TARGET, false)],
        }),
        unlisted: false,
        samples: SampleHistory::default(),
        fences: Ok(BTreeSet::new()),
        voters: Ok(undated_voters(vec![address(PEER)])),
        bmc: reads(Power::On),
        earlier_bmc: None,
    };
    snapshot.with(|s| s.sample_appeared(0))
}

/// The same, but two samples have shown it in the cluster.
fn member() -> Snapshot {
    let mut snapshot = hung();
    snapshot.view().nodes[1] = in_pacemaker(TARGET, true);
    snapshot.entry().seen.online = Some(true);
    snapshot.entry().seen.live_member_sample = Some(at(-60));
    snapshot
}

/// A hung target whose attempt has been made and is over, with the host on since a day ago.
fn cycled() -> Snapshot {
    let mut snapshot = hung();
    snapshot.begin();
    snapshot.remediation.has_finalizer = true;
    snapshot.entry().owed = None;
    snapshot.entry().last_power_request = Some(at(-DAY));
    snapshot.entry().remediation.as_mut().unwrap().ended_at = Some(at(-DAY));
    snapshot
}

/// The same, and it has been healthy and back in the cluster ever since.
fn recovered() -> Snapshot {
    let mut snapshot = cycled();
    snapshot.target = Ok(node(TARGET, ConditionStatus::True));
    snapshot.view().nodes[1] = in_pacemaker(TARGET, true);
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

    fn system_mut(&mut self) -> &mut SystemReading {
        match &mut self.bmc.as_mut().unwrap().reading {
            BmcReading::Read(system) => system,
            other => panic!("the BMC has not been read: {other:?}"),
        }
    }

    fn preflight_mut(&mut self) -> &mut Preflight {
        self.bmc.as_mut().unwrap().preflight.as_mut().unwrap()
    }

    /// The look for work has found a running task with this name.
    fn shows_task(&mut self, name: &str) {
        let (name, description) = (name.into(), name.into());
        self.preflight_mut().activity = Some(Activity {
            running_tasks: vec![RunningTask {
                name,
                description,
                clues: String::new(),
            }],
            ..Activity::default()
        });
    }

    fn entry(&mut self) -> &mut NodeRecord {
        self.ledger.node_mut(TARGET)
    }

    fn fence(&mut self, node: &str, time: i64) {
        self.fences = Ok([fence(node, time)].into());
    }

    /// This replica last read an older sample so many seconds ago.
    fn sample_appeared(&mut self, seconds_ago: u64) {
        let sampled_at = self.view().sampled_at;
        let now = self.now.uptime;
        self.samples = SampleHistory::default();
        self.samples
            .record(at(-DAY), now - Duration::from_secs(seconds_ago));
        self.samples.record(sampled_at, now);
    }

    /// Moves on to a later moment, at which a sample has just appeared.
    fn advance_to(&mut self, seconds: u64) {
        self.now = moment(seconds);
        self.observed_at = self.now.uptime;
        self.view().sampled_at = moment(seconds).wall;
        self.sample_appeared(0);
    }

    /// The step, with the observations left in the ledger.
    fn step(&mut self) -> Step {
        *self = record_observations(self, &Policy::default());
        next_step(self, &Policy::default())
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

    fn plan_under(&self, policy: &Policy) -> Plan {
        match super::reconcile(self, policy) {
            Decision::Apply(plan) => *plan,
            decision => panic!("no plan: {decision:?}"),
        }
    }

    fn plan(&self) -> Plan {
        self.plan_under(&Policy::default())
    }

    /// Starts the attempt, and leaves it in the ledger.
    fn begin(&mut self) -> AttemptMachine {
        let plan = self.plan();
        let mut attempt = plan.start.expect("an attempt starts").attempt;
        self.ledger = plan.ledger;
        attempt.was_recorded(self.now.uptime);
        attempt
    }

    /// Reconciles, and makes the plan's writes to the ledger and the Nodes.
    fn carry_out(&mut self) -> Plan {
        let plan = self.plan();
        self.ledger = plan.ledger.clone();
        if let Some(pause) = &plan.nodes.restored_pause {
            self.ledger_facts.pause = Some(pause.clone());
        }
        for (name, record) in &plan.nodes.records {
            let mut nodes = self.target.iter_mut().chain(&mut self.peer);
            nodes.find(|it| it.name == *name).unwrap().record = record.clone();
        }
        plan
    }

    /// Makes the remediation a drill that was created two minutes ago.
    fn make_drill(&mut self) {
        self.remediation.drill = true;
        self.remediation.created_at = at(-120);
    }

    /// The ledger is deleted, and another is made in its place.
    fn replace_ledger(&mut self) {
        self.ledger = Ledger::default();
        self.ledger_facts = LedgerFacts {
            uid: Some("second-ledger".into()),
            ..LedgerFacts::default()
        };
    }

    fn recheck(&self, purpose: Purpose) -> Recheck {
        recheck(self, &Policy::default(), UID, purpose)
    }
}

/// An attempt whose first Off has had this reply.
fn sent(mut snapshot: Snapshot, reply: Reply) -> AttemptMachine {
    let mut attempt = snapshot.begin();
    attempt.send_off(reply, 0);
    attempt
}

/// An attempt on a host that was found off.
fn found_off() -> AttemptMachine {
    hung().with(|s| s.bmc = reads(Power::Off)).begin()
}

fn waits(command: &Command) -> bool {
    matches!(command, Command::ReadPower { .. })
}

fn powers_on(command: &Command) -> bool {
    matches!(command, Command::SendOn { .. })
}

fn settles(command: &Command) -> bool {
    *command == Command::LogOut
}

fn refused(for_good: bool) -> Reply {
    Reply::Refused {
        why: "busy".into(),
        retry_after: None,
        for_good,
    }
}

fn silence() -> BmcReading {
    BmcReading::unavailable("silent")
}

/// Reads every second, denies any further Off, and says when the wanted command first comes.
fn first(
    attempt: &mut AttemptMachine,
    reading: &(impl Clone + Into<BmcReading>),
    from: u64,
    is_wanted: impl Fn(&Command) -> bool,
) -> Option<u64> {
    (from..4000).find(|second| {
        let command = attempt.read(reading.clone(), *second);
        if let Command::AskGuards { .. } = command {
            attempt.step(Input::Guards(Recheck::Withdrawn), moment(*second));
        }
        is_wanted(&command)
    })
}
