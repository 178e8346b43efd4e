//! A history in words.

use std::fmt;

use crate::faults::Fault;
use crate::host::NAMES;
use crate::world::World;

/// Empty during a search. A history is told by playing it again.
#[derive(Clone, Debug, Default, PartialEq, Hash)]
pub struct Story(Option<Box<Telling>>);

#[derive(Clone, Debug, Default, PartialEq, Hash)]
struct Telling {
    lines: Vec<String>,
    /// What was last said about each part of the site.
    said: [String; 4],
}

impl World {
    pub fn start_telling(&mut self) {
        self.story = Story(Some(Box::default()));
    }

    pub fn tell(&mut self, what: fmt::Arguments) {
        if let Some(telling) = &mut self.story.0 {
            telling.lines.push(format!("{:>5} s  {what}", self.now));
        }
    }

    pub fn tell_fault(&mut self, fault: Fault) {
        match fault {
            Fault::Host(node, fault) => self.tell(format_args!("FAULT: {} {fault:?}", NAMES[node])),
            Fault::Replica(replica, fault) => {
                let next = self.replicas[replica]
                    .work
                    .iter()
                    .flat_map(|work| &work.driver)
                    .map(|driver| driver.next)
                    .next();
                match next {
                    Some(next) => self.tell(format_args!(
                        "FAULT: tnr-{replica} {fault:?} before {next:?}"
                    )),
                    None => self.tell(format_args!("FAULT: tnr-{replica} {fault:?}")),
                }
            }
            Fault::Request(_, fate) => {
                self.tell(format_args!("FAULT: the next request is {fate:?}"))
            }
            Fault::WriteReplyLost(seat) => self.tell(format_args!(
                "FAULT: the reply to the write of tnr-{} is lost",
                seat.replica
            )),
            fault => self.tell(format_args!("FAULT: {fault:?}")),
        }
    }

    pub fn tell_changes(&mut self) {
        if self.story.0.is_none() {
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
                NAMES[node], host.life, host.standing, host.etcd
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
            if self.story.0.as_mut().is_some_and(|telling| {
                std::mem::replace(&mut telling.said[part], state.clone()) != state
            }) {
                self.tell(format_args!("{state}"));
            }
        }
    }

    pub fn told(&self) -> String {
        let opening = self.opening();
        let verdict = self.breach.map_or(String::new(), |breach| {
            format!(
                "violated: {:?}: {}: {}",
                breach.claim, NAMES[breach.node], breach.how
            )
        });
        let lines = self
            .story
            .0
            .as_ref()
            .map_or(String::new(), |telling| telling.lines.join("\n"));
        format!(
            "{} ({:?}, {:?}):\n{lines}\n{verdict}\n",
            opening.name, opening.placement, opening.requester
        )
    }
}
