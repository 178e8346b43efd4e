//! Pausing a BareMetalHost, whose operator would otherwise undo a cut.

use serde::de::IgnoredAny;
use serde_json::json;

use crate::api::ledger::ObjectRef;
use crate::api::names::{CONTROLLER, METAL3_PAUSED};
use crate::kubernetes::{Error, Kube, kinds};

/// Somebody else's pause serves as well, and stays theirs.
pub async fn pause(home: &Kube, host: &ObjectRef) -> Result<(), Error> {
    replace(home, host, None, Some(CONTROLLER)).await
}

pub async fn unpause(home: &Kube, host: &ObjectRef) -> Result<(), Error> {
    replace(home, host, Some(CONTROLLER), None).await
}

async fn replace(
    home: &Kube,
    host: &ObjectRef,
    from: Option<&str>,
    to: Option<&str>,
) -> Result<(), Error> {
    match home
        .get_served(kinds::BARE_METAL_HOST, &host.namespace, &host.name)
        .await
    {
        Ok(Some(served)) if served.object.metadata.annotation(METAL3_PAUSED) == from => {
            let patch = json!({"metadata": {"annotations": {METAL3_PAUSED: to}}});
            home.patch(&served.resource, &served.object.metadata, patch)
                .await
                .map(|IgnoredAny| ())
        }
        Ok(_) | Err(Error::NotServed) => Ok(()),
        Err(error) => Err(error),
    }
}
