//! Proves who is asking, with as few failed logins as possible: a few can lock the account
//! that Pacemaker fences with.

use http::header::LOCATION;
use http::{HeaderName, Method, StatusCode};
use secrecy::ExposeSecret;
use serde_json::{Value, json};

use super::answer::Answer;
use super::credentials::Credentials;
use super::error::{Error, Outcome};
use super::transport::{Proof, ROOT, Request, Transport};

const TOKEN: HeaderName = HeaderName::from_static("x-auth-token");
/// The specification's place, for a service that shows its root only after a login.
const USUAL_SESSIONS: &str = "/redfish/v1/SessionService/Sessions";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Login {
    /// Costs at most one failed login for each call.
    Basic,
    /// Costs at most one failed login for each call.
    Session,
    /// Basic, then a session: at most two. Keeps to whichever is accepted first.
    Either,
}

/// Sends requests in the name of one account.
pub(super) struct Account {
    pub transport: Transport,
    pub login: Login,
    pub accepted: Option<Login>,
    credentials: Credentials,
    basic: Option<Proof>,
    session: Option<Session>,
}

impl Account {
    pub fn new(credentials: &Credentials, login: Login) -> Result<Self, Error> {
        let transport = Transport::new(&credentials.address.origin, &credentials.trust)?;
        let password = credentials.password.expose_secret();
        Ok(Self {
            basic: transport.basic_proof(&credentials.username, password),
            transport,
            login,
            accepted: None,
            credentials: credentials.clone(),
            session: None,
        })
    }

    /// A request is repeated only after a 401, which says that nothing was done.
    pub async fn send(&mut self, request: &Request<'_>) -> Result<Answer, Error> {
        let login = match (self.login, self.accepted) {
            (Login::Either, Some(accepted)) => accepted,
            (login, _) => login,
        };
        if login == Login::Session {
            return self.send_in_session(request).await;
        }
        match self.send_with(request, self.basic.as_ref()).await {
            Ok(answer) => {
                self.accepted = Some(Login::Basic);
                Ok(answer)
            }
            Err(refusal) if refusal.is_login_refused() && login == Login::Either => {
                match self.log_in().await {
                    Ok(()) => self.send_with_token(request).await,
                    Err(error) if error.is_login_refused() || error.is_not_found() => Err(refusal),
                    // Still a refusal, so that the caller counts the failed login.
                    Err(error) => Err(refusal.and(format!("besides, {error}"))),
                }
            }
            Err(error) => Err(error),
        }
    }

    /// For the service root, where a success would say nothing about the password.
    pub async fn send_public(&mut self, request: &Request<'_>) -> Result<Answer, Error> {
        match self.send_with(request, None).await {
            Err(error) if error.is_login_refused() || error.is_forbidden() => {
                self.send(request).await
            }
            result => result,
        }
    }

    pub async fn log_out(&mut self) {
        if let Some(logout) = self.session.take().and_then(|mut s| s.logout()) {
            // As a task, it also ends if the caller is cancelled.
            let _ = logout.await;
        }
    }

    async fn send_in_session(&mut self, request: &Request<'_>) -> Result<Answer, Error> {
        if self.session.is_some() {
            match self.send_with_token(request).await {
                Err(error) if error.is_login_refused() => self.log_out().await,
                result => return result,
            }
        }
        // Whatever becomes of the login, the request itself has not been carried out.
        let login = self.log_in().await;
        login.map_err(|error| error.with_outcome(Outcome::NotSent))?;
        self.send_with_token(request).await
    }

    async fn send_with_token(&self, request: &Request<'_>) -> Result<Answer, Error> {
        let token = self.session.as_ref().map(|session| &session.token);
        self.send_with(request, token).await
    }

    async fn send_with(
        &self,
        request: &Request<'_>,
        proof: Option<&Proof>,
    ) -> Result<Answer, Error> {
        let answer = self.transport.send(request, proof).await?;
        let password = self.credentials.password.expose_secret();
        let header = proof.and_then(|(_, value)| value.to_str().ok());
        let encoded = header.unwrap_or_default().trim_start_matches("Basic ");
        answer.successful(&request.name, &[encoded, password])
    }

    async fn log_in(&mut self) -> Result<(), Error> {
        let root = self.transport.send(&Request::get(ROOT), None).await?;
        let root = (root.status == StatusCode::OK).then(|| root.document().ok());
        let root = root.flatten().unwrap_or_default();
        let link = root["Links"]["Sessions"]["@odata.id"].as_str();
        let link = link.unwrap_or(USUAL_SESSIONS).to_owned();
        // As a task, a login that outlives its caller still ends in a logout.
        let opening = Session::open(self.transport.clone(), link, self.credentials.clone());
        let opened = tokio::spawn(opening).await;
        let opened = opened.map_err(|_| self.transport.error("was left during a login"))?;
        self.session = Some(opened?);
        self.accepted = Some(Login::Session);
        Ok(())
    }
}

/// Logs out when dropped, because a BMC has few sessions to give.
struct Session {
    transport: Transport,
    token: Proof,
    link: Option<String>,
}

impl Session {
    async fn open(transport: Transport, link: String, who: Credentials) -> Result<Self, Error> {
        let password = who.password.expose_secret();
        let request = Request {
            body: Some(json!({"UserName": who.username, "Password": password}).to_string()),
            ..Request::new(Method::POST, &link, "a session login")
        };
        let answer = transport.send(&request, None).await?;
        let answer = answer.successful(&request.name, &[password])?;
        let Some(mut token) = answer.headers.get(TOKEN).cloned() else {
            let what = "gave no token for a session login; enable Basic authentication on it";
            return Err(transport.error(what));
        };
        token.set_sensitive(true);

        let document = answer.document().unwrap_or(Value::Null);
        let link = answer.header(LOCATION).or(document["@odata.id"].as_str());
        // Only the path: behind a port forward, a BMC's idea of its own origin is wrong.
        let link = link.and_then(|link| Some(answer.url.join(link).ok()?.path().to_owned()));
        Ok(Self {
            transport,
            token: (TOKEN, token),
            link,
        })
    }

    fn logout(&mut self) -> Option<tokio::task::JoinHandle<()>> {
        let runtime = tokio::runtime::Handle::try_current().ok()?;
        let link = self.link.take()?;
        let (transport, token) = (self.transport.clone(), self.token.clone());
        Some(runtime.spawn(async move {
            let request = Request::new(Method::DELETE, &link, "a logout");
            // The transport logs the outcome, and the BMC expires what is left.
            let _ = transport.send(&request, Some(&token)).await;
        }))
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        self.logout();
    }
}
