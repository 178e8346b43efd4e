//! Every decision that `tnr` makes, as pure functions. Nothing here does I/O or reads a clock, so
//! the controller and the model checker carry out the same values.
//!
//! [`reconcile`] turns a [`Snapshot`] into the [`Plan`] for one remediation. A plan that starts an
//! attempt holds an [`AttemptMachine`], whose [`Command`]s take the host down and bring it back.

mod attempt;
pub mod duplicate;
mod finalize;
mod guards;
mod health;
mod ledger;
pub mod ledger_sync;
pub mod login;
mod machine;
mod observations;
pub mod probe;
mod reconcile;
mod sample;
mod snapshot;
mod status;
mod step;
mod taint;
mod takeover;
mod text;
mod time;
pub mod trigger;

#[cfg(test)]
mod tests;

pub use attempt::{AttemptMachine, Command, Input, PowerReading, Renewal, Reply, Start};
pub use guards::{Hold, Permit, Purpose, Reason, Recheck, Verdict, evaluate_all, recheck};
pub use health::looks_recovered;
pub use machine::{MachineChange, MachineCondition, MachineConditions, MachineFacts};
pub use reconcile::{Decision, FinalizerChange, Plan, reconcile};
pub use sample::SampleHistory;
pub use snapshot::{
    BmcObservation, BmcReading, HostFacts, NodeCondition, NodeFacts, Power, RemediationFacts,
    Replica, Snapshot, TaintState,
};
pub use status::{EventNote, StatusUpdate};
pub use taint::TaintChange;
pub use takeover::LeaseObserver;
pub use text::{format_time, sentence};
pub use time::{Moment, Uptime};

/// The spec is the whole policy: nothing is configured anywhere else.
pub type Policy = crate::api::spec::Spec;
