//! From a Node to a logged-in session with its BMC. Only this module speaks to `redfish`.
//!
//! [`credentials::find`] looks for the Node's Secret, and [`open_found`] logs in with it and reads the
//! host. Reconciles, probes and `tnr check` all come this way, so they share one allowance of failed
//! logins.

pub mod credentials;
mod evidence;
mod leftovers;
mod login;
mod power_on;
mod secret_names;
mod session;
pub mod sharing;
mod steps;

use self::credentials::Missing;
pub use self::login::Opened;
use self::login::{Allowance, Opener};
pub use self::power_on::{PowerOnSession, login_key};
pub use self::session::{BmcContext, BmcSession};
pub use self::steps::LoginSteps;
use crate::api::{BmcSecret, NodeId};
use crate::kubernetes::Error;
use crate::plan::BmcReading;
pub use crate::redfish::{Network, PowerRequest, Source};
use crate::store::LedgerStore;

/// Logs in with what the search for the node's credentials found, and reads its system. It fails only
/// if the ledger cannot be written. With `steps`, it also tests the connection, and notes there each
/// step that passes.
pub async fn open_found(
    store: &mut LedgerStore,
    node: NodeId,
    found: Result<BmcSecret, Missing>,
    context: &BmcContext,
    steps: Option<&mut LoginSteps>,
) -> Result<Opened, Error> {
    let mut opener = Opener {
        store,
        node,
        context,
        steps,
    };
    match found {
        Ok(secret) => Box::pin(opener.open(secret, Allowance::OfNode)).await,
        Err(Missing::Unmatched(why, leftovers)) => {
            Box::pin(leftovers::open(&mut opener, leftovers, why)).await
        }
        Err(missing) => Ok(BmcReading::NoCredentials(missing.to_string()).into()),
    }
}
