//! Cluster API: remediations and Machines on one real API server, and the Nodes on another.

#[path = "../bed/mod.rs"]
pub mod bed;
mod case;
mod check;
mod flow;
mod isolation;
mod kubeconfig;
mod machine;
mod management;
mod metal3;
mod relay;
