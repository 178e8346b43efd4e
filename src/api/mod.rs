//! Our three kinds and the stored formats, as plain data. Field comments in `spec` and `status` are
//! the text of `kubectl explain`.

mod condition;
mod duration;
pub mod incident;
pub mod ledger;
mod ledger_json;
pub mod leftover;
mod login;
pub mod names;
mod power_ledger;
pub mod power_record;
pub mod readiness;
pub mod rescue;
pub mod saved;
pub mod set_aside;
pub mod spec;
pub mod status;

pub use duration::GoDuration;
pub use power_ledger::{NodeId, PowerLedger, SiteId};
pub use spec::{TwoNodeRemediation, TwoNodeRemediationTemplate};

#[cfg(test)]
mod tests;

/// The CRDs of our three kinds, as YAML documents.
pub const CRDS: &str = concat!(
    include_str!("../../crds/twonoderemediations.yaml"),
    include_str!("../../crds/twonoderemediationtemplates.yaml"),
    include_str!("../../crds/powerledgers.yaml"),
);
