//! What runs on a node rather than in a pod.

pub mod collect;
pub mod rescue;
