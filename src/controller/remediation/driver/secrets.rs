//! The driver's credentials: reading them after a takeover, and trying another version of the Secret
//! when the one in use fails.

use super::Driver;
use crate::api::BmcSecret;
use crate::bmc::{BmcSession, credentials};
use crate::clock;
use crate::plan::{Input, LoginNews, News, SiteWork};

pub(super) struct Secrets {
    /// `None` after a takeover, until the Secret has been read.
    pub in_use: Option<BmcSecret>,
    pub other: Option<BmcSecret>,
}

impl Secrets {
    /// The other version, if it differs in more than its name.
    fn other(&self) -> Option<BmcSecret> {
        let (in_use, other) = (self.in_use.as_ref()?, self.other.as_ref()?);
        (other.data != in_use.data).then(|| other.clone())
    }
}

impl Driver {
    /// A new session with the Secret that is in use. Making one sends nothing.
    pub(super) fn session_in_use(&self) -> Result<BmcSession, String> {
        let secret = self.secrets.lock().in_use.clone();
        self.new_session(secret.ok_or_else(|| {
            let name = self.attempt.borrow().record().access.secret.clone();
            format!("the credentials in Secret {name} cannot be read yet")
        })?)
    }

    fn new_session(&self, secret: BmcSecret) -> Result<BmcSession, String> {
        let session = BmcSession::new(&self.context.observer.bmc, self.slot.node.clone(), secret)?;
        session.trust_removed_authorities();
        Ok(session)
    }

    /// Reads the host with the other version of the Secret, if that is due. It returns `None` unless
    /// the driver has changed over to that version, in a new session.
    pub(super) async fn read_with_other_secret(
        &self,
        session: &mut Option<BmcSession>,
    ) -> Option<Input> {
        let secret = self.secrets.lock().other()?;
        let mut other = self.new_session(secret.clone()).ok()?;
        let key = &other.login_key();
        let method = self.logins().method_for_other(key, clock::wall()).ok()?;
        let began = clock::uptime();
        let (reading, login) = other.read_judged(self.judged().as_ref(), method).await;
        let took = clock::uptime() - began;
        let changes_over = self.logins().prefers_other(&login, &reading);
        self.tell(News::Login(LoginNews::OtherSecretRead(
            key, &login, &reading,
        )));
        if !changes_over {
            return None;
        }
        *session = Some(other);
        let mut secrets = self.secrets.lock();
        secrets.other = secrets.in_use.replace(secret);
        drop(secrets);
        self.save();
        Some(Input::Read { reading, took })
    }

    /// Reads the Secret if there is none yet, or if the machine asks for that.
    pub(super) async fn refresh_secret(&self, work: &SiteWork) -> Result<(), String> {
        if !work.rereads_secret && self.secrets.lock().in_use.is_some() {
            return Ok(());
        }
        let (management, site) = (self.context.management(), &self.slot.node.site);
        let access = self.attempt.borrow().record().access.clone();
        let secret = credentials::reread(management, site, access).await?;
        let mut secrets = self.secrets.lock();
        match &secrets.in_use {
            Some(in_use) if in_use.version == secret.version => {}
            Some(_) => {
                let is_new = secrets.other.iter().all(|it| it.data != secret.data);
                secrets.other = Some(secret);
                drop(secrets);
                if is_new {
                    self.tell(News::Login(LoginNews::OtherSecretChanged));
                }
            }
            None => {
                secrets.in_use = Some(secret);
                drop(secrets);
                self.save();
            }
        }
        Ok(())
    }
}
