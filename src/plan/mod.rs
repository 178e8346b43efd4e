//! Every decision that `tnr` makes, as pure functions. Nothing here does I/O or reads a clock, so
//! the controller and the model checker carry out the same values.
//!
//! [`reconcile`] turns a [`Snapshot`] into the [`Plan`] for one remediation. A plan that starts an
//! attempt holds an [`AttemptMachine`], whose [`Command`]s take the host down and bring it back.
//!
//! Four enums say where things stand, from the inside out:
//!
//! | Type | Of | Seen by |
//! |---|---|---|
//! | `Stage` | an attempt | the ledger |
//! | `Step` | a remediation, worked out anew by each reconcile | only this module |
//! | `Phase` | the same, in short | the status |
//! | [`Decision`] | one call of [`reconcile`]: a plan, or a request for more facts | the controller |

mod attempt;
pub mod batch;
pub mod belonging;
mod bmc;
pub mod checker;
pub mod coverage;
pub mod duplicate;
mod fenced;
mod finalize;
mod future_times;
mod guards;
mod health;
pub mod incident;
mod ledger;
mod ledger_loss;
pub mod ledger_sync;
pub mod login;
mod machine;
mod node;
mod observations;
mod outline;
pub mod power_on;
mod power_record;
mod preflight;
pub mod probe;
pub mod readiness;
mod reconcile;
pub mod replicas;
mod requeue;
pub mod rescue;
mod sample;
mod schedule;
pub mod scrapers;
pub mod secret_search;
mod shutdown;
pub mod site_schedule;
mod snapshot;
mod status;
mod step;
mod taint;
mod takeover;
mod text;
mod time;
pub mod trigger;
mod unreadable;
pub mod waiver;
pub mod wake;

#[cfg(test)]
mod tests;

pub use attempt::{AttemptMachine, Command, Input, PowerReading, Renewal, Reply, Standing, Start};
pub use bmc::{BmcObservation, BmcReading, HostReport, KeptSession, Power, Transition};
pub use guards::{Hold, Permit, Purpose, Reason, Recheck, Verdict, evaluate_all, recheck};
pub use health::looks_recovered;
pub use ledger_loss::LedgerHistory;
pub use machine::{MachineChange, MachineCondition, MachineConditions, MachineFacts};
pub use node::{HostFacts, NodeCondition, NodeFacts, TaintState};
pub use outline::Outline;
pub use power_record::{LedgerFacts, NodeWrites};
pub use preflight::{OtherNode, Preflight, SystemAddress};
pub use reconcile::{Decision, FinalizerChange, Plan, reconcile};
pub use requeue::SAMPLE_POLL;
pub use sample::SampleHistory;
pub use schedule::time_for_all_attempts;
pub use snapshot::{RemediationFacts, Replica, Snapshot};
pub use status::{EventNote, StatusUpdate};
pub use taint::TaintChange;
pub use takeover::LeaseTimer;
pub use text::{format_duration, format_time, sentence, truncate};
pub use time::{Moment, Uptime};

/// The limits and timeouts of one remediation, which are its spec.
pub type Policy = crate::api::spec::Spec;
