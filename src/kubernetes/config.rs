//! From a kubeconfig to the settings of one client.

use kube::config::{KubeConfigOptions, Kubeconfig, KubeconfigError};
use secrecy::ExposeSecret;

/// The settings of a context, or of the current one.
///
/// Only the kubeconfig's own `proxy-url` counts. kube would also take `HTTPS_PROXY`, but a site sets that
/// for the way out, and it does not lead to the site's own API server.
pub async fn config_of(
    kubeconfig: Kubeconfig,
    context: Option<String>,
) -> Result<kube::Config, KubeconfigError> {
    let name = context.as_ref().or(kubeconfig.current_context.as_ref());
    let has_proxy = name.is_some_and(|name| proxy_url(&kubeconfig, name).is_some());
    let options = KubeConfigOptions {
        context,
        ..KubeConfigOptions::default()
    };
    let mut config = kube::Config::from_custom_kubeconfig(kubeconfig, &options).await?;
    if !has_proxy {
        config.proxy_url = None;
    }
    // A token that was pasted into a YAML block ends in a line break.
    if let Some(token) = &mut config.auth_info.token {
        *token = token.expose_secret().trim().into();
    }
    Ok(config)
}

fn proxy_url<'a>(kubeconfig: &'a Kubeconfig, context: &str) -> Option<&'a String> {
    let context = kubeconfig.contexts.iter().find(|it| it.name == context)?;
    let name = &context.context.as_ref()?.cluster;
    let cluster = kubeconfig.clusters.iter().find(|it| it.name == *name)?;
    let url = cluster.cluster.as_ref()?.proxy_url.as_ref();
    url.filter(|it| !it.is_empty())
}
