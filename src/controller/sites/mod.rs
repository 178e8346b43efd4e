//! Looking after each site between remediations.

pub mod fleet;
pub mod incidents;
pub mod ledger_sync;
pub mod probe;
pub mod readiness;
pub mod site_probe;
