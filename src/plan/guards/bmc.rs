//! Guards on the BMC: does it answer, is it the power switch of the target alone, and does it show work
//! on the host?

use super::{GuardContext, Objection};
use crate::api::Cut;
use crate::plan::facts::{BmcReading, Power, Snapshot, Transition, after, format_time};

/// Holds while the BMC gives no power state, or cannot do what a drill needs.
pub(super) fn unavailable(context: &GuardContext) -> Option<Objection> {
    let reading = context.snapshot.reading().unwrap_or(&BmcReading::Busy);
    let system = match reading.usable_system() {
        Ok(system) => system,
        Err(why) => return Some(why.into()),
    };
    if let Power::Passing(state) = system.power {
        return Some(passing_state(context, state));
    }
    let needs_graceful = context.powers_off() && context.cut() == Cut::GracefulShutdown;
    // For a member `LiveMember` has said this already.
    (needs_graceful && !system.offers_graceful && !context.is_member()).then(|| {
        let message =
            "The BMC does not offer GracefulShutdown, and a drill never forces a host off.";
        String::from(message).into()
    })
}

fn passing_state(context: &GuardContext, state: Transition) -> Objection {
    let timeout = state.timeout(&context.policy.timeouts);
    let progress = context.snapshot.progress();
    let since = progress.and_then(|progress| progress.changing_since);
    let message = format!(
        "The BMC gives the power state as {state:?}. If that lasts for {timeout}, the host counts as on."
    );
    Objection(message, since.map(|since| after(since, timeout)))
}

/// Holds while the BMC is known to control another system than the Node's, or one that another node
/// leads to as well.
pub(super) fn wrong_machine(context: &GuardContext) -> Option<Objection> {
    if let Some(uuid) = context.snapshot.system().and_then(|it| it.other_uuid()) {
        return Some(context.target.wrong_machine_message(uuid).into());
    }
    let preflight = context.snapshot.preflight()?;
    Some(preflight.shared_system(&context.target.name)?.into())
}

/// Holds while the BMC shows firmware being written or somebody in setup, for up to `hostBusy`.
pub(super) fn host_busy(context: &GuardContext) -> Option<Objection> {
    let snapshot = context.snapshot;
    let work = snapshot.work_on_host()?;
    let period = snapshot.progress().and_then(|it| it.busy.as_ref());
    let since = period.map_or(snapshot.now.wall, |it| it.since);
    let until = after(since, context.policy.timeouts.host_busy);
    let message = format!(
        "The BMC of {} shows {work}, and a power-off could ruin the host. It is not powered off until that ends, or until {}, and then it gets its time to boot. If the work is stuck, end it on the BMC or lower timeouts.hostBusy.",
        context.target.name,
        format_time(until)
    );
    (snapshot.now.wall < until).then_some(Objection(message, Some(until)))
}

/// One node that shares the system is enough to hold, so only a few need be read.
const MAX_OTHER_NODES: usize = 6;

impl Snapshot {
    /// The nodes whose addresses a preflight reads, given the ledger's spelling of the target's
    /// system. The ledger may be out of date, so it only says where to look.
    pub fn nodes_that_may_share(&self, system: &str) -> Vec<String> {
        let members = self.pacemaker.iter().flat_map(|view| &view.nodes);
        let records = self.ledger.nodes.iter();
        let found_there = records.filter(|(_, it)| it.bmc_system.as_deref() == Some(system));
        let target = self.target.as_ref().ok().map(|it| &it.name);
        let mut names = Vec::new();
        for name in members.map(|it| &it.name).chain(found_there.map(|it| it.0)) {
            if Some(name) != target && !names.contains(name) && names.len() < MAX_OTHER_NODES {
                names.push(name.clone());
            }
        }
        names
    }
}
