//! Plays the driver of an [`AttemptMachine`], and looks at the machine as the driver does.

use super::*;
use crate::api::{AttemptRecord, HistoryEntry, SavedLogins};
use crate::plan::ledger::login::LoginResult;

impl From<Power> for BmcReading {
    fn from(power: Power) -> Self {
        reading(power)
    }
}

impl From<Power> for Input {
    fn from(power: Power) -> Self {
        let (reading, took) = (power.into(), Duration::ZERO);
        Self::Read { reading, took }
    }
}

impl Renewal {
    pub(super) fn is_ours(self) -> bool {
        matches!(self, Self::Written | Self::WrittenBack)
    }
}

impl AttemptMachine {
    /// The machine of a process that has only the record.
    pub(super) fn from_record(record: &AttemptRecord, now: Moment) -> Self {
        Self::resume(TARGET, record.clone(), None, SavedLogins::default(), now)
    }

    pub(super) fn was_recorded(&mut self, began: Uptime) {
        let ledger_uid = Some(LEDGER_UID.into());
        self.tell(News::Recorded(LedgerWrite { began, ledger_uid }), moment(0));
    }

    /// Carries out the power-off that is due, with the ledger's help, and gives it this reply.
    pub(super) fn send_off(&mut self, reply: Reply, second: u64) {
        self.renewed(second);
        let command = self.step(Input::OffPrepared(Ok(())), moment(second));
        let Command::SendOff { cut, .. } = command else {
            panic!("no Off: {command:?}");
        };
        self.step(Input::OffReply(cut, reply), moment(second));
    }

    /// A renewal has just succeeded.
    pub(super) fn renewed(&mut self, second: u64) {
        self.end_renewal(&self.clone(), second, Renewal::Written);
    }

    /// Ends the renewal of an earlier copy, and returns the history that is then published.
    pub(super) fn end_renewal(
        &mut self,
        written: &Self,
        second: u64,
        renewal: Renewal,
    ) -> Vec<HistoryEntry> {
        let before = self.clone();
        let news = News::RenewalEnded(
            written,
            renewal,
            LedgerWrite {
                began: uptime(second),
                ledger_uid: Some(LEDGER_UID.into()),
            },
        );
        self.tell(news, moment(second));
        self.changes_since(&before).recorded
    }

    /// A reading, with the lease loop running as it should.
    pub(super) fn read(&mut self, reading: impl Into<BmcReading>, second: u64) -> Command {
        self.read_slowly(reading, 0, second)
    }

    /// The same, from a read that took so many seconds.
    pub(super) fn read_slowly(
        &mut self,
        reading: impl Into<BmcReading>,
        took: u64,
        second: u64,
    ) -> Command {
        self.end_renewal(&self.clone(), second, Renewal::Failed);
        let (reading, took) = (reading.into(), Duration::from_secs(took));
        match self.step(Input::Read { reading, took }, moment(second)) {
            // What the look finds reaches the machine only through the guards' answer.
            Command::LookForWork { purpose } => {
                let took = Duration::ZERO;
                self.step(Input::LookedForWork { purpose, took }, moment(second))
            }
            command => command,
        }
    }

    pub(super) fn sees(&mut self, node: Option<&NodeFacts>, view: Option<&View>) {
        self.tell(News::SiteRead { node, view }, moment(0));
    }

    pub(super) fn count_read_login(&mut self, key: &str, result: &LoginResult, wall: Timestamp) {
        self.tell_login(LoginNews::Read(key, result), wall);
    }

    pub(super) fn count_reset_login(&mut self, key: &str, result: &LoginResult, wall: Timestamp) {
        self.tell_login(LoginNews::PowerRequest(key, result), wall);
    }

    /// Returns whether the driver changes over to the other version of the Secret.
    pub(super) fn other_secret_was_tried(
        &mut self,
        key: &str,
        reading: &BmcReading,
        result: &LoginResult,
        wall: Timestamp,
    ) -> bool {
        let changes_over = self.logins().prefers_other(result, reading);
        self.tell_login(LoginNews::OtherSecretRead(key, result, reading), wall);
        changes_over
    }

    fn tell_login(&mut self, news: LoginNews, wall: Timestamp) {
        self.tell(News::Login(news), Moment { wall, ..moment(0) });
    }

    /// The history that has not reached the ledger yet.
    pub(super) fn history(&self) -> Vec<HistoryEntry> {
        self.changes_since(&Self::from_record(self.record(), moment(0)))
            .logged
    }

    /// `None` until the attempt has ended. Then it has the failure, if there was one.
    pub(super) fn ending(&self) -> Option<Option<String>> {
        let changes = self.changes_since(&Self::from_record(self.record(), moment(0)));
        changes.ending.map(|ending| ending.failure)
    }

    pub(super) fn off_waits_for_record(&self) -> bool {
        !self.is_ready_for(&Command::PrepareOff { by: uptime(0) }, uptime(0))
    }

    pub(super) fn on_waits_for_taint(&self) -> bool {
        let command = Command::SendOn {
            request: crate::plan::power_on::PowerOn::On,
            taint_by: uptime(0),
            send_by: uptime(0),
        };
        !self.is_ready_for(&command, uptime(0))
    }
}
