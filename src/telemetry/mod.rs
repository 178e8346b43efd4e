//! Metrics and health endpoints.

mod metrics;
mod server;

pub use metrics::{ErrorSource, Metrics, ScrapeGauges};
pub use server::{BindAddress, serve_health, serve_metrics};
