//! Generates the CRDs from the types, and tests that `crds/` has them. `make generate` rewrites that
//! directory, whose files the binary embeds.

use std::collections::BTreeMap;
use std::path::Path;
use std::{env, fs};

use kube::core::schema::{OptionalEnum, StructuralSchemaRewriter};
use schemars::JsonSchema;
use schemars::generate::SchemaSettings;
use schemars::transform::{AddNullable, RecursiveTransform};
use serde_json::{Value, json};

use super::names::{GROUP, VERSION};
use super::spec::{Spec, TemplateSpec};
use super::status::Status;

/// A CustomResourceDefinition, with the plural that names its file in `crds/`.
struct Crd {
    plural: String,
    manifest: Value,
}

impl Crd {
    /// Renders the manifest as a YAML document that starts with `---`.
    fn to_yaml(&self) -> anyhow::Result<String> {
        Ok(format!("---\n{}", serde_saphyr::to_string(&self.manifest)?))
    }
}

/// Generates the CRDs of this project's three kinds.
fn crds() -> [Crd; 3] {
    [
        crd(
            "TwoNodeRemediation",
            &["tnr"],
            "A request to bring one failed node back by power-cycling it through its BMC.",
            json!({"spec": defaulted_schema::<Spec>(), "status": schema::<Status>()}),
            &[
                ("Node", "string", ".status.nodeName"),
                ("Phase", "string", ".status.phase"),
                ("Attempts", "integer", ".status.attempts"),
                (
                    "Reason",
                    "string",
                    ".status.conditions[?(@.type==\"Processing\")].reason",
                ),
            ],
            &[("Next action", "string", ".status.nextActionTime")],
        ),
        moved_by_clusterctl(crd(
            "TwoNodeRemediationTemplate",
            &[],
            "The template from which a health checker makes a TwoNodeRemediation.",
            json!({"spec": defaulted_schema::<TemplateSpec>()}),
            &[
                ("Max attempts", "integer", ".spec.template.spec.maxAttempts"),
                ("Live member", "string", ".spec.template.spec.liveMember"),
            ],
            &[],
        )),
        crd(
            "PowerLedger",
            &[],
            "The lock, the budget, the owed power-ons, the readiness and the incidents of one cluster.",
            json!({"status": schema::<LedgerSchema>()}),
            &[
                ("BMCs ready", "string", ".status.bmcsReady"),
                ("Node", "string", ".status.attempt.node"),
                ("Phase", "string", ".status.attempt.phase"),
                ("Driver", "string", ".status.attempt.driver"),
                ("Ready", "boolean", ".status.readiness.ready"),
                ("Reason", "string", ".status.readiness.reason"),
                ("Probed", "date", ".status.probedAt"),
            ],
            &[("Message", "string", ".status.readiness.message")],
        ),
    ]
}

/// Builds a namespaced CRD with one version. Each printer column is a name, a type and a JSONPath.
/// `wide_columns` are shown only with `-o wide`.
fn crd(
    kind: &str,
    short_names: &[&str],
    description: &str,
    mut properties: Value,
    columns: &[(&str, &str, &str)],
    wide_columns: &[(&str, &str, &str)],
) -> Crd {
    let singular = kind.to_lowercase();
    let plural = format!("{singular}s");
    let mut columns: Vec<Value> = columns
        .iter()
        .chain([&("Age", "date", ".metadata.creationTimestamp")])
        .map(|(name, type_, path)| json!({"name": name, "type": type_, "jsonPath": path}))
        .collect();
    for (name, type_, path) in wide_columns {
        columns.push(json!({"name": name, "type": type_, "jsonPath": path, "priority": 1}));
    }
    let has_status = properties.get("status").is_some();
    properties["apiVersion"] = json!({"type": "string"});
    properties["kind"] = json!({"type": "string"});
    properties["metadata"] = json!({"type": "object"});
    let mut manifest = json!({
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": format!("{plural}.{GROUP}")},
        "spec": {
            "group": GROUP,
            "scope": "Namespaced",
            "names": {"kind": kind, "listKind": format!("{kind}List"), "singular": singular, "plural": plural},
            "versions": [{
                "name": VERSION,
                "served": true,
                "storage": true,
                "additionalPrinterColumns": columns,
                "schema": {"openAPIV3Schema": {"type": "object", "description": description, "properties": properties}},
            }],
        },
    });
    if has_status {
        manifest["spec"]["versions"][0]["subresources"] = json!({"status": {}});
    }
    if !short_names.is_empty() {
        manifest["spec"]["names"]["shortNames"] = json!(short_names);
    }
    Crd { plural, manifest }
}

/// Labels a CRD so that `clusterctl move` looks at the kind, and carries its objects although no
/// Cluster owns them.
fn moved_by_clusterctl(mut crd: Crd) -> Crd {
    crd.manifest["metadata"]["labels"] =
        json!({"clusterctl.cluster.x-k8s.io": "", "clusterctl.cluster.x-k8s.io/move": ""});
    crd
}

/// The schema of `T` with the default `{}`, so that the API server fills in an omitted field.
fn defaulted_schema<T: JsonSchema>() -> Value {
    let mut schema = schema::<T>();
    schema["default"] = json!({});
    schema
}

/// The structural OpenAPI schema of `T`, as a CRD needs it.
fn schema<T: JsonSchema>() -> Value {
    SchemaSettings::openapi3()
        .with(|settings| {
            settings.inline_subschemas = true;
            settings.meta_schema = None;
        })
        .with_transform(AddNullable::default())
        .with_transform(StructuralSchemaRewriter)
        .with_transform(OptionalEnum)
        .with_transform(RecursiveTransform(normalize))
        .into_generator()
        .into_root_schema_for::<T>()
        .to_value()
}

/// Rewrites what schemars generates into the form that is usual in a CRD.
fn normalize(schema: &mut schemars::Schema) {
    schema.remove("title");
    // Without `nullable` the API server drops a null, which is what it means.
    schema.remove("nullable");
    if let Some(Value::Array(values)) = schema.get_mut("enum") {
        values.retain(|value| !value.is_null());
    }
    if let Some(Value::String(description)) = schema.get_mut("description") {
        *description = description.replace('\n', " ");
    }
    if let Some(format) = schema.get_mut("format")
        && *format == "uint32"
    {
        *format = "int32".into();
    }
    // The fields' own defaults fill an empty object.
    if let Some(Value::Object(default)) = schema.get_mut("default") {
        default.clear();
    }
}

/// What tnr remembers about one cluster. Only tnr writes it.
// The schema stops at this level, so that the API server prunes nothing that a newer tnr writes.
#[derive(JsonSchema)]
#[schemars(rename_all = "camelCase", extend("x-kubernetes-preserve-unknown-fields" = true))]
#[expect(dead_code, reason = "only its schema is used")]
struct LedgerSchema {
    /// The attempt in flight: its node, remediation and phase, and the replica that drives it.
    attempt: Option<OpenObject>,
    /// By node: recent power-offs, a power-on still owed, transitions seen, the last BMC probe and the login
    /// back-off.
    nodes: Option<BTreeMap<String, OpenObject>>,
    /// The last 20 things that happened, oldest first.
    history: Option<Vec<OpenObject>>,
    /// How many of the probed BMCs are ready, such as 2/2.
    bmcs_ready: Option<String>,
    /// The namespaces in which the replica that started last honours remediations.
    watch_namespaces: Option<Vec<String>>,
    /// Those of them that reach only remote sites, and no Node of this cluster.
    fleet_namespaces: Option<Vec<String>>,
    /// True while every replica runs with --dry-run.
    dry_run: Option<bool>,
    /// The --paused of the replica that started last, if it has that flag.
    paused: Option<String>,
    /// The --trigger-template of the replica that started last, if it has one.
    trigger_template: Option<String>,
    /// The --trigger-after that goes with it.
    trigger_after: Option<String>,
    /// The --probe-interval of the replica that started last.
    probe_interval: Option<String>,
    /// The last ten incidents of the control plane and the last eight of workers, oldest first. `tnr
    /// history` prints them.
    incidents: Option<Vec<OpenObject>>,
    /// The last ten pauses, oldest first. `tnr history` prints them.
    pauses: Option<Vec<OpenObject>>,
    /// Whether the site is ready, why not, and what would follow each kind of failure of each node.
    readiness: Option<OpenObject>,
    /// When the site was last probed.
    probed_at: Option<String>,
}

#[derive(JsonSchema)]
#[schemars(extend("x-kubernetes-preserve-unknown-fields" = true))]
struct OpenObject {}

#[test]
fn crds_directory_matches_the_types() {
    let directory = Path::new(env!("CARGO_MANIFEST_DIR")).join("crds");
    let crds = crds();
    for crd in &crds {
        let path = directory.join(format!("{}.yaml", crd.plural));
        let generated = crd.to_yaml().unwrap();
        if env::var_os("TNR_GENERATE").is_some() {
            fs::write(&path, &generated).unwrap();
        }
        assert!(
            fs::read_to_string(&path).is_ok_and(|file| file == generated),
            "{} has drifted: run `make generate`",
            path.display()
        );
    }
    let all = String::from_iter(crds.iter().map(|it| it.to_yaml().unwrap()));
    assert!(super::CRDS == all || env::var_os("TNR_GENERATE").is_some());
    assert_eq!(
        fs::read_dir(directory).unwrap().count(),
        crds.len(),
        "crds/ holds only our kinds"
    );
}
