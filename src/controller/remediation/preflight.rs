//! The last look before an attempt: at where the other nodes' BMC addresses lead, and at anything that
//! would keep the driver from sending its power-off. Nothing that it writes lasts.

use super::driver::Drivers;
use crate::bmc::{BmcSession, sharing};
use crate::kubernetes::MetadataExt;
use crate::observe::Observed;
use crate::plan::{BmcReading, Preflight};
use crate::telemetry::ErrorSource;

/// Takes that look. If a power-off would follow (`cuts`), it also opens the connection for it, so that
/// no handshake comes between the record and the request. If that fails, the error is the new reading.
pub async fn run(
    drivers: &Drivers,
    observed: &Observed,
    session: Option<&mut BmcSession>,
    cuts: bool,
) -> Result<Preflight, BmcReading> {
    let session = session.ok_or(BmcReading::unavailable("The BMC has not been read yet."))?;
    let management = drivers.context.management();
    let others = sharing::preflight(management, &observed.workload, &observed.snapshot, session);
    if !cuts {
        return Ok(others.await);
    }
    let (preflight, obstacle) = tokio::join!(others, obstacle(drivers, observed, session));
    session.connect().await?;
    Ok(Preflight {
        obstacle,
        ..preflight
    })
}

/// Why the driver could not save the attempt or pause the BareMetalHost, if it could not.
async fn obstacle(drivers: &Drivers, observed: &Observed, session: &BmcSession) -> Option<String> {
    let context = &drivers.context;
    if let Some(state_dir) = &drivers.state_dir
        && let Err(error) = state_dir.check_room(&session.secret)
    {
        context.metrics.error(ErrorSource::StateDir);
        return Some(format!(
            "The power-on that a cut would owe cannot be saved under --state-dir: {error}. Free some space there, or delete the pod."
        ));
    }
    let host = observed
        .host
        .iter()
        .flatten()
        .find(|it| !it.facts().detached)?;
    let error = host.try_pause(context.management()).await.err()?;
    Some(format!(
        "BareMetalHost {} cannot be paused, so Metal3 would undo a cut: {error}. Check Metal3's webhook and the rights of tnr.",
        host.namespaced_name()
    ))
}
