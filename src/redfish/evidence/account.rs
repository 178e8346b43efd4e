//! Finds out whether the account may reset the host, without sending a reset.

use serde::Deserialize;

use super::reader::{EvidenceReader, Failure};
use crate::api::{AccountLink, AccountRights};
use crate::redfish::documents::Link;
use crate::redfish::json::Scalar;
use crate::redfish::vendors::{Oem, Property, RESET_PRIVILEGES};
use crate::redfish::words::spells_any;

/// How many requests a probe makes for the log and the account together, once the links are known.
const MAX_REQUESTS: usize = 3;
/// BMCs commonly have 16 places for accounts, and each takes a request.
const MAX_ACCOUNTS: usize = 20;

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct AccountService {
    accounts: Link,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct AccountDocument {
    user_name: String,
    role_id: String,
    links: AccountLinks,
    oem: Oem,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct AccountLinks {
    role: Link,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Role {
    assigned_privileges: Vec<String>,
    oem_privileges: Vec<String>,
}

impl EvidenceReader<'_> {
    /// The rights of the account. `earlier` stands if they cannot be read just now, or if the look has
    /// used up its requests.
    pub async fn rights(&mut self, earlier: Option<&AccountRights>) -> Option<AccountRights> {
        if earlier.is_some() && self.links.account.is_some() && self.requests >= MAX_REQUESTS {
            return earlier.cloned();
        }
        self.read_rights(earlier).await.ok().or(earlier.cloned())
    }

    async fn read_rights(
        &mut self,
        earlier: Option<&AccountRights>,
    ) -> Result<AccountRights, Failure> {
        let is_known = self.links.account.is_some();
        let Some(account) = self.own_account().await? else {
            return Ok(AccountRights::default());
        };
        let role = self.quoter.text(&account.role_id).unwrap_or_default();
        // A role's privileges can change too, which matters most to somebody who has just mended them.
        let earlier =
            earlier.filter(|it| is_known && it.role == role && it.may_reset != Some(false));
        let may_reset = match (account.oem.get::<Scalar>(Property::MayReset), earlier) {
            (Some(Scalar(flag)), _) => flag.parse().ok(),
            (None, Some(earlier)) if self.requests >= MAX_REQUESTS => earlier.may_reset,
            (None, _) => self.role_allows_reset(&account).await?,
        };
        Ok(AccountRights {
            role,
            may_reset,
            ..AccountRights::default()
        })
    }

    /// `None` if the BMC does not list it, as for a user from a directory.
    async fn own_account(&mut self) -> Result<Option<AccountDocument>, Failure> {
        let username = self.account.credentials.username.clone();
        let is_own = |it: &AccountDocument| it.user_name == username;
        if let Some(AccountLink { path, .. }) = self.links.account.clone() {
            match self.follow(path.as_deref()).await? {
                // It has moved to another place in the list.
                Some(other) if !is_own(&other) => {}
                known => return Ok(known),
            }
        }

        let service = self.root().await?.account_service;
        let service: Option<AccountService> = self.follow(service.target()).await?;
        let accounts = service.map(|it| it.accounts).unwrap_or_default();
        let mut link = AccountLink::default();
        let (mut own, refusals) = (None, self.links.refused.len());
        for path in self.members(&accounts).await?.iter().take(MAX_ACCOUNTS) {
            own = self.follow(Some(path)).await?.filter(is_own);
            if own.is_some() {
                link.path = Some(path.clone());
            }
            // Each further account would get 401 too.
            if own.is_some() || self.links.refused.len() > refusals {
                break;
            }
        }
        self.links.account = Some(link);
        Ok(own)
    }

    /// Goes by the role's privileges, or by its name if those cannot be read and it is a standard one.
    async fn role_allows_reset(
        &mut self,
        account: &AccountDocument,
    ) -> Result<Option<bool>, Failure> {
        let role: Option<Role> = self.follow(account.links.role.target()).await?;
        let privileges = role.map(|it| [it.assigned_privileges, it.oem_privileges].concat());
        let allows_reset = |privilege: &String| spells_any(privilege, &RESET_PRIVILEGES);
        Ok(match privileges {
            Some(all) if !all.is_empty() => Some(all.iter().any(allows_reset)),
            _ if spells_any(&account.role_id, &["Administrator", "Operator"]) => Some(true),
            _ if spells_any(&account.role_id, &["ReadOnly", "NoAccess"]) => Some(false),
            _ => None,
        })
    }
}
