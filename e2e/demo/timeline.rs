//! Prints each change in node-b, its BMC and its remediation as it is seen.

use std::collections::BTreeMap;
use std::time::Instant;

use serde_json::Value;

use crate::harness::json::{condition, text};
use crate::harness::{NAMESPACE, Remediation, Site, wait_until};

const WIDTH: usize = 84;

/// The output of one case, with times counted from its start.
pub struct Timeline<'a> {
    site: &'a Site,
    start: Instant,
    earlier_resets: usize,
    resets_printed: usize,
    last_printed: BTreeMap<&'static str, String>,
}

impl<'a> Timeline<'a> {
    pub fn new(site: &'a Site) -> Self {
        let mut timeline = Self {
            site,
            start: Instant::now(),
            earlier_resets: site.b.resets().len(),
            resets_printed: 0,
            last_printed: BTreeMap::new(),
        };
        timeline.last_printed.insert("Node", timeline.node());
        timeline
    }

    pub fn title(&self, title: &str) {
        println!("\n{title}\n");
    }

    /// Prints a line about something that the case does to the site.
    pub fn narrate(&self, what: &str) {
        self.print("site", what);
    }

    /// What node-b's BMC has received during this case.
    pub fn resets(&self) -> Vec<String> {
        self.site.b.resets().split_off(self.earlier_resets)
    }

    /// Prints each change until `done` is true.
    pub fn follow(&mut self, what: &str, done: &dyn Fn() -> bool) {
        wait_until(what, || {
            let done = done();
            self.print_changes();
            done
        });
    }

    fn print_changes(&mut self) {
        for reset in self.resets().split_off(self.resets_printed) {
            self.print("BMC", &format!("receives {reset}"));
            self.resets_printed += 1;
        }
        self.print_if_changed("Node", self.node());
        let remediation = Remediation::named(&self.site.api, NAMESPACE, &self.site.b.name).get();
        if let Some(state) = describe(&remediation) {
            self.print_if_changed("tnr", state);
        }
    }

    fn node(&self) -> String {
        let state = if condition(&self.site.b.node(), "Ready")["status"] == "True" {
            "node-b is Ready"
        } else {
            "node-b is NotReady"
        };
        if self.site.b.is_out_of_service() {
            format!("{state}, and tainted out-of-service")
        } else {
            state.into()
        }
    }

    fn print_if_changed(&mut self, who: &'static str, state: String) {
        if self.last_printed.get(who) != Some(&state) {
            self.print(who, &state);
            self.last_printed.insert(who, state);
        }
    }

    fn print(&self, who: &str, what: &str) {
        let mut margin = format!("{:5.1}s  {who:5}", self.start.elapsed().as_secs_f32());
        let mut line = String::new();
        for word in what.split_whitespace() {
            if line.len() + word.len() > WIDTH {
                println!("{margin}{line}");
                margin = " ".repeat(margin.len());
                line = String::new();
            }
            line = line + " " + word;
        }
        println!("{margin}{line}");
    }
}

fn describe(remediation: &Value) -> Option<String> {
    if remediation.is_null() {
        return Some("has deleted the remediation".into());
    }
    let status = &remediation["status"];
    let permitted = condition(remediation, "Permitted");
    Some(match status["phase"].as_str()? {
        "Holding" => format!(
            "Holding ({}): {}",
            text(&permitted["reason"]),
            text(&permitted["message"])
        ),
        phase @ ("Recovered" | "Exhausted") => {
            format!(
                "{phase}: {}",
                text(&condition(remediation, "Succeeded")["message"])
            )
        }
        phase => format!(
            "{phase}, attempt {} of {}",
            status["attempts"], remediation["spec"]["maxAttempts"]
        ),
    })
}
