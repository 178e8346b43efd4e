//! A thin layer over kube's `Api<K>`: every call has a deadline, every body and list a bound, and
//! every write a precondition.

mod bounded;
mod client;
mod config;
mod error;
mod foreign;
mod metadata;
mod transport;
mod watch;

pub use bounded::{BoundedApi, Listing, is_object_name};
pub use client::KubeClient;
pub use config::config_of;
pub use error::{Error, explain_credentials, root_cause};
pub use foreign::{Fields, ForeignObject, GroupKind};
pub use metadata::MetadataExt;
pub use transport::{HttpService, Network, ResponseBody};
