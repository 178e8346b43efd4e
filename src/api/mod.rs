//! Our three kinds and the stored formats, as plain data. Field comments in `spec` and `status` are
//! the text of `kubectl explain`.

mod cause;
mod duration;
mod hardware;
mod host_service;
mod incident;
mod ledger;
mod ledger_json;
mod login;
pub mod names;
mod pause;
mod power_ledger;
mod power_record;
mod readiness;
mod rescue;
mod saved;
mod set_aside;
mod spec;
mod status;

pub use cause::*;
pub use duration::GoDuration;
pub use hardware::*;
pub use host_service::*;
pub use incident::*;
pub use ledger::*;
pub use login::*;
pub use pause::*;
pub use power_ledger::{NodeId, PowerLedger, SiteId};
pub use power_record::*;
pub use readiness::*;
pub use rescue::*;
pub use saved::*;
pub use set_aside::{SetAside, UnknownFields};
pub use spec::*;
pub use status::*;

#[cfg(test)]
mod tests;

/// The CRDs of our three kinds, as YAML documents.
pub const CRDS: &str = concat!(
    include_str!("../../crds/twonoderemediations.yaml"),
    include_str!("../../crds/twonoderemediationtemplates.yaml"),
    include_str!("../../crds/powerledgers.yaml"),
);
