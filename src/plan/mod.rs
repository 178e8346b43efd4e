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
pub mod facts;
mod guards;
pub mod ledger;
pub mod power_on;
pub mod readiness;
pub mod remediation;
pub mod rescue;
pub mod scrapers;

#[cfg(test)]
mod tests;

pub use attempt::{
    AttemptMachine, Command, Input, LeaseTimer, LedgerWrite, LoginNews, Logins, News, Renewal,
    SiteWork, Start,
};
pub use facts::health::looks_recovered;
pub use facts::*;
pub use guards::{Hold, Permit, Purpose, Reason, Recheck, Verdict, evaluate_all, recheck};
pub use ledger::power_record::NodeWrites;
pub use readiness::outline::Outline;
pub use remediation::machine::MachineChange;
pub use remediation::status::StatusUpdate;
pub use remediation::taint::TaintChange;
pub use remediation::wake::SAMPLE_POLL;
pub use remediation::{Decision, FinalizerChange, Plan, reconcile};
