//! What an administrator touches: the chart, the samples, monitoring and the commands.

#[path = "../bed/mod.rs"]
pub mod bed;

mod chart;
mod check;
mod install;
mod manifests;
mod monitoring;
mod prometheus;
mod rbac;
mod remediate;
mod samples;
mod usage;
