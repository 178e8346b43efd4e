//! Authenticates requests, with as few failed logins as possible: a few can lock the account
//! that Pacemaker fences with.

use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use http::header::{AUTHORIZATION, LOCATION};
use http::{HeaderName, Method};
use secrecy::ExposeSecret;
use serde_json::{Value, json};
use tokio::task::JoinHandle;

use super::credentials::Credentials;
use super::documents::{Link, ServiceRoot};
use super::error::{Error, RequestOutcome};
use super::links::Links;
use super::network::Network;
use super::quote::Quoter;
use super::request::{AuthHeader, Request, Scope};
use super::response::Response;
use super::transport::{SERVICE_ROOT, Transport};
use crate::api::LoginMethod;

const TOKEN_HEADER: HeaderName = HeaderName::from_static("x-auth-token");
/// The standard path of the Sessions collection, for a service that hides its root until a login.
const DEFAULT_SESSIONS_PATH: &str = "/redfish/v1/SessionService/Sessions";

/// Sends requests in the name of one account.
pub(super) struct Account {
    pub transport: Arc<Transport>,
    /// The only method to use. With `None`, both are tried until one is accepted.
    pub method: Option<LoginMethod>,
    /// The method by which the BMC last accepted the password.
    pub accepted: Option<LoginMethod>,
    basic: AuthHeader,
    pub credentials: Credentials,
    session: Option<TokenSession>,
}

impl Account {
    pub fn new(network: &Network, credentials: &Credentials) -> Result<Self, Error> {
        let (username, password) = (&credentials.username, credentials.password.expose_secret());
        let encoded = BASE64_STANDARD.encode(format!("{username}:{password}"));
        let spellings = [
            password,
            &encoded,
            &BASE64_STANDARD.encode(password),
            &hex::encode(password),
        ];
        let links = Links {
            origin: credentials.address.origin.clone(),
            prefix: credentials.address.prefix.clone(),
            quoter: spellings
                .into_iter()
                .fold(Quoter::default(), Quoter::withholding),
        };
        Ok(Self {
            transport: Transport::new(network, links, &credentials.trust)?.into(),
            method: None,
            accepted: None,
            basic: (AUTHORIZATION, format!("Basic {encoded}").into()),
            credentials: credentials.clone(),
            session: None,
        })
    }

    pub fn links(&self) -> &Links {
        &self.transport.links
    }

    /// Decides what may be quoted, given all that the BMC has been sent.
    pub fn quoter(&self) -> Quoter {
        let token = self.session.as_ref().map(|it| it.token.1.expose_secret());
        self.links()
            .quoter
            .clone()
            .withholding(token.unwrap_or_default())
    }

    /// Sends a request in the way that has just worked, and only once. A 401 leads to no new login.
    pub async fn send_without_login(&self, request: &Request<'_>) -> Result<Response, Error> {
        let token = self.session.as_ref().map(|session| &session.token);
        send_once(&self.transport, request, Some(token.unwrap_or(&self.basic))).await
    }

    /// Sends an authenticated request. It is repeated only after a 401, which says that nothing was
    /// done.
    pub async fn send(&mut self, request: &Request<'_>) -> Result<Response, Error> {
        let method = self.method.or(self.accepted);
        if method == Some(LoginMethod::Session) {
            return self.send_in_session(request).await;
        }
        match send_once(&self.transport, request, Some(&self.basic)).await {
            Ok(response) => {
                self.accepted = Some(LoginMethod::Basic);
                Ok(response)
            }
            Err(refusal) if refusal.is_login_refused() && method.is_none() => {
                match self.log_in().await {
                    Ok(()) => self.send_with_token(request).await,
                    Err(error) if error.is_login_refused() || error.is_not_found() => Err(refusal),
                    // This is still a refusal, so that the caller counts the failed login.
                    Err(error) => Err(refusal.besides(&error)),
                }
            }
            Err(error) => Err(error),
        }
    }

    /// Sends a request without credentials, and with them only if the BMC demands it. This is for
    /// the service root, where a success would say nothing about the password.
    pub async fn send_anonymous_first(&mut self, request: &Request<'_>) -> Result<Response, Error> {
        match send_once(&self.transport, request, None).await {
            Err(error) if error.is_login_refused() || error.is_forbidden() => {
                self.send(request).await
            }
            result => result,
        }
    }

    pub async fn log_out(&mut self) {
        if let Some(logout) = self.session.take().and_then(|mut it| it.spawn_logout()) {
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
        send_once(&self.transport, request, token).await
    }

    /// Opens a session in the collection that the service root links to.
    async fn log_in(&mut self) -> Result<(), Error> {
        let request = Request::get(SERVICE_ROOT, Scope::Anywhere);
        let root = self.transport.send(&request, None).await?;
        let root: ServiceRoot = root.document().unwrap_or_default();
        let sessions = root.links.sessions.target();
        let sessions = sessions.unwrap_or(DEFAULT_SESSIONS_PATH).to_owned();
        let password = self.credentials.password.expose_secret();
        let body = json!({"UserName": self.credentials.username, "Password": password});
        // The login is a task, so that if the caller is cancelled the new session is still logged out.
        let opening = TokenSession::open(self.transport.clone(), sessions, body);
        let opened = tokio::spawn(opening).await;
        let stopped = |_| {
            self.links()
                .error("had not finished a login when tnr stopped")
        };
        self.session = Some(opened.map_err(stopped)??);
        self.accepted = Some(LoginMethod::Session);
        Ok(())
    }
}

/// Sends a request once, and turns a failure status into an error.
async fn send_once(
    transport: &Transport,
    request: &Request<'_>,
    auth: Option<&AuthHeader>,
) -> Result<Response, Error> {
    let response = transport.send(request, auth).await?;
    if response.status.is_success()
        || request.method == Method::GET && response.is_whole_despite_500()
    {
        return Ok(response);
    }
    let secret = auth.map_or("", |(_, secret)| secret.expose_secret());
    Err(response.failure(&transport.links.quoter.clone().withholding(secret)))
}

/// An open Redfish session. It logs out when dropped, because a BMC allows only a few sessions.
struct TokenSession {
    transport: Arc<Transport>,
    token: AuthHeader,
    /// The path to delete for a logout. `None` if the BMC gave none, or once the logout has
    /// started.
    link: Option<String>,
}

impl TokenSession {
    async fn open(transport: Arc<Transport>, sessions: String, body: Value) -> Result<Self, Error> {
        let request = Request {
            method: Method::POST,
            name: Some("a session login"),
            body: Some(body),
            ..Request::get(&sessions, Scope::Anywhere)
        };
        let response = send_once(&transport, &request, None).await?;
        let Some(token) = response.header(TOKEN_HEADER) else {
            let what = "gave no token for a session login; enable Basic authentication on it";
            return Err(transport.links.error(what));
        };
        let document: Link = response.document().unwrap_or_default();
        let link = response.header(LOCATION).or(document.target());
        // Only the path is kept, because a BMC behind a port forward reports the wrong origin.
        let link = link.and_then(|link| Some(response.url.join(link).ok()?.path().to_owned()));
        Ok(Self {
            transport,
            token: (TOKEN_HEADER, token.into()),
            link,
        })
    }

    /// Starts the logout as a task, at most once.
    fn spawn_logout(&mut self) -> Option<JoinHandle<()>> {
        let runtime = tokio::runtime::Handle::try_current().ok()?;
        let link = self.link.take()?;
        let (transport, token) = (self.transport.clone(), self.token.clone());
        Some(runtime.spawn(async move {
            let request = Request {
                method: Method::DELETE,
                name: Some("a logout"),
                ..Request::get(&link, Scope::Anywhere)
            };
            // The transport logs the outcome, and the BMC expires a session that is left open.
            let _ = transport.send(&request, Some(&token)).await;
        }))
    }
}

impl Drop for TokenSession {
    fn drop(&mut self) {
        self.spawn_logout();
    }
}
