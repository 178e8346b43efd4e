//! Which remediation is reconciled when.
//!
//! `watch` follows the cluster, and keeps what it shows in the `cache`. `wake` works out which
//! remediations a change concerns. The `scheduler` then calls the reconciler for each of them,
//! as soon as `turns` lets it.

mod cache;
mod index;
mod scheduler;
mod turns;
mod wake;
mod watch;

pub use cache::Cache;
pub use scheduler::Requeue;
pub use watch::start;
