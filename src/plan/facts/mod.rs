//! The inputs of every decision: the time, the Nodes, what the BMC said, and the [`Snapshot`] that
//! holds them all. This module answers questions about those facts, and changes none of them.

pub mod belonging;
mod bmc;
mod checker;
pub mod duplicate;
pub mod health;
mod ledger_loss;
mod machine;
mod node;
mod preflight;
mod record;
mod sample;
mod snapshot;
mod survey;
mod text;
mod time;

pub use bmc::{
    BmcObservation, BmcReading, KeptSession, Power, PowerOn, Reply, SystemReading, Transition,
};
pub use checker::{Checker, UnhealthyLimit};
pub use ledger_loss::LedgerHistory;
pub use machine::{MachineCondition, MachineConditions, MachineFacts};
pub use node::{HostFacts, NodeCondition, NodeFacts, TaintState};
pub use preflight::{OtherNode, Preflight, SystemAddress};
pub(crate) use record::LEASE_DURATION;
pub use record::LedgerFacts;
pub use sample::SampleHistory;
pub use snapshot::{RemediationFacts, Replica, Snapshot};
pub use survey::{NodeSurvey, SiteApi};
pub use text::{EventNote, format_duration, format_time, sentence, truncate};
pub use time::{Moment, Uptime};
pub(crate) use time::{
    Present, TOLERATED_SKEW, after, correct_future, doubled, is_future, whole_seconds,
};

/// The limits and timeouts of one remediation, which are its spec.
pub type Policy = crate::api::spec::Spec;
