//! What the BMC knows beyond the power state: work on the host, the cause of a failure, failing parts, and
//! the rights of the account.

mod bad_logs;
mod busy;
mod case;
mod causes;
mod recordings;
mod rights;
