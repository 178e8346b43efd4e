//! A history in words.

use std::fmt;

use crate::faults::Fault;
use crate::host::NAMES;
use crate::world::World;

/// Empty during a search. A history is recorded by playing it again.
#[derive(Clone, Debug, Default, PartialEq, Hash)]
pub struct Timeline(Option<Box<Recording>>);

#[derive(Clone, Debug, Default, PartialEq, Hash)]
struct Recording {
    lines: Vec<String>,
    /// What was last said about each part of the site.
    said: [String; 4],
}

impl World {
    pub fn start_recording(&mut self) {
        self.timeline = Timeline(Some(Box::default()));
    }

    /// Adds a line, if this history is being recorded.
    pub fn log(&mut self, what: fmt::Arguments) {
        if let Some(recording) = &mut self.timeline.0 {
            recording.lines.push(format!("{:>5} s  {what}", self.now));
        }
    }

    pub fn log_fault(&mut self, fault: Fault) {
        match fault {
            Fault::Host(node, fault) => self.log(format_args!("FAULT: {} {fault:?}", NAMES[node])),
            Fault::Replica(replica, fault) => {
                let next = self.replicas[replica]
                    .work
                    .iter()
                    .flat_map(|work| &work.driver)
                    .map(|driver| driver.next.clone())
                    .next();
                match next {
                    Some(next) => self.log(format_args!(
                        "FAULT: tnr-{replica} {fault:?} before {next:?}"
                    )),
                    None => self.log(format_args!("FAULT: tnr-{replica} {fault:?}")),
                }
            }
            Fault::Request(_, outcome) => {
                self.log(format_args!("FAULT: the next request is {outcome:?}"))
            }
            Fault::WriteReplyLost(worker) => self.log(format_args!(
                "FAULT: the reply to the write of tnr-{} is lost",
                worker.replica
            )),
            fault => self.log(format_args!("FAULT: {fault:?}")),
        }
    }

    /// Adds a line for each part of the site that has changed.
    pub fn log_changes(&mut self) {
        if self.timeline.0.is_none() {
            return;
        }
        let site = &self.site;
        let host = |node: usize| {
            let (host, ready) = (
                &site.hosts[node],
                if site.nodes[node].ready {
                    "Ready"
                } else {
                    "NotReady"
                },
            );
            format!(
                "{} is {:?}, {:?}, etcd {:?}; its Node is {ready}",
                NAMES[node], host.os, host.membership, host.etcd
            )
        };
        let sample = site.sample.map_or("there is no report".into(), |sample| {
            format!(
                "the report of {} s says online {:?}, clean {:?}",
                sample.at, sample.online, sample.clean
            )
        });
        let api = format!(
            "the site's API is {}",
            if site.api_is_up(self.now) {
                "up"
            } else {
                "down"
            }
        );
        for (part, state) in [host(0), host(1), api, sample].into_iter().enumerate() {
            if self.timeline.0.as_mut().is_some_and(|recording| {
                std::mem::replace(&mut recording.said[part], state.clone()) != state
            }) {
                self.log(format_args!("{state}"));
            }
        }
    }

    /// The recorded lines, and the violation at their end.
    pub fn render(&self) -> String {
        let scenario = self.scenario();
        let verdict = self.violation.map_or(String::new(), |violation| {
            format!(
                "violated: {:?}: {}: {}",
                violation.invariant, NAMES[violation.node], violation.how
            )
        });
        let lines = self
            .timeline
            .0
            .as_ref()
            .map_or(String::new(), |recording| recording.lines.join("\n"));
        format!(
            "{} ({:?}, {:?}):\n{lines}\n{verdict}\n",
            scenario.name, scenario.placement, scenario.requester
        )
    }
}
