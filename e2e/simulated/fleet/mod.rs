//! Cluster API: remediations and Machines on one API server, and the Nodes on another.

mod case;
mod check;
mod checker_race;
mod commands;
mod dark_site;
mod flow;
mod isolation;
mod machine;
pub mod management;
mod metal3;
mod probes;
