//! How a history begins. The opening trouble is on node-b, and does not count as a fault.

use std::sync::LazyLock;

use tnr::api::spec::{LiveMember, WhenExhausted};
use tnr::plan::Policy;

use crate::assumptions::{BUDGET_CYCLES, LONG_AGO, PROMOTION_TAKES, policy};
use crate::host::{Etcd, Host, Life, Standing};

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Requester {
    /// Deletes its remediation as soon as the Node is Ready.
    HealthChecker,
    /// Leaves that to tnr.
    Trigger,
    /// Drills both nodes at once. The trigger sees to any failure.
    Driller,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Placement {
    /// One replica on each node. It dies with its host, and the ledger is in the site's etcd.
    OnTheNodes,
    /// Both replicas, the ledger and the remediations are in a management cluster.
    OffTheCluster,
}

pub struct Opening {
    pub name: &'static str,
    pub node_b: Host,
    pub policy: Policy,
    pub requester: Requester,
    pub placement: Placement,
}

pub static OPENINGS: LazyLock<Vec<Opening>> = LazyLock::new(|| {
    [Placement::OnTheNodes, Placement::OffTheCluster]
        .into_iter()
        .flat_map(openings)
        .collect()
});

fn openings(placement: Placement) -> [Opening; 10] {
    use Requester::{Driller, HealthChecker, Trigger};
    let opening = |name, node_b, policy, requester| Opening {
        name,
        node_b,
        policy,
        requester,
        placement,
    };
    let fenced = |life, bad_boots| Host {
        life,
        bad_boots,
        standing: Standing::Offline,
        etcd: Etcd::Out,
        fenced_at: Some(LONG_AGO),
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
        life: Life::Hung,
        standing: Standing::Lost,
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
        opening(
            "node-b, a learner, has lost its kubelet",
            learner,
            policy(),
            HealthChecker,
        ),
        opening(
            "node-b was fenced and stayed off",
            fenced(Life::Off, 0),
            policy(),
            Trigger,
        ),
        opening(
            "node-b was fenced and hangs",
            fenced(Life::Hung, 0),
            policy(),
            HealthChecker,
        ),
        opening(
            "node-b needs more cuts than its budget has",
            fenced(Life::Hung, BUDGET_CYCLES as u8),
            policy(),
            HealthChecker,
        ),
        opening(
            "node-b needs two attempts and is allowed one",
            fenced(Life::Hung, 1),
            one_attempt,
            Trigger,
        ),
        opening(
            "node-b, which is no voter, has just been lost",
            just_lost,
            policy(),
            HealthChecker,
        ),
        opening(
            "node-b has lost its kubelet",
            without_kubelet(true),
            policy(),
            Trigger,
        ),
        opening(
            "node-b has lost its kubelet and ignores a shutdown",
            without_kubelet(false),
            policy(),
            HealthChecker,
        ),
        opening(
            "node-b has lost its kubelet, and liveMember is Force",
            without_kubelet(true),
            forceful,
            HealthChecker,
        ),
        opening("both nodes are drilled", Host::healthy(), policy(), Driller),
    ]
}
