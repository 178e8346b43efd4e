//! `tnr check`, `tnr history` and `tnr remediate`, and the readiness that they share with the controller.

mod check;
mod coverage;
mod history;
pub mod host_services;
mod readiness;
mod remediate;
mod replicas;
