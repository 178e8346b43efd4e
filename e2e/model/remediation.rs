//! The remediations, and those who create and delete them.

use jiff::Timestamp;
use tnr::api::Status;
use tnr::plan::facts::duplicate::is_finished_drill;

use crate::assumptions::Time;
use crate::host::NAMES;
use crate::scenarios::Requester;
use crate::world::World;

/// A TwoNodeRemediation, as the API server holds it.
#[derive(Clone, Debug, PartialEq, Hash)]
pub struct Remediation {
    pub uid: u8,
    pub node: usize,
    pub created_at: Time,
    pub drill: bool,
    pub finalizer: bool,
    pub deleting: bool,
    pub status: Status,
    /// How many attempts it has really had. The planner does not see this.
    pub true_attempts: u32,
    /// How many of them were to cut the host, and have sent no Off.
    pub unsent_attempts: u32,
}

impl Remediation {
    /// Stores a status without the parts that no decision reads, so that more states are equal.
    pub fn set_status(&mut self, status: Status) {
        self.status = status;
        for condition in &mut self.status.conditions {
            condition.message = String::new();
            condition.last_transition_time = Timestamp::UNIX_EPOCH;
        }
    }

    pub fn is_finished_drill(&self) -> bool {
        is_finished_drill(self.drill, self.status.phase)
    }
}

impl World {
    pub fn remediation_mut(&mut self, uid: u8) -> Option<&mut Remediation> {
        self.own.remediations.iter_mut().find(|it| it.uid == uid)
    }

    /// Writes a remediation's finalizer and status.
    pub fn replace_remediation(&mut self, written: Remediation) {
        if let Some(stored) = self.remediation_mut(written.uid) {
            stored.finalizer = written.finalizer;
            stored.status = written.status;
        }
    }

    /// The health checker's or the trigger's look at one Node.
    pub fn run_health_check(&mut self, node: usize) {
        let by_checker = self.scenario().requester == Requester::HealthChecker;
        match (self.site.nodes[node].ready, self.own.open_remediation(node)) {
            (false, None) => {
                self.create_remediation(node);
            }
            (true, Some(open)) if by_checker => self.delete_remediation(open.uid),
            _ => {}
        }
    }

    pub fn create_remediation(&mut self, node: usize) -> &mut Remediation {
        self.log(format_args!("a remediation of {} is created", NAMES[node]));
        self.remediations_made += 1;
        self.own.remediations.push_mut(Remediation {
            uid: self.remediations_made,
            node,
            created_at: self.now,
            drill: false,
            finalizer: false,
            deleting: false,
            status: Status::default(),
            true_attempts: 0,
            unsent_attempts: 0,
        })
    }

    pub fn delete_remediation(&mut self, uid: u8) {
        match self.remediation_mut(uid) {
            Some(remediation) if remediation.finalizer => remediation.deleting = true,
            _ => self.own.remediations.retain(|it| it.uid != uid),
        }
    }
}
