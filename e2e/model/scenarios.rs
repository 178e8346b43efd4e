//! How a history begins. The first trouble is on node-b, and does not count as a fault.

use std::sync::LazyLock;

use tnr::api::{LiveMember, WhenExhausted};
use tnr::plan::Policy;

use crate::assumptions::{BUDGET_CYCLES, LONG_AGO, PROMOTION_TAKES, policy};
use crate::host::{Etcd, Host, Membership, OsState};

/// Who creates the remediations.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Requester {
    /// Deletes its remediation as soon as the Node is Ready.
    HealthChecker,
    /// Leaves that to tnr.
    Trigger,
    /// Drills both nodes at once. The trigger sees to any failure.
    Driller,
}

/// Where the replicas and the ledger are.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Placement {
    /// One replica on each node. It dies with its host, and the ledger is in the site's etcd.
    OnTheNodes,
    /// Both replicas, the ledger and the remediations are in a management cluster.
    OffTheCluster,
    /// Two management clusters reach the site. Each has one replica, a ledger, and remediations of its
    /// own. Where both nodes are drilled, each drills one.
    TwoInstallations,
}

/// The start of a history.
pub struct Scenario {
    pub name: &'static str,
    pub node_b: Host,
    pub policy: Policy,
    pub requester: Requester,
    pub placement: Placement,
}

/// The scenarios that are run with two installations too.
const WITH_TWO_INSTALLATIONS: [&str; 4] = [
    "node-b was fenced and stayed off",
    "node-b needs more cuts than its budget has",
    "node-b has lost its kubelet",
    "both nodes are drilled",
];

pub static SCENARIOS: LazyLock<Vec<Scenario>> = LazyLock::new(|| {
    let with_two = scenarios(Placement::TwoInstallations).into_iter();
    with_two
        .filter(|it| WITH_TWO_INSTALLATIONS.contains(&it.name))
        .chain(scenarios(Placement::OnTheNodes))
        .chain(scenarios(Placement::OffTheCluster))
        .collect()
});

fn scenarios(placement: Placement) -> [Scenario; 12] {
    use Requester::{Driller, HealthChecker, Trigger};
    let scenario = |name, node_b, policy, requester| Scenario {
        name,
        node_b,
        policy,
        requester,
        placement,
    };
    let fenced = |os, bad_boots| Host {
        os,
        bad_boots,
        membership: Membership::Offline,
        etcd: Etcd::Out,
        fenced_at: Some(LONG_AGO),
        fenced_boot: Some(0),
        ..Host::healthy()
    };
    let without_kubelet = |obeys_shutdown| Host {
        kubelet_works: false,
        obeys_shutdown,
        ..Host::healthy()
    };
    let forceful = Policy {
        live_member: LiveMember::Force,
        ..policy()
    };
    let one_attempt = Policy {
        max_attempts: 1,
        when_exhausted: WhenExhausted::Stop,
        ..policy()
    };
    // Pacemaker cannot finish with it at once, so a sample shows it unclean.
    let just_lost = Host {
        os: OsState::Hung,
        membership: Membership::Lost,
        etcd: Etcd::Out,
        kubelet_works: false,
        lost_at: -1,
        ..Host::healthy()
    };
    let learner = Host {
        etcd: Etcd::Learner {
            until: PROMOTION_TAKES,
        },
        ..without_kubelet(true)
    };
    [
        scenario(
            "node-b, a learner, has lost its kubelet",
            learner,
            policy(),
            HealthChecker,
        ),
        scenario(
            "node-b was fenced and stayed off",
            fenced(OsState::Off, 0),
            policy(),
            Trigger,
        ),
        scenario(
            "node-b was fenced and hangs",
            fenced(OsState::Hung, 0),
            policy(),
            HealthChecker,
        ),
        scenario(
            "node-b needs more cuts than its budget has",
            fenced(OsState::Hung, BUDGET_CYCLES as u8),
            policy(),
            HealthChecker,
        ),
        scenario(
            "node-b needs two attempts and is allowed one",
            fenced(OsState::Hung, 1),
            one_attempt,
            Trigger,
        ),
        scenario(
            "node-b, which is no voter, has just been lost",
            just_lost,
            policy(),
            HealthChecker,
        ),
        scenario(
            "node-b has lost its kubelet",
            without_kubelet(true),
            policy(),
            Trigger,
        ),
        scenario(
            "node-b has lost its kubelet and ignores a shutdown",
            without_kubelet(false),
            policy(),
            HealthChecker,
        ),
        scenario(
            "node-b has lost its kubelet, and liveMember is Force",
            without_kubelet(true),
            forceful,
            HealthChecker,
        ),
        scenario(
            "node-b was fenced, stayed off, and hangs at its next boot",
            fenced(OsState::Off, 1),
            policy(),
            HealthChecker,
        ),
        scenario(
            "node-b has lost its kubelet, and hangs at its next boot",
            Host {
                bad_boots: 1,
                ..without_kubelet(true)
            },
            policy(),
            Trigger,
        ),
        scenario("both nodes are drilled", Host::healthy(), policy(), Driller),
    ]
}
