//! Metrics and health endpoints.

mod authorization;
mod certificate;
mod gauges;
mod metrics;
mod problem;
mod server;

pub use gauges::ScrapeGauges;
pub use metrics::{ErrorSource, Metrics};
pub use server::{BindAddress, serve_health, serve_metrics};
