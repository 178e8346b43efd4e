//! The services' accounts, which the chart makes. Each service gets a kubeconfig with only its own token.

use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use base64::prelude::{BASE64_STANDARD, Engine};
use k8s_openapi::api::core::v1::{Node, Secret};
use kube::config::KubeConfigOptions;
use serde_json::{Value, json};
use tokio::time::sleep;

use crate::api::Service;
use crate::api::names::CONTROLLER;
use crate::host::collect;
use crate::host::presence::SiteApi;

/// For how many seconds Kubernetes is given to put the token into a new Secret.
const TOKEN_WAIT: u32 = 30;

/// The cluster, as whoever installs may use it.
pub struct Accounts {
    pub api: SiteApi,
    /// The URL at which the services are to reach the API.
    pub server: String,
}

impl Accounts {
    /// What does this service's work already, if anything does.
    pub(super) async fn other_publisher(&self, service: Service) -> Result<Option<&'static str>> {
        match service {
            Service::Rescue => Ok(None),
            Service::Collect => collect::other_publisher(&self.api.client).await,
        }
    }

    /// Makes a service's kubeconfig. It tries that out, before it replaces one that works, by announcing
    /// the service's Lease.
    pub(super) async fn prepare(&self, service: Service) -> Result<Vec<u8>> {
        let kubeconfig = self.kubeconfig(service).await?;
        let (server, node) = (&self.server, &self.api.node);
        let open = async {
            let options = KubeConfigOptions::default();
            let parsed = serde_json::from_value(kubeconfig.clone())?;
            let config = kube::Config::from_custom_kubeconfig(parsed, &options).await?;
            let client = self.api.client.of_site(&config)?;
            let is_known = client.all::<Node>().get(node).await?.is_some();
            let api = SiteApi {
                client,
                ..self.api.clone()
            };
            if is_known {
                api.lease(service).announce().await?;
            }
            anyhow::Ok(is_known)
        };
        match open.await {
            Ok(true) => Ok(format!("{kubeconfig:#}\n").into()),
            Ok(false) => bail!("the cluster has no Node {node}; pass this host's with --node-name"),
            Err(error) => bail!(
                "tnr-{service} could not use the API at {server}: {error}; give an address that this host reaches with --api-server, which is the chart's hosts.apiServer"
            ),
        }
    }

    async fn kubeconfig(&self, service: Service) -> Result<Value> {
        let namespace = &self.api.namespace;
        let name = format!("{CONTROLLER}-{service}-token");
        let secrets = self.api.client.namespaced::<Secret>(namespace);
        for _ in 0..TOKEN_WAIT {
            let secret = secrets.get(&name).await.map_err(|error| {
                anyhow!("cannot read Secret {namespace}/{name}: {error}; pass an administrator's --kubeconfig, or --offline")
            })?;
            let secret = secret.with_context(|| {
                format!("there is no Secret {namespace}/{name}; set the chart's hosts.enabled=true, and check --namespace")
            })?;
            let data = secret.data.unwrap_or_default();
            if let (Some(token), Some(authority)) = (data.get("token"), data.get("ca.crt")) {
                let authority = BASE64_STANDARD.encode(&authority.0);
                let cluster =
                    json!({"server": self.server, "certificate-authority-data": authority});
                return Ok(json!({
                    "apiVersion": "v1",
                    "kind": "Config",
                    "current-context": "local",
                    "contexts": [{"name": "local", "context": {"cluster": "local", "user": "local"}}],
                    "clusters": [{"name": "local", "cluster": cluster}],
                    "users": [{"name": "local", "user": {"token": String::from_utf8_lossy(&token.0)}}],
                }));
            }
            sleep(Duration::from_secs(1)).await;
        }
        bail!(
            "Secret {namespace}/{name} has no token and authority yet; see whether kube-controller-manager runs"
        )
    }

    /// Deletes the Lease of a service that has been removed, so that it is not taken for a silent one.
    pub(super) async fn forget(&self, service: Service) -> Result<()> {
        let deleted = self.api.lease(service).delete().await;
        deleted.map_err(|error| {
            anyhow!("cannot delete the Lease of tnr-{service}: {error}; run this again")
        })
    }
}
