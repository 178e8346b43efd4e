//! `tnr check`, `tnr history` and `tnr remediate`, and the readiness that they share with the controller.

mod check;
mod coverage;
mod history;
mod readiness;
mod remediate;
mod replicas;
