//! `tnr check --all-contexts`

use std::process::ExitCode;

use serde_json::json;

use super::connection::{Connection, Output};
use super::contexts::Contexts;
use super::{Console, console, table};
use crate::check::overview::{self, ClusterReport};
use crate::clock;
use crate::kubernetes::Error;
use crate::plan::format_duration;
use crate::plan::readiness::overview::{Overview, Standing};

pub async fn run(
    is_strict: bool,
    output: Output,
    connection: &Connection,
    console: &mut Console,
) -> anyhow::Result<ExitCode> {
    let contexts = Contexts::read(connection)?;
    let results = contexts.each("Checking", async |_, observer| {
        overview::read(observer).await
    });
    let reports = results
        .await
        .into_iter()
        .map(|it| it.unwrap_or_else(|error| unread(&error)));
    let mut rows = Vec::from_iter(contexts.names.iter().zip(reports));
    rows.sort_by_key(|(_, report)| report.overview.state);

    let worst = rows.iter().map(|(_, it)| it.overview.state).min();
    let (ok, covered) = (
        worst > Some(Standing::NotReady),
        worst == Some(Standing::Ready),
    );
    let text = match output {
        Output::Table => as_table(&rows),
        Output::Json => {
            let rows = Vec::from_iter(rows.iter().map(|(name, it)| console::of_context(name, it)));
            console::json(json!({"ok": ok, "covered": covered, "contexts": rows}))
        }
    };
    Ok(console.conclude(&(text + "\n"), if is_strict { covered } else { ok }))
}

/// The row of a context that could not be read.
fn unread(error: &anyhow::Error) -> ClusterReport {
    let is_down = error.downcast_ref().is_some_and(Error::is_outage);
    let reason = if is_down { "ApiDown" } else { "ApiUnusable" };
    Overview::new(Standing::NoAnswer, reason, format!("{error:#}")).into()
}

fn as_table(reports: &[(&String, ClusterReport)]) -> String {
    let now = clock::wall();
    let mut rows = vec![
        ["CONTEXT", "STATE", "PROBED", "REASON", "DETAILS"]
            .map(String::from)
            .to_vec(),
    ];
    for (context, report) in reports {
        let Overview {
            state,
            reason,
            message,
        } = &report.overview;
        let state = match state {
            Standing::NoAnswer => "NO ANSWER",
            Standing::NotReady => "NOT READY",
            Standing::DryRun => "dry run",
            Standing::Paused => "paused",
            Standing::Ready => "ready",
        };
        let age = report
            .probed_at
            .map(|at| format!("{} ago", format_duration(at, now)));
        let cells = [
            context,
            state,
            age.as_deref().unwrap_or("-"),
            reason,
            message,
        ];
        rows.push(cells.map(String::from).into());
    }
    let ready = reports
        .iter()
        .filter(|(_, it)| it.overview.state == Standing::Ready);
    let table = table::columns(&rows).join("\n");
    format!(
        "{table}\n\n{} of {} contexts are ready.",
        ready.count(),
        reports.len()
    )
}
