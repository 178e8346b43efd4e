//! Reaching a remote site through the kubeconfig in a Secret.

use aws_lc_rs::digest::{SHA256, digest};
use k8s_openapi::api::core::v1::Secret;
use kube::config::Kubeconfig;
use parking_lot::Mutex;

use crate::api::NamespacedName;
use crate::kubernetes::{self, KubeClient};

/// The latest client of one site, with the SHA-256 digest of the kubeconfig that it was made from.
pub type KnownClient = Mutex<Option<(Vec<u8>, KubeClient)>>;

/// The keys under which Cluster API and Hive keep a kubeconfig.
const KEYS: [&str; 2] = ["value", "kubeconfig"];

/// A client of the site's own API server. The kubeconfig is read each time, so that a rotated one
/// is picked up. While it stays the same the known client is used, which spares a TLS handshake.
pub async fn connect(
    management: &KubeClient,
    secret: &NamespacedName,
    known: &KnownClient,
) -> Result<KubeClient, String> {
    let NamespacedName { namespace, name } = secret;
    let problem =
        |why: &str| format!("Cannot reach the site through Secret {namespace}/{name}: {why}.");
    let secret = management.namespaced::<Secret>(namespace).get(name).await;
    let secret = secret.map_err(|error| problem(&error.to_string()))?;
    let secret = secret.ok_or_else(|| problem("it does not exist"))?;
    let mut data = secret.data.unwrap_or_default();
    let value = KEYS
        .iter()
        .filter_map(|key| data.remove(*key))
        .find(|it| !it.0.is_empty());
    let value = value
        .ok_or_else(|| problem("it has no kubeconfig under the key `kubeconfig` or `value`"))?;
    let version = digest(&SHA256, &value.0).as_ref().to_vec();
    if let Some((known_version, client)) = &*known.lock()
        && *known_version == version
    {
        return Ok(client.clone());
    }
    let kubeconfig = self_contained(&value.0).map_err(problem)?;
    // The libraries' own messages may quote the kubeconfig, so they are not passed on.
    let config = kubernetes::config_of(kubeconfig, None).await;
    let config = config.map_err(|_| {
        problem("its current context, server or certificate authority is missing or invalid")
    })?;
    let client = management.of_site(&config);
    let client = client.map_err(|_| problem("its certificates, key or token are invalid"))?;
    *known.lock() = Some((version, client.clone()));
    Ok(client)
}

/// Parses a kubeconfig that needs nothing but itself. Whoever can write the Secret must not get to
/// run a program here, or to have our files sent away.
fn self_contained(text: &[u8]) -> Result<Kubeconfig, &'static str> {
    const FILE_PATH: &str = "it has a file path, which tnr refuses to read; embed the data instead";
    let text = std::str::from_utf8(text).ok();
    let kubeconfig = text.and_then(|text| Kubeconfig::from_yaml(text).ok());
    let kubeconfig = kubeconfig.ok_or("it is not a kubeconfig")?;
    for user in kubeconfig.auth_infos.iter().flat_map(|it| &it.auth_info) {
        if user.exec.is_some() {
            return Err(
                "it has an exec plugin, which tnr refuses to run; embed a token or a client certificate",
            );
        }
        if user.auth_provider.is_some() {
            return Err(
                "it has an auth provider, which tnr refuses to use; embed a token or a client certificate",
            );
        }
        let files = [&user.token_file, &user.client_certificate, &user.client_key];
        if files.iter().any(|file| file.is_some()) {
            return Err(FILE_PATH);
        }
    }
    for cluster in kubeconfig.clusters.iter().flat_map(|it| &it.cluster) {
        if cluster.certificate_authority.is_some() {
            return Err(FILE_PATH);
        }
        if cluster.proxy_url.as_ref().is_some_and(|it| !it.is_empty()) {
            return Err("it has a proxy-url, and tnr connects only directly");
        }
    }
    Ok(kubeconfig)
}
