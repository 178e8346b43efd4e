//! The real `tnr`, from a remediation to the BMC's log.

mod allowance;
mod case;
mod faults;
mod member;
mod replicas;
mod resources;
mod secrets;
mod sushy;
mod worker;
