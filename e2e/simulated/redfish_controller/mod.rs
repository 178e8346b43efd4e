//! The controller at BMCs that misbehave, from a remediation to the BMC's log.

/// Makes each row a test of its own.
macro_rules! table {
    ($($name:ident: $row:expr;)*) => {
        $(#[test] fn $name() { $row; })*
    };
}

mod allowance;
mod case;
mod faults;
mod member;
mod power_on;
mod replicas;
mod secrets;
mod waits;
mod worker;
mod wrong_host;
