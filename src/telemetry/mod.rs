//! Metrics and health endpoints.

mod gauges;
mod metrics;
mod server;

pub use gauges::ScrapeGauges;
pub use metrics::{ErrorSource, Metrics};
pub use server::{BindAddress, serve_health, serve_metrics};
