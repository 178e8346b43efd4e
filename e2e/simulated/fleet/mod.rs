//! A hub on one API server, and the Nodes of its sites on another.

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
mod secret_sites;
