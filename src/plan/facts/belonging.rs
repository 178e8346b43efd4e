//! Whether a remediation may mean a Node of the cluster that the controller runs in.
//!
//! Sites and their management cluster often use the same node names. So a remediation that might
//! have been meant for a site is held, rather than applied to the local Node of that name.

use super::Checker;
use crate::api::names::ALL_NAMESPACES;

/// What each namespace is for.
#[derive(Clone, Copy, Debug)]
pub struct Namespaces<'a> {
    /// The controller's.
    pub own: &'a str,
    /// Where OpenShift keeps the Machines of its own cluster.
    pub machine_api: &'a str,
    /// The values of `--fleet-namespace`.
    pub fleet: &'a [String],
}

/// What a remediation's metadata says about where it belongs.
#[derive(Clone, Debug, Default)]
pub struct Origin {
    pub namespace: String,
    pub is_owned_by_site_machine: bool,
    /// Any other trace of Cluster API, such as "the label cluster.x-k8s.io/cluster-name".
    pub sign_of_site: Option<String>,
}

/// Which cluster a remediation is about.
#[derive(Clone, Debug, PartialEq)]
pub enum Belonging {
    Local,
    /// The site of the Cluster API Machine that owns it.
    Site,
    /// It belongs to a site, but no Machine says which node it means. This is the message of its hold.
    Nowhere(String),
}

impl Namespaces<'_> {
    /// Whether a namespace reaches only sites. `*` leaves out the controller's own namespace, and
    /// the one of OpenShift's Machines, since a cluster's own remediations are made there.
    pub fn is_fleet(self, namespace: &str) -> bool {
        let is_listed = |wanted: &str| self.fleet.iter().any(|it| it == wanted);
        let is_for_local_nodes = namespace == self.own || namespace == self.machine_api;
        is_listed(namespace) || (is_listed(ALL_NAMESPACES) && !is_for_local_nodes)
    }

    /// Takes its template from a checker of the local Nodes whose remediations would all be held.
    pub fn restrict_local_checker(self, checker: &mut Checker) {
        if let Ok(template) = &checker.template
            && self.is_fleet(&template.namespace)
        {
            checker.template = Err(format!(
                "makes its remediations in {}, which is a fleet's namespace and reaches no Node of this cluster. Use a template in another namespace that is watched.",
                template.namespace
            ));
        }
    }

    pub fn belonging(self, origin: &Origin) -> Belonging {
        if origin.is_owned_by_site_machine {
            return Belonging::Site;
        }
        let namespace = &origin.namespace;
        let evidence = if self.is_fleet(namespace) {
            format!("is in {namespace}, which is a fleet's namespace")
        } else if let Some(sign) = &origin.sign_of_site {
            format!("has {sign}, so it belongs to a site")
        } else {
            return Belonging::Local;
        };
        Belonging::Nowhere(format!(
            "This remediation {evidence}, but no Cluster API Machine owns it. It never means a Node of the management cluster. Delete it, and for a site's node run: tnr remediate NODE --cluster NAMESPACE/NAME"
        ))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::ledger::NamespacedName;

    fn belonging(fleet: &[&str], origin: &Origin) -> Belonging {
        let fleet = &Vec::from_iter(fleet.iter().map(ToString::to_string));
        Namespaces {
            own: "own",
            machine_api: "machine-api",
            fleet,
        }
        .belonging(origin)
    }

    fn origin(namespace: &str) -> Origin {
        Origin {
            namespace: namespace.into(),
            ..Origin::default()
        }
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
            (&["*"], "machine-api", true),
            (&[], "sites", true),
        ] {
            let mut origin = origin(namespace);
            let found = belonging(fleet, &origin);
            assert_eq!(found == Belonging::Local, is_local, "{fleet:?} {namespace}");
            assert_ne!(found, Belonging::Site);
            origin.is_owned_by_site_machine = true;
            assert_eq!(belonging(fleet, &origin), Belonging::Site);
        }
    }

    #[test]
    fn a_local_checker_is_broken_by_a_template_in_a_fleets_namespace() {
        let namespaces = Namespaces {
            own: "own",
            machine_api: "machine-api",
            fleet: &["sites".into()],
        };
        for (namespace, is_usable) in [("own", true), ("sites", false)] {
            let template = NamespacedName::new(namespace, "power-cycle");
            let mut checker = Checker::new("It".into(), Ok(template));
            namespaces.restrict_local_checker(&mut checker);
            assert_eq!(checker.template.is_ok(), is_usable);
        }
    }

    #[test]
    fn a_sign_of_a_site_counts_whatever_the_flags() {
        for namespace in ["own", "machine-api", "sites"] {
            let origin = Origin {
                sign_of_site: Some("the label".into()),
                ..origin(namespace)
            };
            let found = belonging(&[], &origin);
            assert!(matches!(found, Belonging::Nowhere(why) if why.contains("has the label")));
        }
    }
}
