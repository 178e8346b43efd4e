//! What runs on a node rather than in a pod.

pub mod collect;
mod event;
mod file;
pub mod install;
pub mod presence;
pub mod rescue;
mod tools;
