//! The commands, and the readiness that they share with the controller.

mod all_contexts;
mod check;
mod coverage;
mod history;
pub mod host_services;
mod pause;
mod promises;
mod readiness;
mod remediate;
mod replicas;
pub mod verdicts;
