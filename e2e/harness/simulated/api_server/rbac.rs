//! Who a request is from, and whether the roles and bindings allow it.

use std::collections::BTreeMap;

use k8s_openapi::api::rbac::v1::PolicyRule;
use serde_json::{Value, json};

use super::answer::Refusal;
use super::kinds::qualified;
use super::request::{Target, Verb};
use super::store::Store;
use crate::harness::json::{items, merged, text};

pub const GROUP: &str = "rbac.authorization.k8s.io";
/// The token of the user who has every right.
pub const ADMIN_TOKEN: &str = "token-of-the-administrator";
const ADMIN: &str = "admin";
const ACCOUNT_TOKEN: &str = "token-of-account.";

/// The token of a ServiceAccount.
pub fn token_of(namespace: &str, account: &str) -> String {
    format!("{ACCOUNT_TOKEN}{namespace}.{account}")
}

/// The name of the user whose token this is.
pub fn authenticate(token: &str) -> Result<String, Refusal> {
    match token.strip_prefix(ACCOUNT_TOKEN) {
        Some(account) => Ok(format!(
            "system:serviceaccount:{}",
            account.replacen('.', ":", 1)
        )),
        None if token == ADMIN_TOKEN => Ok(ADMIN.into()),
        None => Err(Refusal::new(401, "Unauthorized", "", "Unauthorized")),
    }
}

/// A rule that is bound to a user, in one namespace or, if that is empty, everywhere.
struct Grant {
    namespace: String,
    rule: PolicyRule,
}

/// Each user's grants. They are worked out anew after any change to a role or a binding.
#[derive(Default)]
pub struct Rbac(BTreeMap<String, Vec<Grant>>);

impl Rbac {
    pub fn authorize(
        &mut self,
        store: &Store,
        user: &str,
        verb: Verb,
        target: &Target,
    ) -> Result<(), Refusal> {
        let Target { group, name, .. } = target;
        let verb = format!("{verb:?}").to_lowercase();
        let resource = match target.subresource.as_str() {
            "" => target.plural.clone(),
            subresource => format!("{}/{subresource}", target.plural),
        };
        let has = |list: &[String], wanted: &str| list.iter().any(|it| it == wanted || it == "*");
        let allows = |rule: &PolicyRule| {
            let names = rule.resource_names.as_deref().unwrap_or_default();
            has(&rule.verbs, &verb)
                && has(rule.api_groups.as_deref().unwrap_or_default(), group)
                && has(rule.resources.as_deref().unwrap_or_default(), &resource)
                && (names.is_empty() || names.contains(name))
        };
        if self.rules(store, user, &target.namespace).any(allows) {
            return Ok(());
        }
        let mut subject = qualified(&target.plural, group);
        if !name.is_empty() {
            subject += &format!(" {name:?}");
        }
        let scope = match target.namespace.as_str() {
            "" => "at the cluster scope".into(),
            namespace => format!("in the namespace {namespace:?}"),
        };
        let message = format!(
            "{subject} is forbidden: User {user:?} cannot {verb} resource {resource:?} in API group {group:?} {scope}"
        );
        Err(Refusal::new(403, "Forbidden", name, message))
    }

    /// The answer to a user's question about themselves, if the request is one.
    pub fn review(
        &mut self,
        store: &Store,
        user: &str,
        target: &Target,
        review: &Value,
    ) -> Option<Value> {
        let status = match target.plural.as_str() {
            "selfsubjectreviews" => json!({"userInfo": {"username": user}}),
            "selfsubjectrulesreviews" => {
                let rules = self.rules(store, user, text(&review["spec"]["namespace"]));
                let rules = Vec::from_iter(rules.filter(|it| it.resources.is_some()));
                json!({"resourceRules": rules, "nonResourceRules": [], "incomplete": false})
            }
            _ => return None,
        };
        Some(merged(review.clone(), &json!({"status": status})))
    }

    fn rules(
        &mut self,
        store: &Store,
        user: &str,
        namespace: &str,
    ) -> impl Iterator<Item = &PolicyRule> {
        let known = self.0.entry(user.into());
        let grants = known.or_insert_with(|| grants(store, user)).iter();
        grants
            .filter(move |it| it.namespace.is_empty() || it.namespace == namespace)
            .map(|it| &it.rule)
    }
}

fn grants(store: &Store, user: &str) -> Vec<Grant> {
    let grant = |namespace: &str, rule: &Value| Grant {
        namespace: namespace.into(),
        rule: serde_json::from_value(rule.clone()).expect("a rule"),
    };
    if user == ADMIN {
        let everything = json!({"verbs": ["*"], "apiGroups": ["*"], "resources": ["*"]});
        return vec![grant("", &everything)];
    }
    let all_of = |kind: &str| {
        let resource = qualified(&(kind.to_lowercase() + "s"), GROUP);
        Vec::from_iter(store.all_of(&resource, "").cloned())
    };
    let mut grants = Vec::new();
    for binding in [all_of("ClusterRoleBinding"), all_of("RoleBinding")].concat() {
        let binding = &binding.value;
        let namespace = text(&binding["metadata"]["namespace"]);
        let is_user = |subject: &Value| {
            let home = subject["namespace"].as_str().unwrap_or(namespace);
            user == format!("system:serviceaccount:{home}:{}", text(&subject["name"]))
        };
        if !items(&binding["subjects"]).iter().any(is_user) {
            continue;
        }
        for role in all_of(text(&binding["roleRef"]["kind"])) {
            let metadata = &role.value["metadata"];
            let is_in_reach = metadata["namespace"]
                .as_str()
                .is_none_or(|it| it == namespace);
            if is_in_reach && metadata["name"] == binding["roleRef"]["name"] {
                grants.extend(
                    items(&role.value["rules"])
                        .iter()
                        .map(|it| grant(namespace, it)),
                );
            }
        }
    }
    grants
}
