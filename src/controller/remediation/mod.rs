//! Carrying out what `plan` decides about one remediation, from its reconcile to its power-on.

pub mod apply;
pub mod crowd;
pub mod driver;
pub mod preflight;
pub mod reconcile;
pub mod takeover;
pub mod trigger;
