//! What one installation of `tnr` keeps in its API server, and whose turn it is where there are two.

use std::sync::Arc;

use tnr::api::{AttemptRecord, Ledger, SiteId};
use tnr::plan::LedgerFacts;

use crate::assumptions::{LONG_AGO, Time};
use crate::host::NAMES;
use crate::remediation::Remediation;
use crate::world::World;

/// A ledger with its remediations.
#[derive(Clone, Debug, PartialEq, Hash)]
pub struct Installation {
    /// Where there are two, each has only the replica of this number.
    pub number: usize,
    pub ledger: Ledger,
    pub ledger_exists: bool,
    pub ledgers_deleted: u8,
    /// The ledger just before and just after the latest attempt began, while a fault can restore it.
    pub backups: Option<Arc<[Ledger; 2]>>,
    /// Oldest first.
    pub remediations: Vec<Remediation>,
    pub paused_until: Time,
}

impl Installation {
    pub fn new(number: usize) -> Self {
        Self {
            number,
            ledger: Ledger::default(),
            ledger_exists: true,
            ledgers_deleted: 0,
            backups: None,
            remediations: Vec::new(),
            paused_until: LONG_AGO,
        }
    }

    pub fn site(&self) -> SiteId {
        SiteId::local(["first", "second"][self.number])
    }

    /// The attempt for which the ledger says that the node is owed a power-on.
    pub fn owed(&self, node: usize) -> Option<&AttemptRecord> {
        self.ledger.nodes.get(NAMES[node])?.owed.as_ref()
    }

    /// The node's oldest remediation that is not a finished drill.
    pub fn open_remediation(&self, node: usize) -> Option<&Remediation> {
        let mut all = self.remediations.iter();
        all.find(|it| it.node == node && !it.is_finished_drill())
    }

    /// The ledger's UID; `None` while it does not exist.
    pub fn ledger_uid(&self) -> Option<String> {
        self.ledger_exists.then(|| self.ledgers_deleted.to_string())
    }

    pub fn ledger_facts(&self) -> LedgerFacts {
        LedgerFacts {
            uid: self.ledger_uid(),
            ..LedgerFacts::default()
        }
    }

    /// Writes the ledger if it has changed, which creates it if need be.
    pub fn write_ledger(&mut self, ledger: Ledger) {
        self.ledger_exists = self.ledger_exists || ledger != self.ledger;
        self.ledger = ledger;
    }
}

impl World {
    pub fn installations(&self) -> impl Iterator<Item = &Installation> {
        std::iter::once(&self.own).chain(self.other.as_deref())
    }

    /// Makes this replica's installation the one that `own` stands for.
    pub fn turn_to(&mut self, replica: usize) {
        if let Some(other) = self.other.as_deref_mut().filter(|it| it.number == replica) {
            std::mem::swap(&mut self.own, other);
        }
    }

    /// Does something in each installation.
    pub fn in_each_installation(&mut self, mut action: impl FnMut(&mut Self)) {
        for number in 0..self.installations().count() {
            self.turn_to(number);
            action(self);
        }
        self.turn_to(0);
    }

    /// Whether the replica belongs to this installation.
    pub fn belongs_to(&self, replica: usize, installation: &Installation) -> bool {
        self.other.is_none() || replica == installation.number
    }

    /// Whether any installation owes the node a power-on.
    pub fn is_owed(&self, node: usize) -> bool {
        self.installations().any(|it| it.owed(node).is_some())
    }
}
