//! Asks etcd for its voting members, through the JSON gateway on its client port.

use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use http_body_util::{BodyExt, Limited};
use reqwest::{Client, redirect};
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{CertificateError, ClientConfig, RootCertStore};
use serde::Deserialize;
use serde_json::Value;
use tokio::time::timeout;
use tower::BoxError;
use url::{Host, Url};

use crate::host::file::read_bounded;
use crate::kubernetes::root_cause;
use crate::text::{Message, Name};

/// For both calls together. This is shorter than etcd's own limit of 7 s on a read without quorum.
const DEADLINE: Duration = Duration::from_secs(5);
/// This is shorter again, so that a port which never answers is not taken for a lack of quorum.
const CONNECT_DEADLINE: Duration = Duration::from_secs(4);
const NO_QUORUM: &str =
    "did not confirm its quorum in time; wait for the other member to return or be fenced";
const LOOKUP_DEADLINE: Duration = Duration::from_secs(2);
const MAX_BODY: usize = 64 << 10;
const MAX_MEMBERS: usize = 16;
const URL_ADVICE: &str = "set --etcd-endpoint to etcd's client URL, such as https://127.0.0.1:2379";

/// Where etcd is, and how to authenticate. Nothing is checked or read until it is used, so that a
/// mistake here stops nothing else, and a renewed certificate is picked up.
#[derive(Clone, Debug)]
pub struct EtcdEndpoint {
    pub url: String,
    pub ca: Option<PathBuf>,
    pub cert_and_key: Option<(PathBuf, PathBuf)>,
}

/// Whether an endpoint speaks TLS.
pub fn needs_certificates(url: &str) -> bool {
    Url::parse(url).is_ok_and(|it| it.scheme() == "https")
}

/// A voting member of etcd.
#[derive(Debug, PartialEq, Eq)]
pub struct Voter {
    pub id: u64,
    pub name: Name,
    /// The host names in its peer URLs.
    pub host_names: Vec<String>,
    /// The IP addresses in its peer URLs, followed by those that the host names resolve to.
    pub addresses: Vec<IpAddr>,
}

/// A member as the gateway writes it: the ID in decimal, and nothing that is false or empty.
#[derive(Deserialize)]
struct Member {
    #[serde(rename = "ID")]
    id: String,
    #[serde(default)]
    name: String,
    #[serde(default, rename = "peerURLs")]
    peer_urls: Vec<String>,
    #[serde(default, rename = "isLearner")]
    is_learner: bool,
}

impl EtcdEndpoint {
    /// Lists the voters. The list is no older than this call, and there is none without quorum.
    pub(super) async fn voters(&self) -> Result<Vec<Voter>> {
        let url = self.parse_url()?;
        let endpoint = self.clone();
        let tls = tokio::task::spawn_blocking(move || endpoint.tls_config());
        let tls = timeout(DEADLINE, tls).await.ok();
        let tls =
            tls.context("the files for etcd cannot be read in time; give regular files")???;
        let origin = url.origin().ascii_serialization();
        let reply = timeout(DEADLINE, list_members(&url, tls)).await;
        let reply = reply.unwrap_or_else(|_| bail!(NO_QUORUM));
        let voters = reply.and_then(parse_voters);
        let mut voters = voters.map_err(|error| anyhow!("etcd at {origin} {error}"))?;
        futures::future::join_all(voters.iter_mut().map(resolve)).await;
        Ok(voters)
    }

    /// Parses the URL. No error quotes it, since it may hold a password.
    fn parse_url(&self) -> Result<Url> {
        let is_origin = |url: &Url| {
            ["http", "https"].contains(&url.scheme())
                && url.as_str() == format!("{}/", url.origin().ascii_serialization())
        };
        let url = Url::parse(&self.url).ok().filter(is_origin);
        let url = url.with_context(|| {
            format!("etcd's URL must be one scheme, host and port, and nothing else; {URL_ADVICE}")
        })?;
        ensure!(
            url.scheme() == "https" || (self.ca.is_none() && self.cert_and_key.is_none()),
            "certificates are of no use over plain HTTP; write https:// in --etcd-endpoint"
        );
        Ok(url)
    }

    fn tls_config(&self) -> Result<ClientConfig> {
        let mut roots = RootCertStore::empty();
        if let Some(path) = &self.ca {
            roots.add_parsable_certificates(certificates("--etcd-ca", path)?);
        }
        let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
        let builder = ClientConfig::builder_with_provider(provider)
            .with_safe_default_protocol_versions()?
            .with_root_certificates(roots);
        let Some((cert_path, key_path)) = &self.cert_and_key else {
            return Ok(builder.with_no_client_auth());
        };
        let chain = certificates("--etcd-cert", cert_path)?;
        let (cert_name, key_name) = (cert_path.display(), key_path.display());
        // The parser's own message can quote the key.
        let key = PrivateKeyDer::from_pem_slice(&read("--etcd-key", key_path)?).ok();
        let key = key.with_context(|| {
            format!("--etcd-key {key_name} holds no private key; give it as unencrypted PEM")
        })?;
        builder
            .with_client_auth_cert(chain, key)
            .map_err(|error| match error {
                rustls::Error::InconsistentKeys(_) => anyhow!(
                    "--etcd-key {key_name} is not the key of --etcd-cert {cert_name}; \
                     give a pair that belongs together"
                ),
                other => anyhow!(
                    "cannot use --etcd-cert {cert_name} with its key: {other}; \
                     issue an X.509 v3 certificate for an RSA or ECDSA key"
                ),
            })
    }
}

fn read(flag: &str, path: &Path) -> Result<Vec<u8>> {
    read_bounded(path).map_err(|error| {
        let path = path.display();
        anyhow!("cannot read {flag} {path}: {error}; name a file that this user may read")
    })
}

fn certificates(flag: &str, path: &Path) -> Result<Vec<CertificateDer<'static>>> {
    let found: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(&read(flag, path)?).collect();
    let found = found.unwrap_or_default();
    ensure!(
        !found.is_empty(),
        "{flag} {} holds no certificate; give it as PEM",
        path.display()
    );
    Ok(found)
}

/// Returns the reply to `member/list`. An error completes "etcd at URL ...".
///
/// etcd serves that list from its own memory, even without quorum. So a linearizable read goes first:
/// it needs quorum, and returns only once this member has applied every earlier change of membership.
/// One member must answer both, which a load balancer might not see to.
async fn list_members(url: &Url, tls: ClientConfig) -> Result<Value> {
    let builder = Client::builder().tls_backend_preconfigured(tls).no_proxy();
    let builder = builder.redirect(redirect::Policy::none());
    let client = builder.connect_timeout(CONNECT_DEADLINE).build()?;
    let any_key = r#"{"key": "AA==", "count_only": true}"#;
    let read = call(&client, url.join("v3/kv/range")?, any_key).await?;
    let list = call(&client, url.join("v3/cluster/member/list")?, "{}").await?;
    ensure!(
        read["header"]["member_id"] == list["header"]["member_id"],
        "answered as two different members; {URL_ADVICE}"
    );
    Ok(list)
}

async fn call(client: &Client, url: Url, body: &'static str) -> Result<Value> {
    let response = client.post(url).body(body).send().await.map_err(explain)?;
    let status = response.status();
    let body = Limited::new(reqwest::Body::from(response), MAX_BODY).collect();
    let body = body.await.map_err(explain)?.to_bytes();
    let reply: Value = serde_json::from_slice(&body).unwrap_or_default();
    if status.is_success() && reply["header"].is_object() {
        return Ok(reply);
    }
    let Some(message) = reply["message"].as_str().map(Message::new) else {
        bail!(
            "answered {status}, and not as etcd's JSON gateway does; {URL_ADVICE}, and run etcd \
             with --enable-grpc-gateway and without user authentication"
        );
    };
    if message.contains("learner") {
        bail!("is a learner, and cannot tell; until it is promoted, the other node publishes them");
    }
    if message.contains("leader") || message.contains("timed out") {
        bail!("has no quorum ({message}); wait for the other member to return or be fenced");
    }
    bail!(
        "answered {status} ({message}); its JSON gateway needs user authentication off, \
         and a server certificate that is valid for clients too"
    )
}

/// Says why a connection failed, and what to do. Completes "etcd at URL ...".
fn explain(error: impl Into<BoxError>) -> anyhow::Error {
    use rustls::Error::{AlertReceived, InvalidCertificate, InvalidMessage};
    let error = error.into();
    let cause = root_cause(&*error);
    match cause.downcast_ref() {
        Some(InvalidCertificate(why)) => anyhow!("shows a certificate that {}", rejection(why)),
        Some(AlertReceived(alert)) => anyhow!(
            "refused the client certificate ({alert:?}); give --etcd-cert and --etcd-key, \
             unexpired and signed by the authority in etcd's --trusted-ca-file"
        ),
        Some(InvalidMessage(_)) => anyhow!("does not speak TLS; {URL_ADVICE}"),
        _ => anyhow!("gave no answer ({cause}); check that it runs, or {URL_ADVICE}"),
    }
}

/// Completes "shows a certificate that ...", and leaves out any time, so that the log does not
/// repeat the line in every round.
fn rejection(why: &CertificateError) -> &'static str {
    use CertificateError::*;
    match why {
        Expired | ExpiredContext { .. } | NotValidYet | NotValidYetContext { .. } => {
            "is not valid now; renew it, or correct the clock"
        }
        NotValidForName | NotValidForNameContext { .. } => {
            "does not name this host; use one of its names in --etcd-endpoint"
        }
        _ => "is not trusted; set --etcd-ca to the authority that signed it",
    }
}

/// Picks the voters from a reply to `member/list`. A member without a name has never started.
fn parse_voters(mut reply: Value) -> Result<Vec<Voter>> {
    let unusable = || format!("gave no usable list of members; {URL_ADVICE}");
    let members = serde_json::from_value::<Vec<Member>>(reply["members"].take()).ok();
    let members = members.with_context(unusable)?;
    ensure!((1..=MAX_MEMBERS).contains(&members.len()), unusable());
    let mut voters = Vec::new();
    for member in members {
        if member.is_learner || member.name.is_empty() {
            continue;
        }
        let mut voter = Voter {
            id: member.id.parse().ok().with_context(unusable)?,
            name: member.name.into(),
            host_names: Vec::new(),
            addresses: Vec::new(),
        };
        let urls = member.peer_urls.iter().take(8);
        for url in urls.filter_map(|url| Url::parse(url).ok()) {
            match url.host() {
                Some(Host::Ipv4(address)) => voter.addresses.push(address.into()),
                Some(Host::Ipv6(address)) => voter.addresses.push(address.to_canonical()),
                Some(Host::Domain(name)) => voter.host_names.push(Name::new(name).into()),
                None => {}
            }
        }
        voters.push(voter);
    }
    Ok(voters)
}

/// Adds the addresses of a voter's host names. If the lookup fails, the voter can still be matched
/// with a node by its name.
async fn resolve(voter: &mut Voter) {
    for name in &voter.host_names {
        let lookup = tokio::net::lookup_host((name.as_str(), 0));
        if let Ok(Ok(found)) = timeout(LOOKUP_DEADLINE, lookup).await {
            voter.addresses.extend(found.map(|socket| socket.ip()));
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn learners_and_unstarted_members_are_no_voters() {
        let urls = ["https://[2001:DB8::1]:2380", "https://A.example:2380"];
        let reply = json!({"members": [
            {"ID": "18446744073709551615", "name": "a", "peerURLs": urls},
            {"ID": "2", "name": "b", "peerURLs": ["https://192.0.2.2:2380"], "isLearner": true},
            {"ID": "3", "peerURLs": ["https://192.0.2.3:2380"]},
        ]});
        let expected = Voter {
            id: u64::MAX,
            name: "a".into(),
            host_names: vec!["a.example".into()],
            addresses: vec!["2001:db8::1".parse().unwrap()],
        };
        assert_eq!(parse_voters(reply).unwrap(), [expected]);
    }

    #[tokio::test]
    async fn a_list_counts_only_from_the_member_that_confirmed_the_quorum() {
        for (lister, is_believed) in [("1", true), ("2", false)] {
            let members = json!([{"ID": "1", "name": "node-a"}]);
            let read = json!({"header": {"member_id": "1"}}).to_string();
            let list = json!({"header": {"member_id": lister}, "members": members}).to_string();
            let routes = axum::Router::new()
                .route("/v3/kv/range", axum::routing::post(read))
                .route("/v3/cluster/member/list", axum::routing::post(list));
            let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
            let url = format!("http://{}", listener.local_addr().unwrap());
            tokio::spawn(axum::serve(listener, routes).into_future());

            let endpoint = EtcdEndpoint {
                url,
                ca: None,
                cert_and_key: None,
            };
            match endpoint.voters().await {
                Ok(voters) => assert!(is_believed && voters.len() == 1),
                Err(error) => {
                    let is_explained = error.to_string().contains("two different members");
                    assert!(!is_believed && is_explained, "{error}");
                }
            }
        }
    }

    #[test]
    fn a_garbled_list_is_refused() {
        for members in [json!(null), json!([]), json!([{"ID": "ff", "name": "a"}])] {
            assert!(parse_voters(json!({"members": members})).is_err());
        }
    }
}
