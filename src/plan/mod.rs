//! Every decision that `tnr` makes, as pure functions. Nothing here does I/O or reads a clock, so
//! the model checker explores this very code.
//!
//! [`decide`] says what a remediation does next. Once it starts an attempt, a [`Drive`] says what
//! to do with each reading of the power state, until the host is on again.

pub mod books;
pub mod cleanup;
mod decide;
mod drive;
mod guards;
mod health;
mod hold;
pub mod lease;
pub mod login;
pub mod probe;
pub mod report;
mod snapshot;
mod time;
pub mod trigger;
pub mod untaint;

#[cfg(test)]
mod tests;

pub use decide::{Exhaustion, Step, decide};
pub use drive::{Action, Drive, Ending, Evidence, Reading, Reply};
pub use guards::{Permit, Purpose, Verdict, permit_again, rehearse};
pub use hold::{Hold, Reason};
pub use snapshot::{Bmc, MachineFacts, NodeCondition, NodeFacts, Power, Request, Snapshot, Taint};
pub use time::{Moment, clock};

/// The spec is the whole policy: nothing is configured anywhere else.
pub type Policy = crate::api::spec::Spec;
