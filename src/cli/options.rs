//! The flags that several commands have.

use crate::api::SiteId;

// A doc comment here would become the help text.
#[derive(clap::Args)]
pub struct SiteOption {
    /// This Cluster API Cluster instead of the cluster itself. Its namespace defaults to -n
    #[arg(long, value_name = "[NAMESPACE/]NAME")]
    cluster: Option<String>,
}

impl SiteOption {
    /// The chosen site, given the controller's namespace.
    pub fn site(&self, own_namespace: &str) -> SiteId {
        let Some(cluster) = self.cluster.as_deref().map(str::trim) else {
            return SiteId::local(own_namespace);
        };
        let (namespace, name) = cluster.split_once('/').unwrap_or((own_namespace, cluster));
        SiteId::remote(namespace, name)
    }
}

/// The values of `-o`.
#[derive(Clone, Copy, clap::ValueEnum)]
pub enum Output {
    Table,
    Json,
}
