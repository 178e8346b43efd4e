//! Where `tnr` keeps what must outlive a process: the ledger, and the state directory.

mod ledger;
mod state_dir;

pub use ledger::LedgerStore;
pub use state_dir::StateDir;
