//! Authenticates requests, with as few failed logins as possible: a few can lock the account
//! that Pacemaker fences with.

use base64::prelude::{BASE64_STANDARD, Engine};
use http::header::{AUTHORIZATION, LOCATION};
use http::{HeaderName, HeaderValue, Method, StatusCode};
use parking_lot::Mutex;
use secrecy::ExposeSecret;
use serde_json::{Value, json};

use super::credentials::Credentials;
use super::document;
use super::error::{Error, RequestOutcome};
use super::network::Network;
use super::quote::Quoter;
use super::response::Response;
use super::transport::{AuthHeader, Request, SERVICE_ROOT, Transport};

const TOKEN_HEADER: HeaderName = HeaderName::from_static("x-auth-token");
/// The standard path of the Sessions collection, for a service that hides its root until a login.
const DEFAULT_SESSIONS_PATH: &str = "/redfish/v1/SessionService/Sessions";

/// How a client authenticates.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Login {
    /// HTTP Basic authentication. Costs at most one failed login for each call.
    Basic,
    /// A Redfish session token. Costs at most one failed login for each call.
    Session,
    /// Basic, then a session, so at most two failed logins. Keeps to whichever is accepted first.
    Either,
}

/// Sends requests in the name of one account.
pub(super) struct Account {
    pub transport: Transport,
    pub login: Login,
    /// The method by which the BMC last accepted the password.
    pub accepted: Mutex<Option<Login>>,
    credentials: Credentials,
    basic: Option<AuthHeader>,
    session: Option<TokenSession>,
}

impl Account {
    pub fn new(network: &Network, credentials: &Credentials, login: Login) -> Result<Self, Error> {
        let password = credentials.password.expose_secret();
        let encoded = BASE64_STANDARD.encode(format!("{}:{password}", credentials.username));
        let quoter = Quoter::default()
            .withholding(password)
            .withholding(&encoded);
        let transport = Transport::new(network, &credentials.address, &credentials.trust, quoter)?;
        Ok(Self {
            basic: basic_auth_header(&encoded),
            transport,
            login,
            accepted: Mutex::default(),
            credentials: credentials.clone(),
            session: None,
        })
    }

    /// Sends an authenticated request. It is repeated only after a 401, which says that nothing was
    /// done.
    pub async fn send(&mut self, request: &Request<'_>) -> Result<Response, Error> {
        let login = match (self.login, *self.accepted.lock()) {
            (Login::Either, Some(accepted)) => accepted,
            (login, _) => login,
        };
        if login == Login::Session {
            return self.send_in_session(request).await;
        }
        match self.send_with(request, self.basic.as_ref()).await {
            Err(refusal) if refusal.is_login_refused() && login == Login::Either => {
                match self.log_in().await {
                    Ok(()) => self.send_with_token(request).await,
                    Err(error) if error.is_login_refused() || error.is_not_found() => Err(refusal),
                    // Still a refusal, so that the caller counts the failed login.
                    Err(error) => Err(refusal.besides(&error)),
                }
            }
            result => result,
        }
    }

    /// Sends a request without credentials, and with them only if the BMC demands it. This is for
    /// the service root, where a success would say nothing about the password.
    pub async fn send_anonymous_first(&mut self, request: &Request<'_>) -> Result<Response, Error> {
        match self.send_with(request, None).await {
            Err(error) if error.is_login_refused() || error.is_forbidden() => {
                self.send(request).await
            }
            result => result,
        }
    }

    pub async fn log_out(&mut self) {
        if let Some(logout) = self.session.take().and_then(|mut s| s.spawn_logout()) {
            // The logout is a task, so it completes even if the caller is cancelled.
            let _ = logout.await;
        }
    }

    /// Sends a request with the session token. Logs in first if there is no session or it has
    /// expired.
    async fn send_in_session(&mut self, request: &Request<'_>) -> Result<Response, Error> {
        if self.session.is_some() {
            match self.send_with_token(request).await {
                Err(error) if error.is_login_refused() => self.log_out().await,
                result => return result,
            }
        }
        // Whatever becomes of the login, the request itself has not been carried out.
        let login = self.log_in().await;
        login.map_err(|error| error.with_outcome(RequestOutcome::NotSent))?;
        self.send_with_token(request).await
    }

    async fn send_with_token(&self, request: &Request<'_>) -> Result<Response, Error> {
        let token = self.session.as_ref().map(|session| &session.token);
        self.send_with(request, token).await
    }

    /// Sends a request once, and turns a failure status into an error.
    async fn send_with(
        &self,
        request: &Request<'_>,
        auth: Option<&AuthHeader>,
    ) -> Result<Response, Error> {
        // A token proves nothing about the password as it is now.
        let on_success = || {
            if auth.is_some_and(|(name, _)| name == AUTHORIZATION) {
                *self.accepted.lock() = Some(Login::Basic);
            }
        };
        let response = self.transport.send(request, auth, &on_success).await?;
        if request.method == Method::GET && response.is_document_despite_500() {
            on_success();
            return Ok(response);
        }
        let header = auth.and_then(|(_, value)| value.to_str().ok());
        let quoter = self.transport.links.quoter.clone();
        response.error_for_status(&quoter.withholding(header.unwrap_or_default()))
    }

    /// Opens a session in the collection that the service root links to.
    async fn log_in(&mut self) -> Result<(), Error> {
        let request = Request::get(SERVICE_ROOT);
        let root = self.transport.send_anonymous(&request).await?;
        let root = match root.status {
            StatusCode::OK => root.document().unwrap_or_default(),
            _ if root.is_document_despite_500() => root.document().unwrap_or_default(),
            _ => Value::Null,
        };
        let link = document::link(&root["Links"]["Sessions"]);
        let link = link.unwrap_or(DEFAULT_SESSIONS_PATH).to_owned();
        // The login is a task, so that if the caller is cancelled the new session is still logged out.
        let opening = TokenSession::open(self.transport.clone(), link, self.credentials.clone());
        let opened = tokio::spawn(opening).await;
        let opened = opened.map_err(|_| self.transport.error("was left during a login"))?;
        self.session = Some(opened?);
        *self.accepted.lock() = Some(Login::Session);
        Ok(())
    }
}

/// Makes an `Authorization: Basic` header, marked as sensitive.
fn basic_auth_header(encoded: &str) -> Option<AuthHeader> {
    let mut value = HeaderValue::try_from(format!("Basic {encoded}")).ok()?;
    value.set_sensitive(true);
    Some((AUTHORIZATION, value))
}

/// An open Redfish session. It logs out when dropped, because a BMC allows only a few sessions.
struct TokenSession {
    transport: Transport,
    token: AuthHeader,
    /// The path to delete for a logout. `None` if the BMC gave none, or once the logout has
    /// started.
    link: Option<String>,
}

impl TokenSession {
    async fn open(
        transport: Transport,
        link: String,
        credentials: Credentials,
    ) -> Result<Self, Error> {
        let password = credentials.password.expose_secret();
        let request = Request {
            body: Some(json!({"UserName": credentials.username, "Password": password}).to_string()),
            ..Request::new(Method::POST, &link, "a session login")
        };
        let response = transport.send_anonymous(&request).await?;
        let response = response.error_for_status(&transport.links.quoter)?;
        let Some(mut token) = response.headers.get(TOKEN_HEADER).cloned() else {
            let what = "gave no token for a session login; enable Basic authentication on it";
            return Err(transport.error(what));
        };
        token.set_sensitive(true);

        let document = response.document().unwrap_or(Value::Null);
        let link = response.header(LOCATION).or(document["@odata.id"].as_str());
        // Keeps only the path, because a BMC behind a port forward reports the wrong origin.
        let link = link.and_then(|link| Some(response.url.join(link).ok()?.path().to_owned()));
        Ok(Self {
            transport,
            token: (TOKEN_HEADER, token),
            link,
        })
    }

    /// Starts the logout as a task, at most once.
    fn spawn_logout(&mut self) -> Option<tokio::task::JoinHandle<()>> {
        let runtime = tokio::runtime::Handle::try_current().ok()?;
        let link = self.link.take()?;
        let transport = self.transport.clone();
        let token = self.token.clone();
        Some(runtime.spawn(async move {
            let request = Request::new(Method::DELETE, &link, "a logout");
            // The transport logs the outcome, and the BMC expires what is left.
            let _ = transport.send(&request, Some(&token), &|| {}).await;
        }))
    }
}

impl Drop for TokenSession {
    fn drop(&mut self) {
        self.spawn_logout();
    }
}
