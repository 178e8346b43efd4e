//! `tnr pause` and `tnr resume`

use std::process::ExitCode;
use std::time::Duration;

use jiff::{SignedDuration, Span, SpanRelativeTo};
use serde::Serialize;
use serde_json::json;

use super::connection::{Connection, Output, SiteOption, user_name};
use super::console::{self, Line};
use super::contexts::Contexts;
use super::{Console, table};
use crate::clock;
use crate::maintenance::PauseTarget;
use crate::observe::Observer;
use crate::plan::{Pause, format_time};

const LONGEST: SignedDuration = SignedDuration::from_hours(8760);
const HUB_NOTE: &str = "This cluster is a hub, and its sites are not affected. Name one with --cluster, or stop the hub with the chart's value paused.";
const NO_RESCUE_NOTE: &str = "No host reports the service tnr-rescue. Only if you have installed that by hand, without --kubeconfig: create /var/lib/tnr/hold on both hosts, and remove it afterwards.";

const PAUSE_EXAMPLES: &str = "\
Examples:
  # Before work on one host
  tnr pause node-b --for 4h --reason 'new memory, ticket 4711'

  # Before a site is shut down, from its hub
  tnr pause --cluster sites/edge-17 --for 2d

  # Every site of the kubeconfig
  tnr pause --all-contexts --for 90m --reason 'BMC updates'

It exits with 1 if something could still switch a host. The pause is set all the same.";

const RESUME_EXAMPLES: &str = "\
Examples:
  tnr resume node-b

  # Every site, leaving the pauses that others have set
  tnr resume --all-contexts --reason 'BMC updates'

It exits with 1 if another pause still holds.";

// What both commands act on. A doc comment here would become the help text.
#[derive(clap::Args)]
struct Selection {
    /// The Node [default: the whole site]
    node: Option<String>,

    #[command(flatten)]
    cluster: SiteOption,

    /// In every context of the kubeconfig
    #[arg(long, conflicts_with_all = ["cluster", "context"])]
    all_contexts: bool,

    /// The form of the output
    #[arg(short, long, value_name = "FORMAT", default_value = "table")]
    output: Output,
}

/// Keep tnr from switching a host or a whole site, and wait until everything that could has seen that
#[derive(clap::Args)]
#[command(after_help = PAUSE_EXAMPLES)]
pub struct PauseArgs {
    #[command(flatten)]
    selection: Selection,

    /// End the pause after this long, such as 90m, 1h30m or 2d [default: at `tnr resume`]
    #[arg(long = "for", value_name = "DURATION", value_parser = duration, allow_hyphen_values = true)]
    length: Option<Duration>,

    /// Why. It is shown wherever the pause is [default: who asked]
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,

    /// The longest wait for a hub, or for a power cycle that is under way
    #[arg(long, value_name = "DURATION", default_value = "15m", value_parser = duration)]
    timeout: Duration,
}

/// End a pause
#[derive(clap::Args)]
#[command(after_help = RESUME_EXAMPLES)]
pub struct ResumeArgs {
    #[command(flatten)]
    selection: Selection,

    /// End only the pause with this reason, and leave those of others
    #[arg(long, value_name = "TEXT")]
    reason: Option<String>,
}

/// What has come of either command at one site.
#[derive(Serialize)]
struct Outcome {
    /// False if the command could not do its work, or `problems` has any.
    ok: bool,
    message: String,
    /// What could still switch a host after `tnr pause`, or the pauses that are left after `tnr resume`.
    problems: Vec<String>,
}

impl Outcome {
    fn new(message: String, problems: Vec<String>) -> Self {
        Self {
            ok: problems.is_empty(),
            message,
            problems,
        }
    }

    fn of_error(error: &anyhow::Error) -> Self {
        Self {
            ok: false,
            message: format!("{error:#}"),
            problems: Vec::new(),
        }
    }
}

impl Selection {
    async fn open<'a>(&'a self, observer: &'a Observer) -> anyhow::Result<PauseTarget<'a>> {
        let site = self.cluster.site(&observer.namespaces.own);
        PauseTarget::open(observer, &site, self.node.as_deref().map(str::trim)).await
    }

    fn subject(&self) -> &str {
        self.node.as_deref().map_or("The site", str::trim)
    }
}

impl PauseArgs {
    /// Sets the pause. Returns the one that stands, and what to say of it.
    async fn set(
        &self,
        observer: &Observer,
        target: &mut PauseTarget<'_>,
    ) -> anyhow::Result<(Pause, String)> {
        let reason = match &self.reason {
            Some(reason) => reason.clone(),
            None => format!("requested by {}", user_name(&observer.management).await),
        };
        let wanted = Pause::lasting(reason, self.length, clock::wall());
        let standing = target.pause(&wanted).await?;
        let end = standing.until.map_or("`tnr resume`".into(), format_time);
        let subject = self.selection.subject();
        let mut message = match standing == wanted {
            true => format!("{subject} is paused until {end}."),
            false => format!(
                "{subject} was paused already. It is now paused until {end}, for: {}.",
                standing.reason
            ),
        };
        if target.is_hub() {
            message += &format!(" {HUB_NOTE}");
        }
        Ok((standing, message))
    }
}

pub async fn pause(
    args: PauseArgs,
    connection: &Connection,
    console: &mut Console,
) -> anyhow::Result<ExitCode> {
    let selection = &args.selection;
    if selection.all_contexts {
        return pause_everywhere(&args, connection, console).await;
    }
    let observer = connection.observer().await?;
    let mut target = selection.open(&observer).await?;
    let (standing, message) = args.set(&observer, &mut target).await?;
    // The pause is set, so a reader that has gone is no reason to stop waiting.
    let mut tell = |line: &str| {
        if selection.output == Output::Table {
            let _ = console.say(&Line::new(line));
        }
    };
    tell(&message);
    let problems = target
        .wait(&standing, args.timeout, |it| {
            tell(&format!("Waiting: {it}"))
        })
        .await;
    problems
        .iter()
        .for_each(|it| tell(&format!("NOT SAFE YET: {it}")));
    if problems.is_empty() {
        if target.knows_no_rescue().await {
            tell(NO_RESCUE_NOTE);
        }
        tell("No power-on is pending, and everything that could switch a host has seen the pause.");
    }
    Ok(finish(
        &Outcome::new(message, problems),
        selection.output,
        console,
    ))
}

/// Every context gets its pause before the wait at any of them begins.
async fn pause_everywhere(
    args: &PauseArgs,
    connection: &Connection,
    console: &mut Console,
) -> anyhow::Result<ExitCode> {
    let mut contexts = Contexts::read(connection)?;
    let set = contexts.each("Pausing", async |_, observer| {
        args.set(observer, &mut args.selection.open(observer).await?)
            .await
    });
    let results = set.await;
    let (mut outcomes, mut paused) = (Vec::new(), Vec::new());
    for (name, result) in std::mem::take(&mut contexts.names).into_iter().zip(results) {
        match result {
            Ok(set) => {
                contexts.names.push(name);
                paused.push(set);
            }
            Err(error) => outcomes.push((name, Outcome::of_error(&error.context("not paused")))),
        }
    }
    let waits = contexts.each("Waiting", async |index, observer| {
        let mut target = args.selection.open(observer).await?;
        Ok(target.wait(&paused[index].0, args.timeout, |_| ()).await)
    });
    let results = waits.await;
    for ((name, (_, message)), result) in contexts.names.into_iter().zip(paused).zip(results) {
        let problems = result.unwrap_or_else(|error| vec![format!("{error:#}")]);
        outcomes.push((name, Outcome::new(message, problems)));
    }
    Ok(finish_all(outcomes, args.selection.output, console))
}

pub async fn resume(
    args: ResumeArgs,
    connection: &Connection,
    console: &mut Console,
) -> anyhow::Result<ExitCode> {
    let selection = &args.selection;
    let resume = async |observer: &Observer| {
        let mut target = selection.open(observer).await?;
        let subject = selection.subject();
        let message = match target.resume(args.reason.as_deref()).await? {
            Some(reason) if reason.is_empty() => {
                format!("{subject} had a pause. It is now removed.")
            }
            Some(reason) => format!("{subject} had a pause ({reason}). It is now removed."),
            None if args.reason.is_some() => format!("{subject} had no pause with that reason."),
            None => format!("{subject} had no pause of its own."),
        };
        Ok(Outcome::new(message, target.remaining().await?))
    };
    if selection.all_contexts {
        let contexts = Contexts::read(connection)?;
        let results = contexts
            .each("Resuming", async |_, observer| resume(observer).await)
            .await;
        let outcomes = results
            .into_iter()
            .map(|it| it.unwrap_or_else(|error| Outcome::of_error(&error)));
        let outcomes = contexts.names.into_iter().zip(outcomes).collect();
        return Ok(finish_all(outcomes, selection.output, console));
    }
    let outcome = resume(&connection.observer().await?).await?;
    if selection.output == Output::Table {
        let _ = console.say(&Line::new(&outcome.message));
        for problem in &outcome.problems {
            let _ = console.say(&Line::new(format!("STILL PAUSED: {problem}")));
        }
    }
    Ok(finish(&outcome, selection.output, console))
}

/// Prints the outcome if JSON was asked for, and gives the exit status.
fn finish(outcome: &Outcome, output: Output, console: &mut Console) -> ExitCode {
    let text = match output {
        Output::Json => console::json(json!(outcome)) + "\n",
        Output::Table => String::new(),
    };
    console.conclude(&text, outcome.ok)
}

/// Prints a row for each context, those that need attention first, and gives the exit status.
fn finish_all(
    mut outcomes: Vec<(String, Outcome)>,
    output: Output,
    console: &mut Console,
) -> ExitCode {
    outcomes.sort_by(|one, other| (one.1.ok, &one.0).cmp(&(other.1.ok, &other.0)));
    let failed = outcomes.iter().filter(|(_, it)| !it.ok).count();
    let text = match output {
        Output::Json => {
            let rows = outcomes
                .iter()
                .map(|(context, outcome)| console::of_context(context, outcome));
            console::json(json!({"ok": failed == 0, "contexts": Vec::from_iter(rows)}))
        }
        Output::Table => {
            let mut rows = vec![["CONTEXT", "RESULT", "DETAILS"].map(String::from).to_vec()];
            for (context, outcome) in &outcomes {
                let details = [std::slice::from_ref(&outcome.message), &outcome.problems].concat();
                let result = if outcome.ok { "done" } else { "NOT DONE" };
                rows.push(vec![context.clone(), result.into(), details.join(" ")]);
            }
            let (table, all) = (table::columns(&rows).join("\n"), outcomes.len());
            format!("{table}\n\n{} of {all} contexts are done.", all - failed)
        }
    };
    console.conclude(&(text + "\n"), failed == 0)
}

/// Parses a length of time as people type it. A day has 24 hours.
fn duration(text: &str) -> Result<Duration, String> {
    let span = text.trim().parse::<Span>();
    let length = span.and_then(|it| it.to_duration(SpanRelativeTo::days_are_24_hours()));
    match length {
        Ok(length) if length.as_secs() > 0 && length <= LONGEST => Ok(length.unsigned_abs()),
        Ok(_) => Err("it must be between 1s and 365d".into()),
        Err(_) => {
            Err("write numbers with the units s, m, h, d or w, such as 90m, 1h30m or 2d".into())
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_length_is_read_as_people_type_it() {
        for (text, minutes) in [
            ("90m", 90),
            ("1h30m", 90),
            ("1h 30m", 90),
            ("1.5h", 90),
            (" 4h ", 240),
            ("4 hours", 240),
            ("2d", 2880),
            ("1d12h", 2160),
            ("1w", 10_080),
        ] {
            assert_eq!(duration(text), Ok(Duration::from_mins(minutes)), "{text}");
        }
    }

    #[test]
    fn any_other_length_is_refused_with_the_cause() {
        for text in [
            "",
            "4",
            "h",
            "tomorrow",
            "1M",
            "1mo",
            "9999999999999999999d",
        ] {
            assert!(
                duration(text).unwrap_err().contains("such as 90m"),
                "{text}"
            );
        }
        for text in ["0m", "-4h", "4h ago", "366d"] {
            assert!(duration(text).unwrap_err().contains("between"), "{text}");
        }
    }
}
