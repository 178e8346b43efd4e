//! Talking to an API server: every call has a deadline, and every body and list a bound.

mod client;
mod discovery;
mod objects;
mod resource;
mod transport;

pub use client::{Error, Kube};
pub use discovery::{Served, ServedKinds};
pub use objects::{Foreign, LedgerObject, Meta, Remediation, Template};
pub use resource::{Kind, Resource, kinds, resources};
