//! Matching a Node with a fencing Secret that is named after no Node, by the UUID that the Secret's
//! BMC gives. OpenShift does the same.

use super::credentials::Leftovers;
use super::login::{Allowance, Opened, Opener};
use crate::api::BmcSecret;
use crate::clock;
use crate::identity::{IdentityMatch, identity};
use crate::kubernetes::Error;
use crate::plan::BmcReading;
use crate::plan::ledger::secret_search::{LeftoverUse, forget_leftovers, leftover_use};
use crate::text::OutsideText;

/// Opens a session with the Secret that leads to the Node's system. If none does, the reading
/// starts with `why_missing`, and says what came of each.
pub(super) async fn open(
    opener: &mut Opener<'_>,
    leftovers: Leftovers,
    why_missing: String,
) -> Result<Opened, Error> {
    let name_of = |secret: &BmcSecret| secret.access.secret.name.clone();
    let names = Vec::from_iter(leftovers.secrets.iter().map(name_of));
    let ledger = opener.store.ledger();
    let with_use = |secret: BmcSecret| {
        let (name, uuid) = (&secret.access.secret.name, &secret.access.system_uuid);
        let how = leftover_use(&ledger, name, &secret.version, uuid, &leftovers.other_uuids);
        (how, secret)
    };
    let mut secrets = Vec::from_iter(leftovers.secrets.into_iter().map(with_use));
    secrets.retain(|(how, _)| *how != LeftoverUse::Skip);
    secrets.sort_by_key(|(how, _)| *how);
    drop(ledger);

    let mut message = why_missing;
    let mut is_busy = false;
    for (how, secret) in secrets {
        let name = name_of(&secret);
        let node_uuid = secret.access.system_uuid.clone();
        let allowance = match how {
            LeftoverUse::AsOwn => Allowance::OfNode,
            _ => Allowance::OfLeftover(&name),
        };
        let opened = opener.open(secret.clone(), allowance).await?;
        let Ok(system) = opened.reading.system() else {
            opener.forget_steps();
            match opened.reading {
                _ if how == LeftoverUse::AsOwn => return Ok(opened),
                BmcReading::Unavailable { why, .. } => {
                    message += &format!(" Secret {name} may be the node's: {why}");
                }
                _ => is_busy = true,
            }
            continue;
        };
        let uuid = system.id.uuid.as_deref().map(String::from);
        let remembered = opener.store.update(|ledger, _| {
            let record = ledger.leftover_secrets.entry(name.clone()).or_default();
            record.system_uuid.clone_from(&uuid);
            record.version = Some(secret.version.clone());
            forget_leftovers(ledger, &names, clock::wall());
        });
        remembered.await?;
        if identity(uuid.as_deref(), Some(&node_uuid)) != IdentityMatch::Match {
            message += &format!(" Secret {name} leads to a system without the Node's UUID.");
            opener.forget_steps();
        } else if how == LeftoverUse::AsOwn {
            return Ok(opened);
        } else {
            // An attempt counts its logins in the node's record, so log in again under that record.
            drop(opened);
            return opener.open(secret, Allowance::OfNode).await;
        }
    }
    Ok(if is_busy {
        BmcReading::Busy.into()
    } else {
        BmcReading::unavailable(OutsideText::<900>::new(message)).into()
    })
}
