//! What an administrator touches: the chart, the samples, monitoring and the commands.

#[path = "../bed/mod.rs"]
pub mod bed;

mod chart;
mod install;
mod manifests;
mod rbac;
mod samples;
