//! The real `tnr`, from a remediation to the BMC's log.

/// Makes each row a test of its own.
macro_rules! table {
    ($($(#[$attribute:meta])* $name:ident: $row:expr;)*) => {
        $(#[test] $(#[$attribute])* fn $name() { $row; })*
    };
}

mod allowance;
mod case;
mod faults;
mod member;
mod power_on;
mod replicas;
mod resources;
mod secrets;
mod sushy;
mod waits;
mod worker;
mod wrong_host;
