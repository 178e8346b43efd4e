//! The annotations that pause a Node, a ledger or a remediation.

use std::fmt::Debug;

use kube::Resource;
use serde::de::DeserializeOwned;
use serde_json::json;

use crate::api::names::{PAUSED, PAUSED_AS, PAUSED_UNTIL};
use crate::kubernetes::{BoundedApi, Error, MetadataExt};
use crate::plan::{Pause, format_time};

/// The pause that an object's annotations give, which may have ended.
pub fn of(object: &impl Resource) -> Option<Pause> {
    let [reason, end, written_as] =
        [PAUSED, PAUSED_UNTIL, PAUSED_AS].map(|it| object.annotation(it));
    Pause::read(reason, end, written_as)
}

/// Replaces an object's pause by what `choose` makes of it, and returns the earlier one.
pub async fn change<K>(
    api: &BoundedApi<K>,
    read: &K,
    choose: impl Fn(Option<&Pause>) -> Option<Pause>,
) -> Result<Option<Pause>, Error>
where
    K: Resource + Clone + Debug + DeserializeOwned,
{
    let present = of(read);
    let chosen = choose(present.as_ref());
    if chosen != present {
        write(api, read, chosen.as_ref()).await?;
    }
    Ok(present)
}

/// Sets a pause, or with `None` removes it. Fails with a conflict if the object has changed since it was
/// read, so that nobody undoes a pause that they have not seen.
pub async fn write<K>(api: &BoundedApi<K>, read: &K, pause: Option<&Pause>) -> Result<K, Error>
where
    K: Resource + Clone + Debug + DeserializeOwned,
{
    let annotations = json!({
        PAUSED: pause.map(|it| &it.reason),
        PAUSED_UNTIL: pause.and_then(|it| it.until).map(format_time),
        PAUSED_AS: pause.and_then(Pause::written_as),
    });
    let patch = json!({"metadata": {"annotations": annotations}});
    api.patch(read, patch).await
}
