//! The inputs of every decision: the time, the Nodes, what the BMC said, and the [`Snapshot`] that
//! holds them all. This module answers questions about those facts, and changes none of them.

pub mod belonging;
mod bmc;
mod checker;
pub mod duplicate;
mod hardware;
pub mod health;
mod host_service;
pub mod log;
mod node;
mod pause;
mod preflight;
mod record;
mod sample;
mod snapshot;
mod text;
mod time;

pub use bmc::*;
pub use checker::{Checker, UnhealthyLimit};
pub use hardware::*;
pub use host_service::*;
pub use node::*;
pub use pause::{ActivePause, Pause, PausePlace};
pub use preflight::{OtherNode, Preflight, SystemAddress};
pub use record::*;
pub use sample::SampleHistory;
pub use snapshot::{NodeSurvey, RemediationFacts, Replica, SiteApi, Snapshot};
pub use text::{EventNote, format_duration, format_time, sentence, truncate};
pub use time::*;

/// The limits and timeouts of one remediation, which are its spec.
pub type Policy = crate::api::Spec;
