//! Cleans the names that come from Pacemaker.

use crate::text::Name;

/// The name of the Node that belongs to a Pacemaker node or an etcd member. Pacemaker keeps the
/// letter case of a host's name, but the kubelet registers it in lower case.
pub fn kubernetes_name(name: &str) -> String {
    clean(name).to_ascii_lowercase()
}

/// Cleans and shortens a name or an ID from outside.
pub(super) fn clean(name: &str) -> String {
    Name::new(name).into()
}
