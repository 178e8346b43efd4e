//! Parses `crm_mon --output-as=xml`, and rejects output that does not describe the cluster reliably.

use anyhow::{Context, Result, bail, ensure};
use jiff::Timestamp;
use roxmltree::{Document, Node as Element};

use super::fence::pacemaker_time;
use super::view::clean;
use super::xml::{boolean, child, children, parse_document};
use crate::text::Message;

/// The state of the cluster, as one run of `crm_mon` reports it.
pub struct CrmStatus {
    /// When the output was made, on Pacemaker's clock. Not every version reports it.
    pub generated_at: Option<Timestamp>,
    pub maintenance: bool,
    pub fencing_enabled: bool,
    pub nodes: Vec<CrmNode>,
    pub resources: Vec<CrmResource>,
    pub bans: Vec<Ban>,
    pub failed_starts: Vec<FailedStart>,
    pub fences: Vec<CompletedFence>,
}

/// Who is in the cluster, and who is being fenced, as one host sees it.
pub struct Membership {
    pub has_dc: bool,
    pub has_quorum: bool,
    /// Pacemaker on this host is shutting down.
    pub is_daemon_stopping: bool,
    /// Unlike in [`CrmStatus`], a pending fence does not mark its target as unclean here.
    pub nodes: Vec<CrmNode>,
    pub being_fenced: Vec<String>,
    pub fences: Vec<CompletedFence>,
}

/// A cluster node. Pacemaker Remote nodes are left out.
pub struct CrmNode {
    pub name: String,
    pub member: bool,
    pub online: bool,
    pub maintenance: bool,
    pub standby: bool,
    pub pending: bool,
    /// The node has asked to shut down.
    pub stopping: bool,
    /// Pacemaker wants the node fenced, or a fence of it is under way.
    pub unclean: bool,
}

/// A primitive, or one instance of a clone.
#[derive(Default)]
pub struct CrmResource {
    pub id: String,
    /// The IDs of the group and the clone that it is in.
    pub parents: Vec<String>,
    /// The fence agent, if the resource is a fence device.
    pub fence_agent: Option<String>,
    pub running_on: Vec<String>,
    pub maintenance: bool,
    pub managed: bool,
    pub disabled: bool,
    pub failed: bool,
    pub active: bool,
    pub started: bool,
    pub blocked: bool,
}

/// A location constraint that keeps a resource off a node.
pub struct Ban {
    pub id: String,
    pub resource: String,
    pub node: String,
}

/// A resource that could not start on a node. Pacemaker reports it until somebody cleans it up.
pub struct FailedStart {
    pub resource: String,
    pub node: String,
}

/// An entry of the fence history that has succeeded or failed.
pub struct CompletedFence {
    pub action: String,
    pub target: String,
    pub succeeded: bool,
    /// Pacemaker asked for the fence itself, rather than a person.
    pub is_automatic: bool,
    pub exit_reason: Option<String>,
    pub at: Timestamp,
}

/// Parses the XML. Fails if `crm_mon` failed, the cluster has no DC or no quorum, or pending fences
/// are unknown, since the rest could then mislead.
pub fn parse(xml: &str) -> Result<CrmStatus> {
    let xml = without_control_characters(xml);
    let document = parse_document(&xml)?;
    let root = successful_result(&document)?;
    let summary = child(root, "summary")?;
    let dc = child(summary, "current_dc")?;
    ensure!(
        flag(dc, "present")?,
        "the cluster has no designated controller (DC) yet"
    );
    ensure!(
        flag(dc, "with_quorum")?,
        "this node has no quorum, so its view does not count"
    );

    let (pending, completed) = fence_history(root)?;
    let options = child(summary, "cluster_options")?;
    let daemon = child(root, "pacemakerd").ok();
    let mut nodes = parse_nodes(root)?;
    // A fence that somebody asked for by hand does not mark its target unclean.
    let being_fenced = targets(&pending, &nodes);
    for node in &mut nodes {
        node.unclean |= being_fenced.contains(&node.name);
    }
    let bans = children(root, "bans").flat_map(|e| children(e, "ban"));
    let failures = children(root, "failures").flat_map(|e| children(e, "failure"));
    Ok(CrmStatus {
        generated_at: daemon.and_then(|e| pacemaker_time(e.attribute("last_updated")?)),
        maintenance: flag(options, "maintenance-mode")?,
        fencing_enabled: is_fencing_enabled(options)?,
        resources: children(root, "resources")
            .flat_map(|e| e.descendants())
            .filter(|e| e.has_tag_name("resource"))
            .map(parse_resource)
            .collect::<Result<_>>()?,
        bans: bans.filter_map(parse_ban).collect(),
        failed_starts: failures.filter_map(parse_failed_start).collect(),
        fences: (completed.into_iter().map(|e| parse_fence(e, &nodes))).collect::<Result<_>>()?,
        nodes,
    })
}

/// Parses the XML for this host's own view, which counts even without a DC or quorum.
pub fn parse_membership(xml: &str) -> Result<Membership> {
    let xml = without_control_characters(xml);
    let document = parse_document(&xml)?;
    let root = successful_result(&document)?;
    let dc = child(child(root, "summary")?, "current_dc")?;
    let has_dc = flag(dc, "present")?;
    let (mut pending, completed) = fence_history(root)?;
    let daemon = child(root, "pacemakerd").ok();
    let state = daemon.and_then(|e| e.attribute("state"));
    let nodes = parse_nodes(root)?;
    // Only the node that asked for a fence marks it as finished. If that node is lost, its fence stays
    // pending until it returns, although nothing is running.
    let is_lost = |name: &str| {
        let node = nodes.iter().find(|it| it.name.eq_ignore_ascii_case(name));
        node.is_some_and(|it| it.unclean || !it.online)
    };
    pending.retain(|e| !e.attribute("origin").is_some_and(is_lost));
    Ok(Membership {
        has_dc,
        has_quorum: has_dc && flag(dc, "with_quorum")?,
        is_daemon_stopping: state.is_some_and(|state| state.starts_with("shut")),
        being_fenced: targets(&pending, &nodes),
        fences: (completed.into_iter().map(|e| parse_fence(e, &nodes))).collect::<Result<_>>()?,
        nodes,
    })
}

/// XML forbids control characters, but an agent's exit reason can hold them.
fn without_control_characters(xml: &str) -> String {
    xml.replace(|c: char| c.is_ascii_control(), " ")
}

/// The root element, unless it says that `crm_mon` failed.
fn successful_result<'a, 'x>(document: &'a Document<'x>) -> Result<Element<'a, 'x>> {
    let root = document.root_element();
    ensure!(
        root.has_tag_name("pacemaker-result"),
        "it is not the output of `crm_mon --output-as=xml`"
    );
    let status = child(root, "status")?;
    if required(status, "code")? != "0" {
        let error = status.descendants().find(|e| e.has_tag_name("error"));
        let cause = error.and_then(|e| e.text()).or(status.attribute("message"));
        let cause = Message::new(cause.unwrap_or_default());
        bail!("crm_mon failed: {cause}");
    }
    Ok(root)
}

/// Returns the pending fences and the completed ones. Fails if `crm_mon` could not get the history.
fn fence_history<'a, 'x>(
    root: Element<'a, 'x>,
) -> Result<(Vec<Element<'a, 'x>>, Vec<Element<'a, 'x>>)> {
    let history = child(root, "fence_history").ok();
    if let Some(cause) = history.and_then(|e| e.attribute("status").map(Message::new)) {
        bail!("crm_mon could not ask for pending fences: {cause}");
    }
    let fences = history.into_iter().flat_map(|e| children(e, "fence_event"));
    Ok(fences.partition(|e| !matches!(e.attribute("status"), Some("success" | "failed"))))
}

/// Reads `fencing-enabled`, or `stonith-enabled`, its name before Pacemaker 3.0.2.
fn is_fencing_enabled(options: Element) -> Result<bool> {
    if options.has_attribute("fencing-enabled") {
        flag(options, "fencing-enabled")
    } else {
        flag(options, "stonith-enabled")
    }
}

fn parse_nodes(root: Element) -> Result<Vec<CrmNode>> {
    children(child(root, "nodes")?, "node")
        .filter(|e| e.attribute("type") != Some("remote"))
        .map(parse_node)
        .collect()
}

fn parse_node(element: Element) -> Result<CrmNode> {
    Ok(CrmNode {
        name: clean(required(element, "name")?),
        member: required(element, "type")? == "member",
        online: flag(element, "online")?,
        maintenance: flag(element, "maintenance")?,
        standby: flag(element, "standby")? || flag(element, "standby_onfail")?,
        pending: flag(element, "pending")?,
        stopping: flag(element, "shutdown")?,
        unclean: flag(element, "unclean")?,
    })
}

fn parse_resource(element: Element) -> Result<CrmResource> {
    let id = required(element, "id")?;
    let agent = required(element, "resource_agent")?;
    let target_role = element.attribute("target_role").unwrap_or_default();
    let ancestors = element.ancestors().skip(1);
    let parents = ancestors.filter_map(|e| e.attribute("id"));
    Ok(CrmResource {
        id: resource_id(id),
        parents: parents.map(resource_id).collect(),
        fence_agent: agent.strip_prefix("stonith:").map(clean),
        running_on: children(element, "node")
            .filter_map(|e| e.attribute("name").map(clean))
            .collect(),
        // Older versions do not have this attribute.
        maintenance: element.attribute("maintenance").and_then(boolean) == Some(true),
        managed: flag(element, "managed")?,
        disabled: target_role.eq_ignore_ascii_case("stopped"),
        failed: flag(element, "failed")?,
        active: flag(element, "active")?,
        started: required(element, "role")? == "Started",
        blocked: flag(element, "blocked")?,
    })
}

/// Some instances of a clone carry their number, as in `etcd:1`.
fn resource_id(id: &str) -> String {
    clean(id.split_once(':').map_or(id, |(id, _)| id))
}

/// Reads a ban, unless it only keeps the resource from being promoted.
fn parse_ban(element: Element) -> Option<Ban> {
    let is_set = |name| element.attribute(name) == Some("true");
    if is_set("promoted-only") || is_set("master_only") {
        return None;
    }
    Some(Ban {
        id: clean(element.attribute("id")?),
        resource: resource_id(element.attribute("resource")?),
        node: clean(element.attribute("node")?),
    })
}

fn parse_failed_start(failure: Element) -> Option<FailedStart> {
    Some(FailedStart {
        resource: resource_id(failure.attribute("op_key")?.strip_suffix("_start_0")?),
        node: clean(failure.attribute("node")?),
    })
}

/// The nodes at which these fences are aimed.
fn targets(fences: &[Element], nodes: &[CrmNode]) -> Vec<String> {
    let targets = fences.iter().filter_map(|e| e.attribute("target"));
    targets.map(|it| node_name(it, nodes)).collect()
}

/// Spells a fence's target as its node is spelled. Whoever asks for a fence may use any case.
fn node_name(target: &str, nodes: &[CrmNode]) -> String {
    let target = clean(target);
    let mut names = nodes.iter().map(|it| it.name.clone());
    let name = names.find(|it| it.eq_ignore_ascii_case(&target));
    name.unwrap_or(target)
}

fn parse_fence(element: Element, nodes: &[CrmNode]) -> Result<CompletedFence> {
    let completed = required(element, "completed")?;
    Ok(CompletedFence {
        action: clean(required(element, "action")?),
        target: node_name(required(element, "target")?, nodes),
        succeeded: required(element, "status")? == "success",
        is_automatic: (element.attribute("client"))
            .is_some_and(|client| client.starts_with("pacemaker-controld")),
        exit_reason: element.attribute("exit-reason").map(clean),
        at: pacemaker_time(completed)
            .with_context(|| format!("a fence has the unreadable time {:?}", clean(completed)))?,
    })
}

/// Reads an attribute that must be present.
fn required<'a>(element: Element<'a, '_>, name: &str) -> Result<&'a str> {
    let value = element.attribute(name);
    value.with_context(|| format!("a <{}> has no {name}", element.tag_name().name()))
}

/// Reads an attribute that must be `true` or `false`.
fn flag(element: Element, name: &str) -> Result<bool> {
    let value = boolean(required(element, name)?.trim());
    let tag = element.tag_name().name();
    value.with_context(|| format!("{name} of a <{tag}> is neither true nor false"))
}
