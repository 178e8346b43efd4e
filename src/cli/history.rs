//! `tnr history`

use anyhow::{Context, bail};
use jiff::Timestamp;
use kube::ResourceExt;
use serde_json::{Value, json};

use super::connection::{Connection, Output, SiteOption};
use super::console::{self, Line};
use super::{Console, table};
use crate::api::{Incident, Ledger, PauseRecord, PowerLedger, SiteId};
use crate::clock;
use crate::observe::checkers::Checkers;
use crate::observe::survey::SiteVisit;
use crate::observe::{Observer, site_installation, site_secrets};
use crate::plan::{format_duration, format_time};

const EXAMPLES: &str = "\
Examples:
  # What happened last night, and why did it take so long?
  tnr history

  # One node of a site of this hub, for a script
  tnr history node-b --cluster sites/edge-17 -o json";

/// Print the latest incidents, each as a timeline, and the latest pauses
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    /// Only what concerns this Node
    node: Option<String>,

    #[command(flatten)]
    cluster: SiteOption,

    /// The form of the output
    #[arg(short, long, value_name = "FORMAT", default_value = "table")]
    output: Output,
}

pub async fn run(args: Args, connection: &Connection, console: &mut Console) -> anyhow::Result<()> {
    let observer = connection.observer_for_command().await?;
    let site = args.cluster.site(&observer.namespaces.own);
    let name = &site.ledger;
    let client = &observer.management;
    let ledgers = client.namespaced::<PowerLedger>(&name.namespace);
    let found = ledgers.get(&name.name).await;
    let Some(ledger) = found.with_context(|| format!("cannot read PowerLedger {name}"))? else {
        bail!(
            "there is no PowerLedger {name}; check -n and --cluster, or list them: kubectl get powerledgers -A"
        );
    };
    // Only a Cluster owns its ledger. Any other remote site keeps a history of its own too.
    let has_own_history = site.remote && ledger.owner_references().is_empty();
    let mut ledger = ledger.status;
    if has_own_history {
        match history_at_site(&observer, &site).await {
            Ok(incidents) => ledger.incidents.extend(incidents),
            Err(error) => console.warn(&Line::new(format!(
                "the site's own incidents are left out: {error:#}"
            ))),
        }
        ledger.incidents.sort_by_key(|it| it.failed_at);
    }
    let unreadable = ledger.set_aside.iter();
    for part in unreadable.filter(|it| it.is_at(&["", "incidents"])) {
        let part = Line::new(part.to_string());
        console.warn(&format!(
            ".status{part} of PowerLedger {name} is unreadable, and is left out"
        ));
    }
    let Ledger {
        mut incidents,
        mut pauses,
        ..
    } = ledger;
    if let Some(node) = &args.node {
        incidents.retain(|it| it.node == *node);
        pauses.retain(|it| it.node.as_ref().is_none_or(|paused| paused == node));
        if incidents.is_empty() && !ledger.nodes.contains_key(node) {
            bail!(
                "PowerLedger {name} knows no node {node}; leave the name out to see every incident"
            );
        }
    }
    for incident in &mut incidents {
        incident.entries.sort_by_key(|entry| entry.at);
    }
    let text = match args.output {
        Output::Json => {
            let incidents = Vec::from_iter(incidents.iter().map(without_working_notes));
            console::json(json!({"incidents": incidents, "pauses": pauses}))
        }
        Output::Table => {
            let now = clock::wall();
            let timelines = incidents.iter().map(|it| (it.failed_at, timeline(it, now)));
            let mut parts =
                Vec::from_iter(timelines.chain(pauses.iter().map(|it| (it.since, pause(it)))));
            parts.sort_by_key(|(at, _)| *at);
            let mut parts = Vec::from_iter(parts.into_iter().map(|(_, text)| text));
            if incidents.is_empty() {
                parts.push("No incident is on record.".into());
            }
            parts.join("\n\n")
        }
    };
    Ok(writeln!(console.out, "{text}")?)
}

/// The incidents that the installation at a site has recorded.
async fn history_at_site(observer: &Observer, site: &SiteId) -> anyhow::Result<Vec<Incident>> {
    let mut visit = SiteVisit::new(observer, site, Checkers::default());
    let secret = site_secrets::find(&observer.management, site).await?;
    visit.secret = Some(secret.context("this account sees no Secret with the site's label")?);
    let client = visit.connect().await.map_err(anyhow::Error::msg)?;
    let own = site_installation::ledger(&client).await?;
    Ok(own.map(|it| it.status.incidents).unwrap_or_default())
}

/// One pause, in a line.
fn pause(record: &PauseRecord) -> String {
    let subject = record.node.as_deref().unwrap_or("The site");
    let mut line = match (record.ended_at, record.until) {
        (Some(end), _) => format!("Paused for {}", format_duration(record.since, end)),
        (None, Some(until)) => format!("Paused until {}", format_time(until)),
        (None, None) => "Paused until somebody resumes".into(),
    };
    line.extend(
        record
            .ledger
            .iter()
            .map(|it| format!(", by PowerLedger {it} of another installation")),
    );
    if !record.reason.is_empty() {
        line += &format!(" ({})", record.reason);
    }
    Line::new(format!("{subject}, {}: {line}", format_time(record.since))).into()
}

/// An incident as JSON, without the fields that only the controller needs.
fn without_working_notes(incident: &Incident) -> Value {
    let mut json = json!(incident);
    if let Some(fields) = json.as_object_mut() {
        fields.retain(|name, _| {
            !["fencesUntil", "baseline", "inquiry", "conditions"].contains(&&**name)
        });
    }
    json
}

/// One incident: a heading, and a row for each thing that happened.
fn timeline(incident: &Incident, now: Timestamp) -> String {
    let start = incident.failed_at;
    let mut rows = Vec::new();
    let mut add = |at, reason: &str, lasted: String, message: &str| {
        let since = if at < start {
            format!("-{}", format_duration(at, start))
        } else {
            format!("+{}", format_duration(start, at))
        };
        let cells = [
            format_time(at),
            since,
            reason.into(),
            lasted,
            message.into(),
        ];
        rows.push((at, cells.into()));
    };
    // A remediation that joins the incident of a rescue has an entry of its own.
    let began_with_rescue = incident.remediation.is_none()
        || incident.entries.iter().any(|it| it.reason == "Requested");
    let (failure, request) = if incident.drill {
        (None, Some("A drill, by"))
    } else if incident.recovered_by_itself {
        (Some("Pacemaker lost the node shortly before this."), None)
    } else if began_with_rescue {
        (Some("The site stopped answering."), Some("Help from"))
    } else {
        (
            Some("The Node became unhealthy."),
            Some("A remediation, by"),
        )
    };
    if let Some(failure) = failure {
        add(start, "Failed", String::new(), failure);
    }
    if let Some(request) = request {
        let request = format!("{request} {}.", incident.requested_by);
        add(incident.requested_at, "Requested", String::new(), &request);
    }
    for entry in &incident.entries {
        let lasted = match entry.ended_at {
            Some(end) => format_duration(entry.at, end),
            None if entry.wait => format!("{} so far", format_duration(entry.at, now)),
            None => String::new(),
        };
        add(entry.at, &entry.reason, lasted, &entry.message);
    }
    if let Some(outcome) = &incident.outcome {
        add(outcome.at, &outcome.reason, String::new(), &outcome.message);
    }
    rows.sort_by_key(|(at, _)| *at);

    let heading = ["TIME", "SINCE", "WHAT", "LASTED", "DETAILS"].map(String::from);
    let rows = rows.into_iter().map(|(_, cells)| cells);
    let rows = Vec::from_iter([heading.into()].into_iter().chain(rows));
    let mut lines = vec![title(incident, now)];
    lines.extend(
        cause(incident)
            .iter()
            .map(|line| format!("  {}", Line::new(line))),
    );
    lines.extend(table::columns(&rows).iter().map(|line| format!("  {line}")));
    if let Some(count) = incident.omitted {
        lines.push(format!("  {count} entries from the middle were not kept."));
    }
    lines.join("\n")
}

/// The lines on why the host failed, and on which machine it is.
fn cause(incident: &Incident) -> Vec<String> {
    let mut lines = Vec::from_iter(incident.cause.iter().map(|it| it.to_string()));
    if lines.is_empty() && incident.inquiry.is_some() {
        lines.push("The hardware log has not been read yet.".into());
    }
    let host = incident.host.as_ref().and_then(|it| it.describe());
    lines.extend(host.map(|it| format!("Host: {it}")));
    let further = incident
        .cause
        .iter()
        .flat_map(|it| it.entries.iter().skip(1));
    lines.extend(further.map(|it| format!("Also logged: {}", it.message)));
    lines
}

fn title(incident: &Incident, now: Timestamp) -> String {
    let start = incident.failed_at;
    let state = match &incident.outcome {
        Some(end) if incident.drill && end.reason == "Recovered" => {
            format!("Drill passed after {}", format_duration(start, end.at))
        }
        Some(end) => format!("{} after {}", end.reason, format_duration(start, end.at)),
        None => format!("open for {}", format_duration(start, now)),
    };
    let title = format!("{}, {}: {state}", incident.node, format_time(start));
    Line::new(title).into()
}
