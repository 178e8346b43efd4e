//! Accounts and login sessions.

use std::collections::BTreeMap;

use http::HeaderMap;
use serde_json::{Value, json};

use super::{CredentialKind, Reply};

pub(super) const SESSIONS: &str = "/redfish/v1/SessionService/Sessions";

/// How the answer to a login says where to log out.
#[derive(Clone, Copy, Debug)]
pub enum SessionLink {
    Path,
    FullUrl,
    BodyOnly,
}

/// A BMC's accounts and its open sessions.
#[derive(Default)]
pub(super) struct Logins {
    passwords: BTreeMap<String, String>,
    sessions: Vec<Session>,
    opened: usize,
}

struct Session {
    path: String,
    token: String,
    user: String,
}

/// Who a request says it is from.
pub(super) struct Caller {
    pub user: Option<String>,
    pub credential_kind: CredentialKind,
    pub authenticated: bool,
}

impl Logins {
    pub fn set_account(&mut self, username: &str, password: &str) {
        self.passwords.insert(username.into(), password.into());
    }

    pub fn tokens(&self) -> Vec<String> {
        self.sessions.iter().map(|s| s.token.clone()).collect()
    }

    pub fn expire_sessions(&mut self) {
        self.sessions.clear();
    }

    /// Finds out who sent a request, from a login in its body, Basic credentials or a session
    /// token.
    pub fn identify(&self, headers: &HeaderMap, body: &Value, accepts_basic: bool) -> Caller {
        let by_password = |user: &str, password: &str, allowed: bool| Caller {
            user: Some(user.into()),
            credential_kind: CredentialKind::Password,
            authenticated: allowed && self.passwords.get(user).is_some_and(|p| p == password),
        };
        if let (Some(user), Some(password)) = (body["UserName"].as_str(), body["Password"].as_str())
        {
            return by_password(user, password, true);
        }
        if let Some(header) = headers.get("authorization") {
            let pair = header.to_str().ok().and_then(decode_basic);
            let pair = pair.unwrap_or_default();
            let (user, password) = pair.split_once(':').unwrap_or_default();
            return by_password(user, password, accepts_basic);
        }
        let token = headers.get("x-auth-token");
        let session = token.and_then(|token| self.sessions.iter().find(|s| token == &s.token));
        Caller {
            user: session.map(|s| s.user.clone()),
            credential_kind: token.map_or(CredentialKind::Nothing, |_| CredentialKind::Token),
            authenticated: session.is_some(),
        }
    }

    /// Opens a session, and returns the answer to the login.
    pub fn open(&mut self, user: &str, link: SessionLink, origin: &str) -> Reply {
        self.opened += 1;
        let path = format!("{SESSIONS}/{}", self.opened);
        let token = format!("session-token-{:016x}", fastrand::u64(..));
        let reply = Reply::json(201, &json!({"@odata.id": path, "UserName": user}))
            .header("x-auth-token", &token);
        let reply = match link {
            SessionLink::Path => reply.header("location", &path),
            SessionLink::FullUrl => reply.header("location", format!("{origin}{path}")),
            SessionLink::BodyOnly => reply,
        };
        let user = user.into();
        self.sessions.push(Session { path, token, user });
        reply
    }

    /// Ends the session at this path. Returns `None` if there is none.
    pub fn close(&mut self, path: &str) -> Option<Reply> {
        let index = self.sessions.iter().position(|s| s.path == path)?;
        self.sessions.remove(index);
        Some(Reply::empty(204))
    }
}

/// The token or the encoded Basic credentials in these headers. Empty if there are none.
pub(super) fn credential(headers: &HeaderMap) -> String {
    let header = headers.get("authorization").or(headers.get("x-auth-token"));
    let header = header.and_then(|value| value.to_str().ok());
    header.unwrap_or_default().replace("Basic ", "")
}

fn decode_basic(header: &str) -> Option<String> {
    // ByteString is the one base64 decoder among the direct dependencies.
    let encoded = json!(header.strip_prefix("Basic ")?);
    let decoded: k8s_openapi::ByteString = serde_json::from_value(encoded).ok()?;
    String::from_utf8(decoded.0).ok()
}
