//! The names under which OpenShift keeps its fencing Secrets.

use std::collections::BTreeSet;

use aws_lc_rs::digest::{SHA256, digest};
use k8s_openapi::api::authorization::v1::{ResourceRule, SelfSubjectRulesReview};
use k8s_openapi::api::core::v1::{Node, Secret};
use kube::ResourceExt;
use kube::api::ListParams;

use crate::kubernetes::KubeClient;
use crate::pacemaker;
use crate::plan::ledger::secret_search::likely_macs;
use crate::platform::openshift;

const PREFIX: &str = "fencing-credentials-";
/// Several times as many interfaces as a node can have pods.
const MAX_MAC_ADDRESSES: usize = 4096;

pub fn after_name(node: &Node) -> String {
    format!("{PREFIX}{}", node.name_any())
}

/// The name after each of the Node's MAC addresses.
pub fn after_macs(node: &Node) -> Vec<String> {
    macs(node).into_iter().map(after_mac).collect()
}

/// The same for a few of them, whose number does not grow with the Node's pods.
pub fn after_likely_macs(node: &Node) -> Vec<String> {
    let likely = likely_macs(&macs(node));
    likely.into_iter().map(after_mac).collect()
}

/// The fencing Secrets in OpenShift's namespace that we may read, or `None` if that cannot be told.
/// The chart grants them by name and gives no right to list, so the API server is asked for our rights.
pub async fn readable(client: &KubeClient) -> Option<BTreeSet<String>> {
    let mut review = SelfSubjectRulesReview::default();
    review.spec.namespace = Some(pacemaker::NAMESPACE.into());
    let rights = client.all().create(&review).await.ok()?.status?;
    let mut names = BTreeSet::new();
    for rule in rights.resource_rules.into_iter().filter(lets_get_secrets) {
        match rule.resource_names.filter(|names| !names.is_empty()) {
            Some(granted) => names.extend(granted),
            None => {
                let secrets = client.namespaced::<Secret>(pacemaker::NAMESPACE);
                let listed = secrets.list_map(ListParams::default(), |it| it.metadata.name);
                names = listed.await.ok()?.into_iter().collect();
                break;
            }
        }
    }
    names.retain(|name| name.starts_with(PREFIX));
    // An authorizer that cannot list its rules may be the one that grants the Secrets.
    (!names.is_empty() || !rights.incomplete).then_some(names)
}

fn lets_get_secrets(rule: &ResourceRule) -> bool {
    let has = |list: &[String], wanted: &str| list.iter().any(|it| it == wanted || it == "*");
    has(&rule.verbs, "get")
        && has(rule.api_groups.as_deref().unwrap_or_default(), "")
        && has(rule.resources.as_deref().unwrap_or_default(), "secrets")
}

fn macs(node: &Node) -> Vec<&str> {
    let macs = openshift::mac_addresses(node);
    macs.take(MAX_MAC_ADDRESSES).collect()
}

/// The name that OpenShift's installer makes of a MAC address.
fn after_mac(mac: &str) -> String {
    let digits: String = mac.chars().filter(char::is_ascii_hexdigit).collect();
    let hash = digest(&SHA256, digits.to_ascii_lowercase().as_bytes());
    format!("{PREFIX}{}", hex::encode(hash))
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_mac_hash_is_openshifts_however_the_address_is_written() {
        for mac in ["aa:bb:cc:dd:ee:ff", " AA-BB-CC-DD-EE-FF", "aabb.ccdd.eeff"] {
            assert_eq!(
                super::after_mac(mac),
                "fencing-credentials-c1799564f2eefcaf63dd2e5cc08573e63856222a232dab2d91a17b232830d430"
            );
        }
    }
}
