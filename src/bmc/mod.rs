//! From a Node to a logged-in session with its BMC. The controller, the probe and `tnr check` all
//! come through here, so they share one allowance of failed logins.

pub mod credentials;
mod login;
mod session;
pub mod sharing;

pub use login::{Opened, open, unavailable};
pub use session::BmcSession;
