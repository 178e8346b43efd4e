//! Our three kinds as plain data. Field comments here are the text of `kubectl explain`.

mod crd;
mod duration;
pub mod ledger;
pub mod names;
pub mod spec;
pub mod status;

pub use crd::{Crd, crds};
pub use duration::GoDuration;
