//! Carrying out what `plan` decides about a remediation.
//!
//! `reconcile` observes and asks for a plan, and `apply` makes the plan's writes. If they start an
//! attempt, a `driver` runs it until the host is on again. `takeover` starts a driver for an attempt
//! whose replica has gone, and `trigger` creates remediations where no health checker does.

mod apply;
pub mod driver;
pub mod reconcile;
pub mod takeover;
pub mod trigger;
