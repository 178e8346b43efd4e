//! Checks where a BMC's links lead. Every link must stay on the BMC's origin and under the address's
//! prefix, and a link about a system must stay within that system.

use std::fmt::Display;

use url::{Host, Position, Url};

use super::address::origin_of;
use super::error::{Error, ErrorKind};
use super::path::{hides_parent_segment, is_within, split_prefix, with_prefix};
use super::quote::Quoter;
use super::source::{HOST_SETTING, SYSTEM_SETTING};

/// The longest link that is followed, in bytes.
const MAX_LINK_LENGTH: usize = 2048;

/// Turns the links of one BMC into URLs.
pub(super) struct Links {
    pub origin: Url,
    pub prefix: String,
    pub quoter: Quoter,
}

impl Links {
    /// Turns a link into a URL with the prefix, which a proxy may not have added. Fails if it leads
    /// off the origin, since credentials would follow it.
    pub fn resolve(&self, link: &str) -> Result<Url, Error> {
        self.resolve_against(&self.origin, link)
    }

    /// The same for a link that may be relative to `base`, as a redirect's is.
    pub fn resolve_against(&self, base: &Url, link: &str) -> Result<Url, Error> {
        if link.len() > MAX_LINK_LENGTH {
            return Err(self.invalid());
        }
        let mut url = base.join(link).map_err(|_| self.invalid())?;
        if url.origin() != self.origin.origin() {
            // A name that the BMC gives is free text, which is never quoted.
            let other = match url.host() {
                Some(Host::Ipv4(_) | Host::Ipv6(_)) if url.is_special() => origin_of(&url),
                _ if url.is_special() && url.host() == self.origin.host() => origin_of(&url),
                _ => "another host name".into(),
            };
            return Err(self.error(format!(
                "points to {other}, and credentials go to no other origin; \
                     if that is the BMC, put it in {HOST_SETTING}"
            )));
        }
        let path = url.path();
        if url.authority().contains('@') || path.starts_with("//") || hides_parent_segment(path) {
            return Err(self.invalid());
        }
        url.set_path(&with_prefix(&self.prefix, path));
        Ok(url)
    }

    /// The path and query that a link resolves to. Resolving those again changes nothing.
    pub fn path_of(&self, link: &str) -> Result<String, Error> {
        Ok(self.resolve(link)?[Position::BeforePath..Position::AfterQuery].into())
    }

    /// Fails unless `url` lies in the system at `system`, the only one whose identity is checked.
    /// `what` names the request.
    pub fn check_within(&self, url: &Url, system: &str, what: &str) -> Result<(), Error> {
        let system = self.resolve(system)?;
        if is_within(url.path(), system.path()) {
            return Ok(());
        }
        // A redirect may be the answer to a login, so only a path within Redfish is quoted.
        let target = match split_prefix(url.path()) {
            Some(_) => self.shown(url.path()),
            None => "a page that is not Redfish's".into(),
        };
        let system = self.shown(system.path());
        Err(self.error(format!(
            "directs {what} to {target}, outside the system {system}, so it could reach another \
             host; put the path that the BMC itself gives the host's system in {SYSTEM_SETTING}, \
             or have the proxy rewrite links"
        )))
    }

    /// A link as it may be shown.
    pub fn shown(&self, link: &str) -> String {
        self.quoter.path(link).into()
    }

    /// The error for a link that cannot be followed.
    pub fn invalid(&self) -> Error {
        self.error("gave a link that is not valid; update its firmware")
    }

    /// Creates an error about this BMC. `what` completes "the BMC at ORIGIN ...".
    pub fn error(&self, what: impl Display) -> Error {
        Error::new(ErrorKind::Other, &self.origin, what)
    }
}
