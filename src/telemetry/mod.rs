//! Metrics and health endpoints.

mod metrics;
mod server;

pub use metrics::{Census, Metrics, Source};
pub use server::{BindAddress, serve_health, serve_metrics};
