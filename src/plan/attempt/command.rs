//! What an [`AttemptMachine`](super::AttemptMachine) tells its driver to do, and what it hears back.

use std::time::Duration;

use crate::api::ledger::Cut;
use crate::plan::facts::{PowerReading, Reply, Uptime};
use crate::plan::guards::{Purpose, Recheck};

/// The driver's next action. Each names the [`Input`] with which the driver answers.
#[derive(Clone, Debug, PartialEq, Hash)]
pub enum Command {
    /// Wait, then read the power state. Answer: `Power`.
    ReadPower { after: Duration },
    /// Wait, then open the connection on which a further Off would leave. Answer: `Connected`.
    Connect { purpose: Purpose, after: Duration },
    /// Evaluate the guards on fresh reads. Answer: `Guards`.
    AskGuards { purpose: Purpose, by: Uptime },
    /// Wait until the ledger records the Off, pause the BareMetalHost, and save the attempt under
    /// `--state-dir`. Answer: `OffPrepared`.
    PrepareOff { by: Uptime },
    /// Send the Off, which must not leave after `send_by`. Answer: `OffReply`.
    SendOff { cut: Cut, send_by: Uptime },
    /// Count the Off as not sent. Answer: `OffReply` with [`Reply::NotSent`].
    WithholdOff { cut: Cut, why: String },
    /// Wait for one more try at renewing the lease. Answer: `Continue`.
    RenewLease,
    /// Wait for the taint until `taint_by`, then send `On` or `ForceOn`, which must not leave after
    /// `send_by`. Answer: `OnReply`.
    SendOn {
        force: bool,
        taint_by: Uptime,
        send_by: Uptime,
    },
    /// Nothing is owed any more: log out of the BMC, and wait to be interrupted.
    LogOut,
    /// Renew the lease once more, which now hands the attempt over. Answer: `HandOverTried`.
    HandOver,
    /// Stop, and remove the saved attempt.
    Done,
    /// Stop although the power-on is still owed, and keep the saved attempt.
    Abandon,
}

/// The result of a [`Command`].
#[derive(Debug)]
pub enum Input {
    /// There is no result: the driver has just started, has waited, or was interrupted.
    Continue,
    Power(PowerReading),
    Connected(Purpose),
    Guards(Recheck),
    OffPrepared(Result<(), String>),
    OffReply(Cut, Reply),
    OnReply(Reply),
    HandOverTried,
}
