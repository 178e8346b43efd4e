//! What an administrator touches: the chart, the samples, monitoring and the commands.

mod acm;
mod chart;
mod hosts;
mod install;
mod manifests;
mod monitoring;
mod olm;
mod prometheus;
mod rbac;
mod rollout;
mod samples;
mod secure_metrics;
mod usage;
mod values;
