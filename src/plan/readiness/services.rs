//! What the Leases of the hosts' services mean: whether each service works, and whether the two outages
//! that only `tnr rescue` can end are covered.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;

use crate::api::{Coverage, CoverageState, Prospect, Service, ServiceReport, ServiceState};
use crate::plan::facts::{HostService, Snapshot, format_time, sentence};

/// The Leases of a site's services.
#[derive(Clone, Debug, Default)]
pub struct HostServices {
    pub all: Vec<HostService>,
    /// Why they could not be listed.
    pub unlisted: Option<String>,
}

impl HostServices {
    pub(super) fn on(&self, node: &str, service: Service) -> Option<&HostService> {
        let all = self
            .all
            .iter()
            .filter(|it| it.node == node && it.service == service);
        // A management cluster also sees a Lease that was left behind in another namespace.
        all.max_by_key(|it| it.renewed_at)
    }

    /// The report of a service that is running and has no fault, or else what is wrong with it.
    fn working(
        &self,
        node: &str,
        service: Service,
        now: Timestamp,
    ) -> Result<&ServiceReport, String> {
        let name = format!("The service tnr-{service} on {node}");
        let Some(lease) = self.on(node, service) else {
            return Err(format!(
                "{name} has no Lease, although the other host's has. See whether it was installed."
            ));
        };
        let cure = format!("See why on that host: journalctl -u tnr-{service}");
        match (lease.renewed_at, &lease.report) {
            (None, _) => Err(format!(
                "{name} has not reported since it was installed. {cure}"
            )),
            (Some(at), _) if at > now && !lease.is_up(now) => Err(format!(
                "{name} dates its Lease in the future. Set that host's clock."
            )),
            (Some(at), _) if !lease.is_up(now) => Err(format!(
                "{name} has been silent since {}. {cure}",
                format_time(at)
            )),
            (_, None) => Err(format!("{name} gives a report that cannot be read. {cure}")),
            (_, Some(report)) => match &report.fault {
                Some(fault) => Err(sentence(&format!("{name} cannot work: {fault}"))),
                None => Ok(report),
            },
        }
    }

    /// Whether the site has had this service. A Lease of a node that has left does not count.
    fn is_installed(&self, service: Service, node: &str, snapshot: &Snapshot) -> bool {
        let peer = snapshot.peer.iter().map(|it| it.name.as_str());
        peer.chain([node]).any(|it| self.on(it, service).is_some())
    }

    /// The state of each service that the node has or ought to have, by the service's name.
    pub(super) fn states(&self, node: &str, snapshot: &Snapshot) -> BTreeMap<String, ServiceState> {
        let now = snapshot.now.wall;
        let installed = Service::ALL.into_iter();
        let installed = installed.filter(|it| self.is_installed(*it, node, snapshot));
        let state = |service| {
            let lease = self.on(node, service);
            let report = lease.and_then(|it| it.report.as_ref());
            ServiceState {
                up: lease.is_some_and(|it| it.is_up(now)),
                version: report.map(|it| it.version.to_string()),
                problem: self.working(node, service, now).err(),
                ..ServiceState::default()
            }
        };
        installed.map(|it| (it.to_string(), state(it))).collect()
    }

    /// Whether the node's `tnr rescue` would end the outage whose prospect `choose` picks. `pause` is the
    /// message for any pause that holds the controller.
    pub(super) fn coverage(
        &self,
        node: &str,
        snapshot: &Snapshot,
        pause: Option<&str>,
        choose: fn(&ServiceReport) -> &Option<Prospect>,
    ) -> Coverage {
        let not_covered = |reason, message: &str| {
            Coverage::with_obstacle(CoverageState::NotCovered, reason, message)
        };
        if let Some(why) = &self.unlisted {
            let message = format!("It is not known whether tnr rescue runs on the hosts. {why}");
            return Coverage::with_obstacle(CoverageState::Unknown, "RescueUnknown", &message);
        }
        if !self.is_installed(Service::Rescue, node, snapshot) {
            let message = "No host runs tnr rescue. Set the chart's hosts.enabled=true.";
            return Coverage::with_obstacle(CoverageState::NotInstalled, "NotInstalled", message);
        }
        let report = match self.working(node, Service::Rescue, snapshot.now.wall) {
            Ok(report) => report,
            Err(why) => return not_covered("NoRescue", &why),
        };
        if let Some(pause) = pause.filter(|_| report.paused) {
            return not_covered("Paused", pause);
        }
        let why = match choose(report) {
            Some(Prospect::ActsAfter(seconds)) if report.dry_run => {
                let message = format!("The service tnr-rescue on {node} runs with --dry-run.");
                return Coverage::in_dry_run(Duration::from_secs(*seconds), &message);
            }
            Some(Prospect::ActsAfter(seconds)) => {
                return Coverage::after(Duration::from_secs(*seconds));
            }
            Some(Prospect::Obstacle(why)) => why,
            None => "its report does not say that it would",
        };
        let message = sentence(&format!(
            "The service tnr-rescue on {node} would not act: {why}"
        ));
        not_covered("NoRescue", &message)
    }

    /// Why no sample would be published once this node's host is gone, if that is so.
    pub(super) fn why_no_sample_without(&self, node: &str, snapshot: &Snapshot) -> Option<String> {
        let now = snapshot.now.wall;
        let own = self.working(node, Service::Collect, now).ok()?;
        let peer = snapshot.peer.as_ref().ok().filter(|_| !own.standing_down)?;
        let why = self.working(&peer.name, Service::Collect, now).err()?;
        Some(format!("Only {node} publishes Pacemaker's state. {why}"))
    }
}
