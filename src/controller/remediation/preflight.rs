//! The last look before an attempt or a further Off: at other nodes' BMC addresses, and at all that an
//! Off would be withheld for.

use crate::bmc::{BmcSession, sharing};
use crate::controller::Controller;
use crate::kubernetes::MetadataExt;
use crate::observe::Observed;
use crate::plan::Preflight;
use crate::telemetry::ErrorSource;

/// Writes nothing that lasts. `cuts` says that an Off would follow.
pub async fn run(
    controller: &Controller,
    observed: &Observed,
    session: &BmcSession,
    cuts: bool,
) -> Preflight {
    let management = controller.management();
    let others = sharing::preflight(management, &observed.workload, &observed.snapshot, session);
    if !cuts {
        return others.await;
    }
    let (preflight, obstacle) = tokio::join!(others, obstacle(controller, observed, session));
    Preflight {
        obstacle,
        ..preflight
    }
}

/// Why the driver could not save the attempt or pause the BareMetalHost, if it could not.
async fn obstacle(
    controller: &Controller,
    observed: &Observed,
    session: &BmcSession,
) -> Option<String> {
    if let Some(state_dir) = &controller.state_dir
        && let Err(error) = state_dir.check_room(&session.secret)
    {
        controller.metrics.error(ErrorSource::StateDir);
        return Some(format!(
            "The power-on that a cut would owe cannot be saved under --state-dir: {error}. Free some space there, or delete the pod."
        ));
    }
    let host = observed
        .host
        .iter()
        .flatten()
        .find(|it| !it.facts().detached)?;
    let error = host.try_pause(controller.management()).await.err()?;
    Some(format!(
        "BareMetalHost {} cannot be paused, so Metal3 would undo a cut: {error}. Check Metal3's webhook and the rights of tnr.",
        host.namespaced_name()
    ))
}
