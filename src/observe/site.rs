//! A cluster whose nodes we remediate: our own, or one that Cluster API manages.

use std::collections::HashMap;
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

use jiff::Timestamp;
use k8s_openapi::api::core::v1::Secret;
use kube::config::{KubeConfigOptions, Kubeconfig};
use serde::{Deserialize, Serialize};

use crate::api::ledger::ObjectRef;
use crate::api::names::LOCAL_LEDGER;
use crate::kubernetes::{Kube, ServedKinds, resources};
use crate::sync::Locked;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub struct SiteId {
    /// For a remote site, also the Cluster's namespace and name.
    pub ledger: ObjectRef,
    pub remote: bool,
}

impl SiteId {
    pub fn local(namespace: &str) -> Self {
        Self {
            ledger: ObjectRef::new(namespace, LOCAL_LEDGER),
            remote: false,
        }
    }

    pub fn remote(namespace: &str, cluster: &str) -> Self {
        Self {
            ledger: ObjectRef::new(namespace, cluster),
            remote: true,
        }
    }
}

/// The sites that something is working on. One is forgotten with its last user.
#[derive(Default)]
pub struct Sites {
    in_use: Mutex<HashMap<SiteId, Weak<Site>>>,
    home_read_time: Arc<Mutex<Duration>>,
}

impl Sites {
    /// How long the management cluster has lately taken to hand out a kubeconfig.
    pub fn home_read_time(&self) -> Duration {
        *self.home_read_time.locked()
    }

    pub fn get(&self, id: &SiteId) -> Arc<Site> {
        let mut sites = self.in_use.locked();
        if let Some(site) = sites.get(id).and_then(Weak::upgrade) {
            return site;
        }
        if sites.len() == sites.capacity() {
            sites.retain(|_, site| site.strong_count() > 0);
        }
        let site = Arc::new(Site {
            id: id.clone(),
            served: Arc::default(),
            samples: Mutex::default(),
            home_read_time: self.home_read_time.clone(),
        });
        sites.insert(id.clone(), Arc::downgrade(&site));
        site
    }
}

pub struct Site {
    pub id: SiteId,
    served: Arc<ServedKinds>,
    samples: Mutex<Option<LatestSample>>,
    home_read_time: Arc<Mutex<Duration>>,
}

#[derive(Clone, Copy)]
struct LatestSample {
    sampled_at: Timestamp,
    /// When the latest read that returned it began.
    read_at: Instant,
    appeared_after: Option<Instant>,
}

impl Site {
    /// A remote site gets a new client each time. So a rotated kubeconfig is picked up, and a
    /// thousand waiting sites hold no connection.
    pub async fn connect(&self, home: &Kube) -> Result<Kube, String> {
        if !self.id.remote {
            return Ok(home.clone());
        }
        let ObjectRef {
            namespace,
            name: cluster,
        } = &self.id.ledger;
        let name = format!("{cluster}-kubeconfig");
        let problem =
            |why: &str| format!("Cannot reach the site through Secret {namespace}/{name}: {why}.");
        let began = Instant::now();
        let secret = home
            .get::<Secret>(&resources::SECRETS, namespace, &name)
            .await;
        self.note_home_read(began.elapsed());
        let data = secret
            .map_err(|error| problem(&error.to_string()))?
            .ok_or_else(|| problem("it does not exist"))?
            .data
            .unwrap_or_default();
        let kubeconfig = self_contained(
            &data
                .get("value")
                .ok_or_else(|| problem("it has no key `value`"))?
                .0,
        )
        .map_err(problem)?;
        // The libraries' own messages may quote the kubeconfig, so they are not passed on.
        let config =
            kube::Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default()).await;
        let config = config.map_err(|_| {
            problem("its current context, server or certificate authority is missing or invalid")
        })?;
        Kube::new(&config, self.served.clone())
            .map_err(|_| problem("its certificates, key or token are invalid"))
    }

    fn note_home_read(&self, took: Duration) {
        let mut average = self.home_read_time.locked();
        *average = (*average * 3 + took) / 4;
    }

    pub(super) fn sample_was_read(&self, sampled_at: Timestamp, read_at: Instant) {
        let mut latest = self.samples.locked();
        let appeared_after = match *latest {
            // A slow reply to an earlier read.
            Some(latest) if read_at < latest.read_at && sampled_at <= latest.sampled_at => return,
            Some(latest) if sampled_at == latest.sampled_at => latest.appeared_after,
            Some(latest) if sampled_at > latest.sampled_at => Some(latest.read_at),
            _ => None,
        };
        *latest = Some(LatestSample {
            sampled_at,
            read_at,
            appeared_after,
        });
    }

    pub(super) fn sample_appeared_within(&self, sampled_at: Timestamp) -> Option<Duration> {
        let latest = self
            .samples
            .locked()
            .filter(|latest| latest.sampled_at == sampled_at)?;
        Some(latest.appeared_after?.elapsed())
    }
}

/// Whoever can write this Secret must not get to run a program here, or to have our files sent away.
fn self_contained(text: &[u8]) -> Result<Kubeconfig, &'static str> {
    let kubeconfig = std::str::from_utf8(text)
        .ok()
        .and_then(|text| Kubeconfig::from_yaml(text).ok())
        .ok_or("it is not a kubeconfig")?;
    let users = || {
        kubeconfig
            .auth_infos
            .iter()
            .filter_map(|named| named.auth_info.as_ref())
    };
    let clusters = || {
        kubeconfig
            .clusters
            .iter()
            .filter_map(|named| named.cluster.as_ref())
    };
    if users().any(|user| user.exec.is_some()) {
        Err(
            "it has an exec plugin, which tnr refuses to run; embed a token or a client certificate",
        )
    } else if users().any(|user| user.auth_provider.is_some()) {
        Err(
            "it has an auth provider, which tnr refuses to use; embed a token or a client certificate",
        )
    } else if users().any(|user| {
        user.token_file.is_some() || user.client_certificate.is_some() || user.client_key.is_some()
    }) || clusters().any(|cluster| cluster.certificate_authority.is_some())
    {
        Err("it has a file path, which tnr refuses to read; embed the data instead")
    } else if clusters().any(|cluster| {
        cluster
            .proxy_url
            .as_ref()
            .is_some_and(|url| !url.is_empty())
    }) {
        Err("it has a proxy-url, and tnr connects only directly")
    } else {
        Ok(kubeconfig)
    }
}
