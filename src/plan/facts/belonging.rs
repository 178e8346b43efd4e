//! Whether a remediation may mean a Node of the cluster that the controller runs in.
//!
//! Sites and their management cluster often use the same node names. So a remediation that might
//! have been meant for a site is held, rather than applied to the local Node of that name.

use super::Checker;
use crate::api::names::{ALL_NAMESPACES, MACHINE_API_NAMESPACE};

/// What each namespace is for.
#[derive(Clone, Debug, Default)]
pub struct Namespaces {
    /// The controller's.
    pub own: String,
    /// The values of `--fleet-namespace`.
    pub fleet: Vec<String>,
}

impl Namespaces {
    pub fn new(own: &str, fleet: &[String]) -> Self {
        let (own, fleet) = (own.into(), fleet.into());
        Self { own, fleet }
    }
    /// Whether a namespace reaches only sites. `*` leaves out the controller's own namespace, and
    /// the one of OpenShift's Machines, since a cluster's own remediations are made there.
    pub fn is_fleet(&self, namespace: &str) -> bool {
        let is_listed = |wanted: &str| self.fleet.iter().any(|it| it == wanted);
        let is_for_local_nodes = namespace == self.own || namespace == MACHINE_API_NAMESPACE;
        is_listed(namespace) || (is_listed(ALL_NAMESPACES) && !is_for_local_nodes)
    }

    /// Takes its template from a checker of the local Nodes whose remediations would all be held.
    pub fn restrict_local_checker(&self, checker: &mut Checker) {
        if let Ok(template) = &checker.template
            && self.is_fleet(&template.namespace)
        {
            checker.template = Err(format!(
                "makes its remediations in {}, which is a fleet's namespace and reaches no Node of this cluster. Use a template in another namespace that is watched.",
                template.namespace
            ));
        }
    }

    /// Fails, with the message of its hold, if a remediation that no Cluster API Machine owns may have been
    /// meant for a site. `sign_of_site` is any other trace of Cluster API on it, such as a label.
    pub fn check_local(&self, namespace: &str, sign_of_site: Option<String>) -> Result<(), String> {
        let evidence = if self.is_fleet(namespace) {
            format!("is in {namespace}, which is a fleet's namespace")
        } else if let Some(sign) = sign_of_site {
            format!("has {sign}, so it belongs to a site")
        } else {
            return Ok(());
        };
        Err(format!(
            "This remediation {evidence}, but no Cluster API Machine owns it. It never means a Node of the management cluster. Delete it, and for a site's node run: tnr remediate NODE --cluster NAMESPACE/NAME"
        ))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::NamespacedName;

    fn namespaces(fleet: &[&str]) -> Namespaces {
        Namespaces::new(
            "own",
            &Vec::from_iter(fleet.iter().map(ToString::to_string)),
        )
    }

    #[test]
    fn a_fleets_namespace_reaches_no_local_node() {
        for (fleet, namespace, is_local) in [
            (&["sites"][..], "sites", false),
            (&["sites"], "other", true),
            (&["sites"], "own", true),
            (&["sites", "own"], "own", false),
            (&["*"], "sites", false),
            (&["*"], "own", true),
            (&["*"], MACHINE_API_NAMESPACE, true),
            (&[], "sites", true),
        ] {
            let found = namespaces(fleet).check_local(namespace, None);
            assert_eq!(found.is_ok(), is_local, "{fleet:?} {namespace}");
        }
    }

    #[test]
    fn a_local_checker_is_broken_by_a_template_in_a_fleets_namespace() {
        let namespaces = namespaces(&["sites"]);
        for (namespace, is_usable) in [("own", true), ("sites", false)] {
            let template = NamespacedName::new(namespace, "power-cycle");
            let mut checker = Checker::new("It".into(), Ok(template));
            namespaces.restrict_local_checker(&mut checker);
            assert_eq!(checker.template.is_ok(), is_usable);
        }
    }

    #[test]
    fn a_sign_of_a_site_counts_whatever_the_flags() {
        for namespace in ["own", MACHINE_API_NAMESPACE, "sites"] {
            let found = namespaces(&[]).check_local(namespace, Some("the label".into()));
            assert!(found.unwrap_err().contains("has the label"));
        }
    }
}
