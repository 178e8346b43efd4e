//! Matching a Node with a fencing Secret that is named after no Node, by the UUID that the Secret's
//! BMC gives. OpenShift does the same.

use std::collections::BTreeSet;

use k8s_openapi::api::core::v1::Node;
use kube::ResourceExt;
use kube::api::ListParams;

use super::login::{Allowance, Opened, open_within};
use super::{BmcContext, credentials, secret_names};
use crate::api::NodeId;
use crate::api::ledger::NamespacedName;
use crate::api::saved::BmcSecret;
use crate::identity::{IdentityMatch, identity};
use crate::kubernetes::{Error, KubeClient};
use crate::plan::BmcReading;
use crate::plan::ledger::secret_search::{LeftoverUse, forget_leftovers, leftover_use};
use crate::store::LedgerStore;
use crate::text::OutsideText;
use crate::{clock, pacemaker};

const MAX_LEFTOVERS: usize = 8;

/// The Secrets of which one may be a Node's.
#[derive(Clone)]
pub struct Leftovers {
    secrets: Vec<BmcSecret>,
    /// The system UUIDs of the other Nodes.
    other_uuids: Vec<String>,
}

impl Leftovers {
    /// Reads those of the `readable` Secrets that are named after no Node. `None` if there are none.
    pub(super) async fn read(
        client: &KubeClient,
        node: &Node,
        mut readable: BTreeSet<String>,
    ) -> Result<Option<Self>, Error> {
        readable.remove(&secret_names::after_name(node));
        if readable.is_empty() {
            return Ok(None);
        }
        let claims = |other: Node| {
            let mut names = secret_names::after_macs(&other);
            names.push(secret_names::after_name(&other));
            names.retain(|name| readable.contains(name));
            let claim = (names, credentials::system_uuid(&other));
            (other.name_any() != node.name_any()).then_some(claim)
        };
        let others = client.all().list_map(ListParams::default(), claims).await?;
        let (claimed, other_uuids): (Vec<_>, Vec<_>) = others.into_iter().unzip();
        let claimed = BTreeSet::from_iter(claimed.concat());

        let mut secrets = Vec::new();
        for name in readable.difference(&claimed).take(MAX_LEFTOVERS) {
            let name = NamespacedName::new(pacemaker::NAMESPACE, name);
            secrets.extend(credentials::read(client, credentials::access(node, name)).await?);
        }
        Ok((!secrets.is_empty()).then_some(Self {
            secrets,
            other_uuids,
        }))
    }

    /// Opens a session with the Secret that leads to the Node's system. If none does, the reading
    /// starts with `why_missing`, and says what came of each.
    pub(super) async fn open(
        self,
        store: &mut LedgerStore,
        node: NodeId,
        why_missing: String,
        context: &BmcContext,
    ) -> Result<Opened, Error> {
        let names = Vec::from_iter(self.secrets.iter().map(|it| it.access.secret.name.clone()));
        let ledger = store.ledger();
        let with_use = |secret: BmcSecret| {
            let (name, uuid) = (&secret.access.secret.name, &secret.access.system_uuid);
            let how = leftover_use(&ledger, name, &secret.version, uuid, &self.other_uuids);
            (how, secret)
        };
        let mut secrets = Vec::from_iter(self.secrets.into_iter().map(with_use));
        secrets.retain(|(how, _)| *how != LeftoverUse::Skip);
        secrets.sort_by_key(|(how, _)| *how);

        let mut message = why_missing;
        let mut is_busy = false;
        for (how, secret) in secrets {
            let name = secret.access.secret.name.clone();
            let node_uuid = secret.access.system_uuid.clone();
            let allowance = match how {
                LeftoverUse::AsOwn => Allowance::OfNode,
                _ => Allowance::OfLeftover(&name),
            };
            let opened =
                open_within(store, node.clone(), secret.clone(), allowance, context).await?;
            let Some(session) = &opened.session else {
                match opened.reading {
                    _ if how == LeftoverUse::AsOwn => return Ok(opened),
                    BmcReading::Unavailable { why, .. } => {
                        message += &format!(" Secret {name} may be the node's: {why}");
                    }
                    _ => is_busy = true,
                }
                continue;
            };
            let uuid = session.system.as_ref().and_then(|it| it.uuid.clone());
            let remembered = store.update(|ledger, _| {
                let record = ledger.leftover_secrets.entry(name.clone()).or_default();
                record.system_uuid.clone_from(&uuid);
                record.version = Some(secret.version.clone());
                forget_leftovers(ledger, &names, clock::wall());
            });
            remembered.await?;
            if identity(uuid.as_deref(), Some(&node_uuid)) != IdentityMatch::Match {
                message += &format!(" Secret {name} leads to a system without the Node's UUID.");
            } else if how == LeftoverUse::AsOwn {
                return Ok(opened);
            } else {
                // A driver takes its allowance from the node's record, so that must know this login.
                drop(opened);
                return open_within(store, node, secret, Allowance::OfNode, context).await;
            }
        }
        Ok(if is_busy {
            BmcReading::Busy.into()
        } else {
            BmcReading::unavailable(OutsideText::<900>::new(message)).into()
        })
    }
}
