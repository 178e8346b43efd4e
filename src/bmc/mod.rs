//! From a Node to a logged-in session with its BMC. The controller, the probe and `tnr check` all
//! come through here, so they share one allowance of failed logins.

pub mod credentials;
mod leftovers;
mod login;
mod power_on;
mod secret_names;
mod session;
pub mod sharing;

pub use login::{Opened, open_found, unavailable};
pub use power_on::PowerOnSession;
pub use session::BmcSession;
