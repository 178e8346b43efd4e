//! Faults at every step of an attempt, made at the link between `tnr` and the network.
//! Every run ends in [`run::Run::verify`], which checks its history against the promises.

mod history;
mod kind;
mod ledger;
mod pod;
mod promises;
mod run;
mod step;

mod clocks;
mod damage;
mod outages;
mod recording;
mod replicas;
mod restores;
mod saved_debts;
mod sweep;
mod unreadable;
