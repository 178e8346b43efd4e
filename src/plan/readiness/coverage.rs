//! What would follow if a node failed now. `tnr check`, the ledger and the metrics all get their
//! answer here, and it comes from the guards themselves, asked about a supposed failure.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::services::HostServices;
use crate::api::names::{CONTROLLER, LOCAL_LEDGER, RESCUE};
use crate::api::{
    ConditionStatus, Coverage, CoverageState, Failure, GoDuration, LiveMember, NodeCoverage,
    PacemakerUse, Phase,
};
use crate::plan::facts::{
    ActivePause, BmcReading, Checker, NodeCondition, NodeFacts, NodeSurvey, PausePlace, Policy,
    Power, RemediationFacts, Snapshot, after, health, is_future, truncate,
};
use crate::plan::guards;
use crate::plan::ledger::observations::record_observations;
use crate::plan::rescue::remote_site;
use crate::text::OutsideText;

/// OpenShift and `tnr collect` both publish one sample a minute.
const SAMPLE_INTERVAL: Duration = Duration::from_mins(1);
/// The ledger keeps a message for each failure of each node.
const MAX_MESSAGE: usize = 512;
pub(super) const NO_REPLICA: &str = "NoReplica";

/// What a node's coverage depends on, apart from the snapshot of that node.
#[derive(Clone, Debug, Default)]
pub struct Installation {
    /// The nodes that have a running replica. `None` if that is not known.
    pub replicas: Option<BTreeSet<String>>,
    pub dry_run: bool,
    /// The kinds of health checker that could not be listed, each with the cause.
    pub unlisted_checkers: Vec<String>,
    pub services: HostServices,
    /// How soon this hub would power the site's hosts on. `None` if it is none, or has not been asked to.
    pub wakes_after: Option<Duration>,
    /// Set for a site that a hub knows from a Secret. Only its own installation remediates there.
    pub at_site: Option<SiteInstallation>,
}

/// The installation that a site has of its own, as a hub reads it.
#[derive(Clone, Debug)]
pub enum SiteInstallation {
    Absent,
    Unreadable(String),
    Found {
        pause: Option<ActivePause>,
        /// The nodes that have a running replica.
        replicas: BTreeSet<String>,
        /// The coverage that it reports.
        nodes: BTreeMap<String, NodeCoverage>,
    },
}

impl Installation {
    /// The pause on the ledger of the site's own installation.
    pub(crate) fn pause_at_site(&self) -> Option<ActivePause> {
        let Some(SiteInstallation::Found { pause, .. }) = &self.at_site else {
            return None;
        };
        let ActivePause { place, pause } = pause.clone()?;
        let ledger = match place {
            PausePlace::Ledger(name) => name.to_string(),
            _ => format!("{CONTROLLER}/{LOCAL_LEDGER}"),
        };
        let place = PausePlace::OtherLedger(ledger);
        Some(ActivePause { place, pause })
    }
}

/// The coverage of a node. The remediation in its snapshot plays no part.
pub fn of_node(node: &NodeSurvey, installation: &Installation) -> NodeCoverage {
    let NodeSurvey {
        name,
        snapshot,
        checkers,
        ..
    } = node;
    let target = snapshot.target.as_ref().ok();
    let would_ask = |it: &&Checker| target.is_some_and(|node| it.obstacle(node).is_none());
    let asking = Vec::from_iter(checkers.iter().filter(would_ask));
    let shortest_delay = asking.iter().filter_map(|it| it.delay).min();
    let of_failure = |failure| {
        if let Some(at_site) = &installation.at_site {
            return by_the_site(failure, node, at_site);
        }
        let judge = |checker| judge(failure, snapshot, checker, installation);
        // The first remediation is the one that acts. Of two that come together, either may be.
        let first = asking.iter().filter(|it| it.delay == shortest_delay);
        let judged = first.map(|it| judge(Some(it)));
        let worst = judged.max_by_key(|it| (it.state, it.minutes));
        let ours = checkers.iter().find(|it| it.template.is_ok());
        worst.unwrap_or_else(|| judge(ours.or(checkers.first())))
    };
    let are_all_paused = !checkers.is_empty() && checkers.iter().all(|it| it.paused.is_some());
    let pause = pause(snapshot, installation);
    let mut coverage = NodeCoverage {
        paused: pause.is_some() || are_all_paused,
        host_off: of_failure(Failure::HostOff),
        host_hung: of_failure(Failure::HostHung),
        kubelet_dead: of_failure(Failure::KubeletDead),
        ..NodeCoverage::default()
    };
    let is_one_of_the_pair = snapshot.target_in_sample().is_some()
        || snapshot
            .node_record(name)
            .is_some_and(|it| it.is_pacemaker_node())
        || target.is_some_and(|it| it.control_plane);
    if is_one_of_the_pair {
        let services = &installation.services;
        let by_its_host = |choose| services.coverage(name, snapshot, pause.as_deref(), choose);
        coverage.stalled_fence = Some(by_its_host(|report| &report.stalled_fence).into());
        coverage.lone_boot = Some(by_its_host(|report| &report.lone_boot).into());
        coverage.both_off = Some(both_off(node, installation).into());
        coverage.services = services.states(name, snapshot);
    }
    coverage
}

fn judge(
    failure: Failure,
    snapshot: &Snapshot,
    checker: Option<&Checker>,
    installation: &Installation,
) -> Coverage {
    let defaults = Policy::default();
    let policy = checker.and_then(Checker::known_policy).unwrap_or(&defaults);
    if let Some((reason, message)) = forbidden(failure, snapshot, policy) {
        return Coverage::with_obstacle(CoverageState::NotAllowed, reason, message);
    }
    let wait = expected_wait(failure, snapshot, policy, checker, installation);
    Coverage::of(wait, installation)
}

/// What a site's own installation says of a failure, as far as a hub finds that still true.
fn by_the_site(failure: Failure, node: &NodeSurvey, at_site: &SiteInstallation) -> Coverage {
    let not_covered =
        |reason, message: &str| Coverage::with_obstacle(CoverageState::NotCovered, reason, message);
    let (site_pause, replicas, nodes) = match at_site {
        SiteInstallation::Found {
            pause,
            replicas,
            nodes,
        } => (pause, replicas, nodes),
        SiteInstallation::Absent => {
            let message = "The site has no tnr of its own, and a hub that knows it from a Secret remediates nothing. Install the chart at the site.";
            return not_covered("NoInstallation", message);
        }
        SiteInstallation::Unreadable(why) => {
            let message = format!("It is not known what the site's own tnr would do. {why}");
            return not_covered("InstallationUnknown", &message);
        }
    };
    // The hub's `--paused` holds only the hub. Any other pause reaches the site, if it has not yet.
    let mut pauses = node.snapshot.pauses();
    pauses.retain(|it| it.place != PausePlace::Flag);
    if let Some(pause) = ActivePause::longest(pauses.into_iter().chain(site_pause.clone())) {
        return not_covered("Paused", &pause.to_string());
    }
    let Some(reported) = nodes.get(&node.name).and_then(|it| it.of(failure)) else {
        let message = format!("The site's own tnr has not probed {}.", node.name);
        return not_covered("NotProbed", &message);
    };
    // Whoever can write to the site's ledger must not be able to fill ours.
    let mut cell = Coverage {
        state: reported.state,
        minutes: reported.minutes,
        reason: reported
            .reason
            .as_ref()
            .map(|it| OutsideText::<64>::new(it).into()),
        message: reported
            .message
            .as_ref()
            .map(|it| OutsideText::<MAX_MESSAGE>::new(it).into()),
        ..Coverage::default()
    };
    restrict_to_replicas(&mut cell, &node.name, replicas, false);
    cell
}

/// Whether a hub would power this host on if both were off.
fn both_off(node: &NodeSurvey, installation: &Installation) -> Coverage {
    let snapshot = &node.snapshot;
    let Some(wait) = installation.wakes_after else {
        let hub = snapshot.node().and_then(|it| it.hubs.values().next());
        let (state, reason, message) = match hub {
            _ if snapshot.site.remote => (
                CoverageState::NotInstalled,
                "NotInstalled",
                format!(
                    "To have this hub power both hosts on, annotate the site's Cluster or Secret with {RESCUE}."
                ),
            ),
            Some(note) => (
                CoverageState::Unknown,
                "RescueUnknown",
                format!(
                    "A hub powers both hosts on. Ask it: tnr check --cluster {}",
                    note.ledger
                ),
            ),
            None => (
                CoverageState::NotInstalled,
                "NotInstalled",
                "Only a hub can power both hosts on, and none is known.".into(),
            ),
        };
        return Coverage::with_obstacle(state, reason, &message);
    };
    let expected_wait = || {
        check_unpaused(snapshot, installation)?;
        check_replicas(&node.name, snapshot, installation)?;
        if let Some(Err(why)) = snapshot.bmc.as_ref().map(|it| it.reading.usable_system()) {
            return Err(not_covered(guards::Reason::BmcUnavailable, why));
        }
        check_right_to_reset(&node.name, snapshot)?;
        let is_checker_paused = node.checkers.iter().any(|it| it.paused.is_some());
        let reason = if is_checker_paused {
            "CheckerPaused"
        } else {
            "NoRescue"
        };
        let hold = remote_site::lasting_hold(node);
        hold.map_or(Ok(wait), |why| {
            Err(not_covered(
                reason,
                format!("{} would stay off. {why}", node.name),
            ))
        })
    };
    Coverage::of(expected_wait(), installation)
}

/// Why a failure is not covered: the reason as one word, and the evidence with the cure.
type Obstacle = (String, String);

fn not_covered(reason: impl ToString, message: impl Into<String>) -> Obstacle {
    (reason.to_string(), message.into())
}

/// The setting with which the template itself rules this failure out.
fn forbidden(
    failure: Failure,
    snapshot: &Snapshot,
    policy: &Policy,
) -> Option<(&'static str, &'static str)> {
    if policy.max_attempts == 0 {
        return Some(("ObserveOnly", "The template has maxAttempts: 0."));
    }
    let (target, is_worker) = (snapshot.node()?, snapshot.is_unlisted_worker());
    if is_worker && policy.pacemaker == PacemakerUse::Required {
        let message = "The template has pacemaker: Required, which leaves workers alone.";
        return Some(("PacemakerRequired", message));
    }
    if !health::is_unhealthy(&silent(target, snapshot), policy) {
        let message = "The template's unhealthyConditions lack Ready=Unknown.";
        return Some(("NodeLooksHealthy", message));
    }
    let is_live_member = failure == Failure::KubeletDead && !is_worker;
    (is_live_member && policy.live_member == LiveMember::Never)
        .then_some(("LiveMember", "The template has liveMember: Never."))
}

/// The time from the failure to the first power request, or the first obstacle that time alone does
/// not remove.
fn expected_wait(
    failure: Failure,
    snapshot: &Snapshot,
    policy: &Policy,
    checker: Option<&Checker>,
    installation: &Installation,
) -> Result<Duration, Obstacle> {
    check_unpaused(snapshot, installation)?;
    let target = snapshot.target.as_ref();
    let target = target.map_err(|why| not_covered("NodeUnknown", why))?;
    check_replicas(&target.name, snapshot, installation)?;
    let checker = checker.ok_or_else(|| no_checker(target, installation))?;
    if let Some(problem) = checker.obstacle(target) {
        return Err(not_covered(problem.reason, problem.message));
    }
    let open = snapshot.active_remediation();
    if let Some(open) = open.filter(|it| it.phase == Some(Phase::Exhausted)) {
        let message = format!(
            "Remediation {} has no attempt left. Repair the node, or raise its maxAttempts.",
            open.name
        );
        return Err(not_covered("RetriesExhausted", message));
    }

    let supposed = record_observations(&suppose(failure, snapshot, target, policy), policy);
    let delay = checker.delay.map_or(Duration::ZERO, |it| it.0);
    // Nothing is done to one of Pacemaker's nodes until a sample shows the failure.
    let is_sampled = supposed.target_in_sample().is_some();
    let mut wait = if is_sampled {
        delay.max(SAMPLE_INTERVAL)
    } else {
        delay
    };
    for hold in guards::supposed_holds(&supposed, policy) {
        let Some(until) = hold.until else {
            return Err(not_covered(hold.reason, hold.message));
        };
        let left = Duration::try_from(until.duration_since(snapshot.now.wall));
        wait = wait.max(left.unwrap_or_default());
    }
    // A power-off then waits for the next sample.
    if is_sampled && failure != Failure::HostOff {
        wait = Duration::from_mins(wait.as_secs() / 60) + SAMPLE_INTERVAL;
    }
    check_right_to_reset(&target.name, &supposed)?;
    if !supposed.is_target_member()
        && let Some(hold) = guards::against_survival(&supposed, policy)
    {
        return Err(not_covered(hold.reason, hold.message));
    }
    if failure != Failure::KubeletDead
        && let Some(why) = (installation.services).why_no_sample_without(&target.name, snapshot)
    {
        return Err(not_covered("NoCollector", why));
    }
    match checker.timeout.filter(|timeout| wait >= delay + timeout.0) {
        Some(timeout) => Err(times_out(checker, timeout)),
        None => Ok(wait),
    }
}

fn check_unpaused(snapshot: &Snapshot, installation: &Installation) -> Result<(), Obstacle> {
    pause(snapshot, installation).map_or(Ok(()), |message| Err(not_covered("Paused", message)))
}

fn check_right_to_reset(node: &str, snapshot: &Snapshot) -> Result<(), Obstacle> {
    let obstacle = snapshot
        .node_record(node)
        .and_then(|it| it.reset_obstacle(node));
    obstacle.map_or(Ok(()), |message| Err(not_covered("CannotReset", message)))
}

/// The message for a pause. One on the node's remediation counts too: that is then kept even after a
/// recovery, and no other acts beside it.
fn pause(snapshot: &Snapshot, installation: &Installation) -> Option<String> {
    let on_remediation = snapshot.active_remediation().and_then(|open| {
        let place = PausePlace::Remediation(open.name.clone());
        ActivePause::at(place, open.pause.as_ref(), snapshot.now.wall)
    });
    let other = on_remediation.or_else(|| installation.pause_at_site());
    guards::pause_message(snapshot).or(other.map(|it| it.to_string()))
}

/// Fails unless a replica runs that may act on the target.
fn check_replicas(
    node: &str,
    snapshot: &Snapshot,
    installation: &Installation,
) -> Result<(), Obstacle> {
    let Some(replicas) = &installation.replicas else {
        let message = "It is not known whether a replica runs. Pass the controller's namespace with -n, and use an account that may list the Leases there.";
        return Err(not_covered("ReplicasUnknown", message));
    };
    let why = why_no_replica(node, replicas, snapshot.site.remote);
    why.map_or(Ok(()), |message| Err(not_covered(NO_REPLICA, message)))
}

/// Makes a failure of this node not covered if none of these replicas could act on it.
pub(super) fn restrict_to_replicas(
    cell: &mut Coverage,
    node: &str,
    replicas: &BTreeSet<String>,
    is_remote: bool,
) {
    if let (true, Some(why)) = (
        cell.has_no_obstacle(),
        why_no_replica(node, replicas, is_remote),
    ) {
        *cell = Coverage::with_obstacle(CoverageState::NotCovered, NO_REPLICA, &why);
    }
}

fn why_no_replica(node: &str, replicas: &BTreeSet<String>, is_remote: bool) -> Option<String> {
    if replicas.is_empty() {
        return Some("No replica is running. Look at the controller's pods.".into());
    }
    (!is_remote && replicas.iter().all(|it| it == node)).then(|| {
        format!("The only replica runs on {node}, and would fail with it. Get one running on another node.")
    })
}

fn no_checker(target: &NodeFacts, installation: &Installation) -> Obstacle {
    let node = &target.name;
    let message = match installation.unlisted_checkers.first() {
        Some(why) => format!("No health checker is known to select {node}. {why}"),
        None => format!(
            "No health checker or trigger selects {node}, so nothing would ask for a remediation. Create a health checker that names our template."
        ),
    };
    not_covered("NoChecker", message)
}

fn times_out(checker: &Checker, timeout: GoDuration) -> Obstacle {
    let message = format!(
        "{} stops a remediation after {timeout}, before the first attempt could start. Name the template in spec.escalatingRemediations, with a longer timeout.",
        checker.name
    );
    not_covered("CheckerTimesOut", message)
}

/// The Node as it is once its kubelet has stopped reporting.
fn silent(node: &NodeFacts, snapshot: &Snapshot) -> NodeFacts {
    let mut node = node.clone();
    node.conditions.retain(|it| it.type_ != "Ready");
    node.conditions.push(NodeCondition {
        type_: "Ready".into(),
        status: ConditionStatus::Unknown,
        since: Some(snapshot.now.wall),
    });
    node
}

/// The snapshot as it would be just after this failure, and after Pacemaker's answer to it. What
/// passes by itself without a known end, such as an attempt in flight, is left out.
fn suppose(failure: Failure, real: &Snapshot, target: &NodeFacts, policy: &Policy) -> Snapshot {
    let now = real.now.wall;
    let mut snapshot = real.clone();
    snapshot.observed_at = real.now.uptime;
    snapshot.replica = Default::default();
    snapshot.related.clear();
    snapshot.remediation = RemediationFacts {
        created_at: now,
        ..RemediationFacts::default()
    };
    snapshot.target = Ok(silent(target, real));
    for record in snapshot.ledger.nodes.values_mut() {
        record.owed.take_if(|owed| !owed.overdue);
    }
    for node in snapshot.target.iter_mut().chain(&mut snapshot.peer) {
        node.record.lock = None;
    }
    if let Ok(view) = &mut snapshot.pacemaker {
        if now <= after(view.sampled_at, policy.timeouts.stale) && !is_future(view.sampled_at, now)
        {
            view.sampled_at = now;
        }
        let is_up = failure == Failure::KubeletDead;
        for node in view.nodes.iter_mut().filter(|it| it.name == target.name) {
            node.online = is_up;
            node.clean = true;
            node.pending = false;
            node.kubelet.started &= is_up;
            node.kubelet.operational &= is_up;
        }
    }
    if let Some(BmcReading::Read(system)) = snapshot.bmc.as_mut().map(|it| &mut it.reading)
        && !matches!(system.power, Power::Other(_))
    {
        system.power = match failure {
            Failure::HostOff => Power::Off,
            _ => Power::On,
        };
    }
    snapshot
}

impl Coverage {
    fn of(expected_wait: Result<Duration, Obstacle>, installation: &Installation) -> Self {
        match expected_wait {
            Ok(wait) if installation.dry_run => {
                let message = "The controller runs with --dry-run. Set dryRun=false to let it act.";
                Self::in_dry_run(wait, message)
            }
            Ok(wait) => Self::after(wait),
            Err((reason, message)) => {
                Self::with_obstacle(CoverageState::NotCovered, &reason, &message)
            }
        }
    }

    pub(super) fn after(wait: Duration) -> Self {
        Self {
            state: CoverageState::Covered,
            minutes: Some(wait.as_secs().div_ceil(60).max(1)),
            ..Self::default()
        }
    }

    /// A failure that is not covered only because of a dry run. It keeps the wait that it would have.
    pub(super) fn in_dry_run(wait: Duration, message: &str) -> Self {
        Self {
            minutes: Self::after(wait).minutes,
            ..Self::with_obstacle(CoverageState::NotCovered, "DryRun", message)
        }
    }

    pub(crate) fn with_obstacle(state: CoverageState, reason: &str, message: &str) -> Self {
        Self {
            state,
            reason: Some(reason.into()),
            message: Some(truncate(message, MAX_MESSAGE).into()),
            ..Self::default()
        }
    }
}
