//! Which of a node's remediations is acted on. No promise rests on this: were the watch to miss a
//! duplicate, the ledger's lock would still hold it.

use jiff::Timestamp;

use super::Pause;
use crate::api::{NamespacedName, Phase, SiteId};

/// What a remediation's metadata and status say, without any further read.
#[derive(Clone, Debug, Default)]
pub struct RemediationSummary {
    pub name: NamespacedName,
    pub created_at: Timestamp,
    pub site: SiteId,
    /// `None` for one that is named after its Machine, until its first reconcile.
    pub node: Option<String>,
    pub drill: bool,
    pub pause: Option<Pause>,
    pub deleting: bool,
    pub phase: Option<Phase>,
}

/// A finished drill is kept only as a record, and takes no further part.
pub fn is_finished_drill(drill: bool, phase: Option<Phase>) -> bool {
    drill && phase.is_some_and(Phase::is_final)
}

/// The remediation that is acted on for a node: the oldest that is no finished drill. One that is
/// being deleted counts only if there is no other.
pub fn active<'a>(
    all: &'a [RemediationSummary],
    site: &SiteId,
    node: &str,
) -> Option<&'a RemediationSummary> {
    all.iter()
        .filter(|it| it.site == *site && it.node.as_deref() == Some(node))
        .filter(|it| !is_finished_drill(it.drill, it.phase))
        .min_by_key(|it| (it.deleting, it.created_at, &it.name))
}
