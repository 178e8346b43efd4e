//! The objects that a list or a watch asks for.

use serde_json::Value;

use super::request::{Request, Target};
use crate::harness::json::text;

/// A namespace, a label selector and a field selector. Selectors by sets are not supported.
pub struct Selector {
    namespace: String,
    labels: Vec<Term>,
    fields: Vec<Term>,
}

/// One of `key`, `!key`, `key=value` and `key!=value`.
struct Term {
    key: String,
    value: Option<String>,
    is_negated: bool,
}

impl Selector {
    pub fn of(target: &Target, request: &Request) -> Self {
        let terms = |name| {
            let terms = request.parameter(name).split(',');
            terms.filter(|it| !it.is_empty()).map(Term::parse).collect()
        };
        Self {
            namespace: target.namespace.clone(),
            labels: terms("labelSelector"),
            fields: terms("fieldSelector"),
        }
    }

    pub fn matches(&self, object: &Value) -> bool {
        let metadata = &object["metadata"];
        let label = |key: &str| metadata["labels"][key].as_str();
        let field = |key: &str| text(key.split('.').fold(object, |value, part| &value[part]));
        (self.namespace.is_empty() || metadata["namespace"] == *self.namespace)
            && self.labels.iter().all(|it| it.accepts(label(&it.key)))
            && self
                .fields
                .iter()
                .all(|it| it.accepts(Some(field(&it.key))))
    }
}

impl Term {
    fn parse(term: &str) -> Self {
        assert!(
            !term.contains('('),
            "the simulated API server cannot select by {term}"
        );
        let (key, value) = term.split_once('=').unzip();
        let key = key.unwrap_or(term);
        Self {
            is_negated: key.contains('!'),
            key: key.trim_matches('!').into(),
            value: value.map(|it| it.trim_start_matches('=').into()),
        }
    }

    fn accepts(&self, found: Option<&str>) -> bool {
        let holds = match &self.value {
            Some(value) => found == Some(value),
            None => found.is_some(),
        };
        holds != self.is_negated
    }
}
